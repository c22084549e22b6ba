package tsblock

import (
	"encoding/binary"
	"fmt"

	"github.com/weir/weir"
)

// A parser finds the parts of a TsBlock and checks each length against the bytes that
// are there. It allocates nothing by a length that it reads.
//
// After the first error its methods return zero values, so callers check err once.
type parser struct {
	rest []byte
	err  error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%w: %s", weir.ErrCorrupt, fmt.Sprintf(format, args...))
	}
}

// take returns the next n items of a size.
func (p *parser) take(n, size int) []byte {
	if n > len(p.rest)/size {
		p.fail("the TsBlock is cut off: it needs %d more bytes, and has %d", int64(n)*int64(size), len(p.rest))
	}
	if p.err != nil {
		return nil
	}
	taken := p.rest[:n*size]
	p.rest = p.rest[n*size:]
	return taken
}

func (p *parser) byte() byte {
	b := p.take(1, 1)
	if p.err != nil {
		return 0
	}
	return b[0]
}

// count reads an int32 that may not be negative.
func (p *parser) count() int {
	b := p.take(1, 4)
	if p.err != nil {
		return 0
	}
	n := int32(binary.BigEndian.Uint32(b))
	if n < 0 {
		p.fail("the TsBlock has a length of %d", n)
		return 0
	}
	return int(n)
}

// column reads a body of so many rows, whose type has the given plain encoding.
// within has a bit for each encoding around this one. None may lie within itself, which
// bounds the recursion.
func (p *parser) column(e, plain encoding, rows int, within uint) column {
	switch {
	case e == plain:
		return column{rows: rows, entries: p.entries(plain, rows)}
	case within&(1<<e) != 0:
		p.fail("the TsBlock has encoding %d within itself", e)
	case e == encodingRepeated:
		c := p.column(encoding(p.byte()), plain, 1, within|1<<e)
		c.rows, c.repeated = rows, true
		return c
	case e == encodingDictionary:
		return p.dictionary(plain, rows, within|1<<e)
	default:
		p.fail("the TsBlock has encoding %d, which does not suit the column's type", e)
	}
	return column{}
}

func (p *parser) dictionary(plain encoding, rows int, within uint) column {
	inner := encoding(p.byte())
	size := p.count()
	c := p.column(inner, plain, size, within)
	count := p.count()
	if count != rows {
		p.fail("the TsBlock has %d dictionary indices for %d rows", count, rows)
	}
	indices := p.take(count, 4)
	for at := 0; at < len(indices) && p.err == nil; at += 4 {
		if index := int32(binary.BigEndian.Uint32(indices[at:])); index < 0 || int(index) >= size {
			p.fail("the TsBlock has index %d into a dictionary of %d", index, size)
		}
	}
	c.rows = rows
	if !c.repeated { // if it is, every index leads to the same value
		c.indices = indices
	}
	return c
}

func (p *parser) entries(plain encoding, count int) entries {
	e := entries{encoding: plain, count: count}
	hasNulls := p.byte() != 0
	if hasNulls {
		e.nulls = p.take(bitmapBytes(count), 1)
	}
	if p.err != nil {
		return entries{}
	}
	e.present = count - countBits(e.nulls, count)
	switch plain {
	case encodingBits:
		e.values = p.take(bitmapBytes(count), 1)
	case encodingBytes:
		all := p.rest
		for i := 0; i < e.present && p.err == nil; i++ {
			p.take(p.count(), 1)
		}
		e.values = all[:len(all)-len(p.rest)]
	default:
		e.values = p.take(e.present, plain.width())
	}
	return e
}
