package parquetfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/bitpacked"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

var errShortPage = corrupt("a page has fewer values than it declares")

// pages reads the pages of one leaf in one row group. The library's own reader of them trusts their
// counts, and so gives the stale content of its buffers for values that a damaged page lacks.
type pages struct {
	leaf       *element
	at         levels // of a value that is not null
	r          bufio.Reader
	headers    *thrift.Decoder
	decompress codec
	size       int64 // of the chunk
	left       int64 // entries in the pages to come
	raw, plain []byte

	dictionary values

	// The current page. Levels that cannot differ are left out.
	entries    int
	defs, reps []byte
	values     values
	indices    []int32 // in place of values, if indexed
	indexed    bool
}

func (p *pages) open(source io.ReaderAt, chunk *format.ColumnMetaData) {
	start := chunk.DataPageOffset
	if offset := chunk.DictionaryPageOffset; offset > 0 && (offset < start || start == 0) {
		start = offset
	}
	p.r.Reset(io.NewSectionReader(source, start, chunk.TotalCompressedSize))
	p.headers = thrift.NewDecoder(bounded{compact.NewReader(&p.r), chunk.TotalCompressedSize})
	p.decompress, p.size, p.left = codecs[chunk.Codec], chunk.TotalCompressedSize, chunk.NumValues
	p.entries, p.dictionary.n = 0, 0
}

// next decodes the next page that has entries, if there is one.
func (p *pages) next() bool {
	for p.entries = 0; p.left > 0 && p.entries == 0; p.left -= int64(p.entries) {
		var header format.PageHeader
		valid(0, p.headers.Decode(&header))
		if int64(header.CompressedPageSize) > p.size {
			fail(corrupt("a page is larger than its column"))
		}
		p.raw = sized(p.raw, int(header.CompressedPageSize))
		valid(io.ReadFull(&p.r, p.raw))
		if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(p.raw) {
			fail(corrupt("a page does not match its checksum"))
		}
		switch size := int(header.UncompressedPageSize); header.Type {
		case format.DictionaryPage:
			p.dictionary.decode(p.leaf, format.Plain, bytes.Clone(p.inflate(p.raw, size)), int(header.DictionaryPageHeader.V.NumValues))
		case format.DataPage:
			p.readV1(&header.DataPageHeader.V, size)
		case format.DataPageV2:
			p.readV2(&header.DataPageHeaderV2.V, size)
		}
	}
	return p.entries > 0
}

func (p *pages) inflate(data []byte, size int) []byte {
	if len(data) == 0 { // as Java writes the values of a page of nulls
		return nil
	}
	p.plain = sized(p.plain, size)
	return slices.Clip(valid(p.decompress(p.plain, data)))
}

func (p *pages) begin(entries int32) bool {
	if p.entries = int(entries); entries < 0 || int64(entries) > p.left {
		fail(corrupt("its pages have more values than it declares"))
	}
	return entries > 0
}

func (p *pages) readV1(header *format.DataPageHeader, size int) {
	if !p.begin(header.NumValues) {
		return
	}
	data := p.inflate(p.raw, size)
	// Levels are either runs after their size, or packed with no runs.
	levels := func(dst []byte, encoding format.Encoding, most byte) []byte {
		switch width := bits.Len8(most); {
		case most == 0:
		case encoding == format.BitPacked:
			end := (p.entries*width + 7) / 8
			dst, data = valid((&bitpacked.Encoding{BitWidth: width}).DecodeLevels(dst, data[:end]))[:p.entries], data[end:]
		default:
			end := 4 + int(binary.LittleEndian.Uint32(data))
			dst, data = p.levels(dst, data[4:end], most), data[end:]
		}
		return dst
	}
	p.reps = levels(p.reps, header.RepetitionLevelEncoding, p.at.rep)
	p.defs = levels(p.defs, header.DefinitionLevelEncoding, p.at.def)
	p.readValues(header.Encoding, data)
}

func (p *pages) readV2(header *format.DataPageHeaderV2, size int) {
	if !p.begin(header.NumValues) {
		return
	}
	data, reps := slices.Clip(p.raw), int(header.RepetitionLevelsByteLength)
	end := reps + int(header.DefinitionLevelsByteLength)
	p.reps, p.defs = p.levels(p.reps, data[:reps], p.at.rep), p.levels(p.defs, data[reps:end], p.at.def)
	if data = data[end:]; header.IsCompressed.V || !header.IsCompressed.Valid {
		data = p.inflate(data, size-end)
	}
	p.readValues(header.Encoding, data)
}

func (p *pages) levels(dst, runs []byte, most byte) []byte {
	if most == 0 {
		return nil
	}
	width := bits.Len8(most)
	return valid((&rle.Encoding{BitWidth: width}).DecodeLevels(dst, firstRuns(runs, width, p.entries)))[:p.entries]
}

func (p *pages) readValues(encoding format.Encoding, data []byte) {
	n := p.entries
	if p.at.def > 0 {
		if n = bytes.Count(p.defs, []byte{p.at.def}); n < p.entries && slices.Max(p.defs) > p.at.def {
			fail(errMisaligned)
		}
	}
	p.indexed = encoding == format.PlainDictionary || encoding == format.RLEDictionary //nolint:staticcheck // old files have the first
	switch {
	case n == 0:
	case !p.indexed:
		p.values.decode(p.leaf, encoding, data, n)
	case data[0] == 0: // indices of no bits
		p.indices = sized(p.indices, n)
		clear(p.indices)
	default:
		width := int(data[0])
		p.indices = valid((&rle.Encoding{BitWidth: width}).DecodeInt32(p.indices, firstRuns(data[1:], width, n)))[:n]
	}
}
