package parquetfile

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/plain"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

// values are those of a leaf that are not null, end to end.
type values struct {
	n       int
	width   int // or 0 if they have offsets
	data    []byte
	offsets []uint32
	decoded []byte // the memory for data, unless that is the page itself
}

func (v *values) at(i int) []byte {
	if uint(i) >= uint(v.n) {
		fail(corrupt("a page refers to a value that is not there"))
	} else if v.width > 0 {
		return v.data[i*v.width:][:v.width]
	}
	return v.data[v.offsets[i]:v.offsets[i+1]]
}

var encodings = map[format.Encoding]encoding.Encoding{
	format.Plain: new(plain.Encoding), format.RLE: new(rle.Encoding), format.ByteStreamSplit: new(bytestreamsplit.Encoding),
	format.DeltaBinaryPacked: new(delta.BinaryPackedEncoding), format.DeltaLengthByteArray: new(delta.LengthByteArrayEncoding),
	format.DeltaByteArray: new(delta.ByteArrayEncoding),
}

// decode has the library decode n values. It allocates for any count that it finds, so those are checked first.
func (v *values) decode(leaf *element, code format.Encoding, page []byte, n int) {
	decoder, ok := encodings[code]
	switch page = slices.Clip(page); {
	case !ok:
		fail(unsupported("the Parquet encoding number %d", code))
	case code == format.RLE:
		runs := firstRuns(page[4:][:binary.LittleEndian.Uint32(page)], 1, n)
		page = append(binary.LittleEndian.AppendUint32(nil, uint32(len(runs))), runs...)
	case code == format.DeltaByteArray: // the lengths of prefixes, and then of suffixes
		skipDeltas(skipDeltas(page, n), n)
	case code == format.DeltaBinaryPacked || code == format.DeltaLengthByteArray:
		skipDeltas(page, n)
	case code == format.Plain && leaf.Physical.V == format.ByteArray:
		page = firstByteArrays(page, n)
	}

	v.n, v.width = n, leaf.width()
	switch physical := leaf.Physical.V; {
	case physical == format.Boolean:
		v.decoded = unpackBits(v.decoded, valid(decoder.DecodeBoolean(nil, page)), n)
	case physical == format.ByteArray:
		var err error
		v.decoded, v.offsets, err = decoder.DecodeByteArray(v.decoded[:0], page, v.offsets[:0])
		if valid(0, err); len(v.offsets) <= n {
			fail(errShortPage)
		}
	case code == format.Plain:
		v.data = page[:n*v.width]
		return
	case code == format.DeltaBinaryPacked && physical == format.Int32:
		v.decoded = unsafecast.Slice[byte](valid(decoder.DecodeInt32(unsafecast.Slice[int32](v.decoded), page)))
	case code == format.DeltaBinaryPacked && physical == format.Int64:
		v.decoded = unsafecast.Slice[byte](valid(decoder.DecodeInt64(unsafecast.Slice[int64](v.decoded), page)))
	default:
		v.decoded = valid(decoder.DecodeFixedLenByteArray(v.decoded[:0], page, v.width))
	}
	if v.data = v.decoded; v.width > 0 && len(v.data) != n*v.width {
		fail(errShortPage)
	}
}

func unpackBits(dst, bits []byte, n int) []byte {
	if len(bits) < (n+7)/8 {
		fail(errShortPage)
	}
	dst = sized(dst, n)
	for i := range dst {
		dst[i] = truth(bitutil.BitIsSet(bits, i))[0]
	}
	return dst
}

var falseAndTrue = []byte{0, 1}

func truth(set bool) []byte {
	if set {
		return falseAndTrue[1:]
	}
	return falseAndTrue[:1]
}

// firstByteArrays returns n plain values, without any padding that follows them.
func firstByteArrays(page []byte, n int) []byte {
	end := 0
	for range n {
		end += 4 + int(binary.LittleEndian.Uint32(page[end:]))
	}
	return page[:end:end]
}

// firstRuns returns the runs, packed or repeated, that hold n values of so many bits.
func firstRuns(runs []byte, width, n int) []byte {
	const mostPadding = 1 << 16
	end := 0
	for n > 0 {
		header, used := binary.Uvarint(runs[end:])
		count, size, needed := int(header/2), (width+7)/8, (width+7)/8
		if header%2 == 1 {
			count, size, needed = 8*count, count*width, (min(8*count, n)*width+7)/8
		}
		if used <= 0 || header > 1<<32 || end+used+needed > len(runs) {
			fail(errShortPage)
		} else if count > n+mostPadding {
			fail(corrupt("a page has more values than it declares"))
		}
		n, end = n-count, end+used+size
	}
	if end > len(runs) { // some writers leave out the padding of the last run
		return append(slices.Clip(runs), make([]byte, end-len(runs))...)
	}
	return runs[:end]
}

// skipDeltas passes a sequence of n delta-encoded integers.
func skipDeltas(data []byte, n int) []byte {
	next := func() uint64 {
		v, used := binary.Uvarint(data)
		data = data[used:]
		return v
	}
	const maxBlock = 1 << 20
	block, parts, count := next(), next(), next()
	next() // the first value
	if count != uint64(n) || block > maxBlock || parts > block || parts == 0 {
		fail(corrupt("the header of a delta-encoded page does not match it"))
	}
	for left := n - 1; left > 0; {
		next() // the least delta of a block, and then the width of each part
		widths, perPart := data[:parts], int(block/parts)
		data = data[parts:]
		for i := 0; i < len(widths) && left > 0; i++ {
			if widths[i] > 64 {
				fail(corrupt("a delta has %d bits", widths[i]))
			}
			data, left = data[min(len(data), perPart*int(widths[i])/8):], left-perPart
		}
	}
	return data
}
