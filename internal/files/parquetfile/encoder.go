package parquetfile

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/plain"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// pageBytes is about the most that a page has, so that encoders and readers need little memory.
const pageBytes = 256 << 10

// An encoder turns chunks into pages. All files share a few, so each file's memory is only its rows.
type encoder struct {
	dictionary
	out                       bytes.Buffer // pages that are yet to be written
	page, scratch, compressed []byte
	meta                      format.ColumnMetaData
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode appends a chunk's pages to out, which will be written at an offset, and describes them.
func (e *encoder) encode(c *chunk, offset int64) format.ColumnMetaData {
	e.meta = format.ColumnMetaData{Type: c.Physical.V, PathInSchema: c.path, Codec: format.Snappy, NumValues: int64(c.entries)}
	e.meta.Encoding = []format.Encoding{format.Plain, format.RLE}
	encoding, distinct := format.Plain, &c.values
	if e.index(c) {
		encoding, e.meta.DictionaryPageOffset = format.RLEDictionary, offset+int64(e.out.Len())
		e.meta.Encoding = append(e.meta.Encoding, encoding)
		e.page = e.appendPlain(e.page[:0], c, &e.entries, 0, e.entries.n)
		e.emit(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(e.entries.n)})})
		if len(c.categories) == 0 { // which may have some that no row uses
			distinct = &e.entries
		}
	}
	e.meta.Statistics.NullCount = int64(c.entries - c.values.n)
	e.meta.Statistics.MinValue, e.meta.Statistics.MaxValue = bounds(c.element, distinct)

	e.meta.DataPageOffset = offset + int64(e.out.Len())
	perPage := 1 + c.entries/(1+c.size()/pageBytes)
	for entry, value := 0, 0; entry < c.entries; {
		end := min(entry+perPage, c.entries)
		for end < len(c.reps) && c.reps[end] > 0 { // a page has whole rows
			end++
		}
		value += e.dataPage(c, encoding, entry, end, value)
		entry = end
	}
	return e.meta
}

// dataPage writes the entries from one up to another, whose values begin at first. It returns how many those are.
func (e *encoder) dataPage(c *chunk, encoding format.Encoding, from, to, first int) (n int) {
	e.page, n = e.page[:0], to-from
	if c.at.rep > 0 {
		e.appendLevels(c.reps[from:to], c.at.rep)
	}
	if c.at.def > 0 {
		e.appendLevels(c.defs[from:to], c.at.def)
		n = bytes.Count(c.defs[from:to], []byte{c.at.def})
	}
	if encoding == format.Plain {
		e.page = e.appendPlain(e.page, c, &c.values, first, first+n)
	} else {
		width := max(1, bits.Len(uint(e.entries.n-1)))
		e.scratch = must((&rle.Encoding{BitWidth: width}).EncodeInt32(e.scratch, e.indices[first:first+n]))
		e.page = append(append(e.page, byte(width)), e.scratch...)
	}
	e.emit(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(to - from), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(to - from - n)},
	})})
	return n
}

func (e *encoder) appendLevels(levels []byte, most byte) {
	e.scratch = must((&rle.Encoding{BitWidth: bits.Len8(most)}).EncodeLevels(e.scratch, levels))
	e.page = append(binary.LittleEndian.AppendUint32(e.page, uint32(len(e.scratch))), e.scratch...)
}

func (e *encoder) appendPlain(page []byte, c *chunk, v *values, from, to int) []byte {
	switch c.Physical.V {
	case format.Boolean:
		start := len(page)
		page = append(page, make([]byte, (to-from+7)/8)...)
		for i, set := range v.data[from:to] {
			bitutil.SetBitTo(page[start:], i, set != 0)
		}
		return page
	case format.ByteArray:
		e.scratch = must(new(plain.Encoding).EncodeByteArray(e.scratch, v.data, v.offsets[from:to+1]))
		return append(page, e.scratch...)
	default:
		return append(page, v.data[from*v.width:to*v.width]...)
	}
}

// emit compresses the page, and puts it after its header.
func (e *encoder) emit(header format.PageHeader) {
	e.compressed = s2.EncodeSnappy(e.compressed[:cap(e.compressed)], e.page)
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(e.page)), int32(len(e.compressed))
	start := e.out.Len()
	must(0, thrift.NewEncoder(compact.NewWriter(&e.out)).Encode(&header))
	e.meta.TotalUncompressedSize += int64(e.out.Len() - start + len(e.page))
	e.out.Write(e.compressed)
	e.meta.TotalCompressedSize += int64(e.out.Len() - start)
}
