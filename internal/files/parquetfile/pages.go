package parquetfile

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/schema"
)

// pages checks a leaf's pages on their way to the library's decoders. Those spin
// for ever on a page with fewer entries than it declares, and allocate for any
// count that they find.
type pages struct {
	file.PageReader
	column     *schema.Column
	page       file.Page
	left       int    // entries that the library has been given, and not been asked for
	dictionary []byte // plainly encoded
}

var errShortPage = corrupt("a page has fewer values than it declares")

func (p *pages) Page() file.Page { return p.page }

// Next passes over pages with no entries, which the library takes for the end.
func (p *pages) Next() bool {
	for p.decompress() {
		p.page = p.PageReader.Page()
		n := int(p.page.NumValues())
		if _, ok := p.page.(*file.DictionaryPage); ok {
			if p.dictionary = bytes.Clone(p.page.Data()); n > 8*len(p.dictionary) {
				fail(errShortPage)
			}
			return true
		}
		if p.left += n; n > 0 {
			switch values := p.checkLevels(n); p.page.Encoding().String() {
			case "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY":
				p.checkDeltas(values, n)
			case "DELTA_BYTE_ARRAY": // the lengths of prefixes, and then of suffixes
				p.checkDeltas(p.checkDeltas(values, n), n)
			case "BYTE_STREAM_SPLIT":
				p.joinStreams(values)
			}
			return true
		}
	}
	return false
}

func (p *pages) decompress() bool {
	defer func() {
		if recover() != nil {
			fail(unsupported("a page that does not decompress: it is damaged, or an empty data page of version 2; write the file with pages of version 1"))
		}
	}()
	return p.PageReader.Next()
}

// checkLevels wants n levels of each sort, and returns the values that follow them.
func (p *pages) checkLevels(n int) []byte {
	data := slices.Clip(p.page.Data())
	repWidth := bits.Len16(uint16(p.column.MaxRepetitionLevel()))
	defWidth := bits.Len16(uint16(p.column.MaxDefinitionLevel()))
	switch page := p.page.(type) {
	case *file.DataPageV1:
		data = skipLevelsV1(data, page.RepetitionLevelEncoding(), repWidth, n)
		data = skipLevelsV1(data, page.DefinitionLevelEncoding(), defWidth, n)
	case *file.DataPageV2:
		data = skipRuns(data, int(page.RepetitionLevelByteLen()), repWidth, n)
		data = skipRuns(data, int(page.DefinitionLevelByteLen()), defWidth, n)
	}
	return data
}

// skipLevelsV1 passes n levels of so many bits in a page of version 1. They are
// either runs after their size, or packed with no runs.
func skipLevelsV1(data []byte, encoding parquet.Encoding, width, n int) []byte {
	if width == 0 || encoding != parquet.Encodings.RLE {
		return data[(n*width+7)/8:]
	}
	return skipRuns(data[4:], int(binary.LittleEndian.Uint32(data)), width, n)
}

// skipRuns passes size bytes of runs, which must hold n levels of so many bits.
func skipRuns(data []byte, size, width, n int) []byte {
	if width > 0 && countRuns(data[:size], width) < n {
		fail(errShortPage)
	}
	return data[size:]
}

// countRuns returns how many values of so many bits are in runs, packed or repeated.
func countRuns(runs []byte, width int) (n int) {
	for {
		header, used := binary.Uvarint(runs)
		if used <= 0 || used > binary.MaxVarintLen32 || header < 2 || header >= 1<<29 {
			return n
		}
		count, size := int(header/2), (width+7)/8
		if runs = runs[used:]; header%2 == 1 {
			size = min(count*width, len(runs))
			count = 8 * size / width
		} else if size > len(runs) {
			return n
		}
		n, runs = n+count, runs[size:]
	}
}

// checkDeltas walks a sequence of at most n delta-encoded integers, and returns what
// follows it.
func (p *pages) checkDeltas(data []byte, n int) []byte {
	next := func() uint64 {
		v, used := binary.Uvarint(data)
		data = data[used:]
		return v
	}
	const maxBlock = 1 << 20
	block, parts, count := next(), next(), next()
	next() // the first value
	if count > uint64(n) || count < uint64(n) && p.column.MaxDefinitionLevel() == 0 ||
		block > maxBlock || parts > block || parts == 0 && count > 0 {
		fail(corrupt("the header of a delta-encoded page does not match it"))
	}
	for left := int(count) - 1; left > 0; {
		next() // the least delta of a block, and then the width of each part
		widths, perPart := data[:parts], int(block/parts)
		data = data[parts:]
		for i := 0; i < len(widths) && left > 0; i++ {
			data, left = data[min(len(data), perPart*int(widths[i])/8):], left-perPart
		}
	}
	return data
}

// joinStreams makes a plain page of one in BYTE_STREAM_SPLIT, which the library
// lacks. That has the first bytes of all values, then the second, and so on.
func (p *pages) joinStreams(values []byte) {
	width := p.column.PhysicalType().ByteSize()
	if p.column.PhysicalType() == parquet.Types.FixedLenByteArray {
		width = p.column.TypeLength()
	}
	if len(values)%width != 0 {
		fail(errShortPage)
	}
	streams, n := bytes.Clone(values), len(values)/width
	for i := range values {
		values[i] = streams[i%width*n+i/width]
	}
	data, plain := memory.NewBufferBytes(p.page.Data()), parquet.Encodings.Plain
	switch page := p.page.(type) {
	case *file.DataPageV1:
		p.page = file.NewDataPageV1(data, page.NumValues(), plain, page.DefinitionLevelEncoding(), page.RepetitionLevelEncoding(), page.UncompressedSize())
	case *file.DataPageV2:
		p.page = file.NewDataPageV2(data, page.NumValues(), page.NumNulls(), page.NumRows(), plain,
			page.DefinitionLevelByteLen(), page.RepetitionLevelByteLen(), page.UncompressedSize(), false)
	}
}
