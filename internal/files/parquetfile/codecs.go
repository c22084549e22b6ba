package parquetfile

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/compress/brotli"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// A codec decompresses a page into dst, which has the size that the page declares.
type codec func(dst, src []byte) ([]byte, error)

var codecs = map[format.CompressionCodec]codec{
	format.Uncompressed: func(_, src []byte) ([]byte, error) { return src, nil },
	format.Snappy:       snappy,
	format.Gzip:         new(gzip.Codec).Decode,
	format.Brotli:       new(brotli.Codec).Decode,
	format.Zstd:         new(zstd.Codec).Decode,
	format.Lz4Raw:       rawLZ4,
	format.Lz4:          hadoopLZ4,
}

func snappy(dst, src []byte) ([]byte, error) {
	if n, err := s2.DecodedLen(src); err != nil || n > len(dst) { // Decode would allocate that
		return nil, s2.ErrCorrupt
	}
	return s2.Decode(dst, src)
}

// rawLZ4 stands in for the library's, which answers a damaged page by doubling its buffer for ever.
func rawLZ4(dst, src []byte) ([]byte, error) {
	n, err := lz4.UncompressBlock(src, dst)
	return dst[:max(n, 0)], err
}

// hadoopLZ4 reads blocks that each follow their two sizes. Some writers meant one bare block by this codec.
func hadoopLZ4(dst, src []byte) ([]byte, error) {
	done := 0
	for rest := src; len(rest) > 0; {
		if len(rest) < 8 || int(binary.BigEndian.Uint32(rest[4:])) > len(rest)-8 {
			return rawLZ4(dst, src)
		}
		end := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		block, err := rawLZ4(dst[done:], rest[8:end])
		if err != nil || len(block) != int(binary.BigEndian.Uint32(rest)) {
			return rawLZ4(dst, src)
		}
		done, rest = done+len(block), rest[end:]
	}
	return dst[:done], nil
}

// sized returns b with a length, and any content.
func sized[T any](b []T, n int) []T { return slices.Grow(b[:0], n)[:n] }
