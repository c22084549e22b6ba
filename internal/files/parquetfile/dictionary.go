package parquetfile

import (
	"unsafe"

	"github.com/parquet-go/parquet-go/format"
	"github.com/parquet-go/parquet-go/hashprobe"

	"github.com/weir/weir/internal/columnar/layout"
)

// A dictionary is the distinct values of a chunk, and the index of each of its values among them.
type dictionary struct {
	entries values
	indices []int32

	narrow *hashprobe.Uint32Table
	wide   *hashprobe.Uint64Table
	others map[string]int32 // its keys point into the chunk
}

// index fills the dictionary, and reports whether that is worth it. Ordered categories always
// get one, as readers take their order from it.
func (d *dictionary) index(c *chunk) bool {
	if d.others == nil {
		const start, load = 256, 0.75
		d.narrow, d.wide, d.others = hashprobe.NewUint32Table(start, load), hashprobe.NewUint64Table(start, load), map[string]int32{}
	}
	v := &c.values
	d.entries = values{width: v.width, data: d.entries.data[:0], offsets: append(d.entries.offsets[:0], 0)}
	d.indices = sized(d.indices, v.n)
	switch {
	case len(c.categories) == 0 && (v.n == 0 || c.Physical.V == format.Boolean):
		return false
	case v.width == 4:
		defer d.narrow.Reset()
		return indexNumbers(d, v, d.narrow.Probe)
	case v.width == 8:
		defer d.wide.Reset()
		return indexNumbers(d, v, d.wide.Probe)
	}
	defer clear(d.others)
	for _, category := range c.categories {
		d.intern(category)
	}
	for i := range d.indices {
		value := v.at(i)
		d.indices[i] = d.intern(unsafe.String(unsafe.SliceData(value), len(value)))
		if d.tooLarge(i+1) && len(c.categories) == 0 {
			return false
		}
	}
	return true
}

// tooLarge reports whether values repeat too seldom, once so many have been seen. Where none of
// the first has come twice, it is no use looking at the rest.
func (d *dictionary) tooLarge(seen int) bool {
	const firstFew, mostBytes = 512, 1 << 20
	n := d.entries.n
	return n > 8+len(d.indices)/3 || len(d.entries.data) > mostBytes || seen >= firstFew && n >= seen-seen/128
}

func (d *dictionary) intern(value string) int32 {
	index, ok := d.others[value]
	if !ok {
		e := &d.entries
		index, d.others[value] = int32(e.n), int32(e.n)
		e.n, e.data = e.n+1, append(e.data, value...)
		e.offsets = append(e.offsets, uint32(len(e.data)))
	}
	return index
}

// indexNumbers takes them by their bits, so that NaNs and the two zeros stay as they are.
func indexNumbers[T uint32 | uint64](d *dictionary, v *values, probe func([]T, []int32) int) bool {
	const step = 512
	numbers := layout.Cast[T](v.data)
	for from := 0; from < v.n; from += step {
		to := min(from+step, v.n)
		total := d.entries.n + probe(numbers[from:to], d.indices[from:to])
		for i := from; d.entries.n < total; i++ {
			if int(d.indices[i]) == d.entries.n {
				d.entries.n, d.entries.data = d.entries.n+1, append(d.entries.data, v.at(i)...)
			}
		}
		if d.tooLarge(to) {
			return false
		}
	}
	return true
}
