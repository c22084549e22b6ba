package parquetfile

import (
	"cmp"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

const (
	batchRows  = 16384
	batchBytes = 1 << 20
	// Fewer rows than this are read sooner than goroutines are started.
	sharedRows = 1024
)

var errEncrypted = unsupported("encrypted Parquet; decrypt it first")

// A Reader reads a file. It holds one page of each column, and one batch.
type Reader struct {
	source  io.ReaderAt
	workers int
	schema  *arrow.Schema
	columns []*node
	groups  []format.RowGroup // that are still to come
	left    int64             // rows of the current one
}

// NewReader reads the footer, and refuses a file that it shows to be unreadable. So many
// workers will read columns side by side.
func NewReader(source io.ReaderAt, size int64, workers int) (r *Reader, err error) {
	defer guard(&err, corrupt)
	footer := readFooter(source, size)
	r = &Reader{source: failing{source}, workers: workers, groups: footer.RowGroups}
	hints, plan := hintsOf(footer.Pairs), readPlan{groups: footer.RowGroups}
	hinted, fields := hints.Fields(), []arrow.Field(nil)
	for i, column := range footer.Schema[0].children {
		if err := inColumn(column.Name, corrupt, func() {
			r.columns = append(r.columns, plan.field(column, hintFor(hinted, i, column.Name), levels{}))
		}); err != nil {
			return nil, err
		}
		fields = append(fields, r.columns[i].field)
	}
	r.schema = arrow.NewSchema(fields, new(hints.Metadata()))
	return r, nil
}

// failing keeps an error of reading from passing for damage.
type failing struct{ io.ReaderAt }

func (f failing) ReadAt(b []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, io.EOF
	}
	n, err := f.ReaderAt.ReadAt(b, offset)
	if err != nil && err != io.EOF {
		fail(err)
	}
	return n, err
}

// hintsOf returns the Arrow schema in a footer, if it has one, with all the footer's metadata.
func hintsOf(pairs []pair) *arrow.Schema {
	hints := arrow.NewSchema(nil, nil)
	if i := slices.IndexFunc(pairs, func(p pair) bool { return p.Key == hintKey }); i >= 0 {
		message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(pairs[i].Value, "="))
		if err != nil {
			fail(corrupt("its %s is not base64", hintKey))
		}
		hints = must(new(arrowipc.Decoder).Schema(message))
	}
	meta := hints.Metadata()
	for _, p := range pairs {
		if p.Key != hintKey {
			meta = with(meta, p.Key, p.Value)
		}
	}
	return arrow.NewSchema(hints.Fields(), &meta)
}

// Schema returns the columns.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Read returns the next batch, or io.EOF. Every column must have exactly the rows
// that its row group declares.
func (r *Reader) Read() (_ arrow.Record, err error) {
	defer guard(&err, corrupt)
	for r.left == 0 {
		if len(r.groups) == 0 {
			return nil, io.EOF
		}
		group := &r.groups[0]
		r.groups, r.left = r.groups[1:], group.NumRows
		if r.left < 0 || r.left > 0 && len(r.columns) == 0 {
			return nil, corrupt("a row group has %d rows in %d columns", r.left, len(r.columns))
		} else if r.left > 0 {
			r.each(r.left, func(column *node) { column.open(r.source, group) })
		}
	}

	// Steps grow, so that a batch of huge rows ends after few of them.
	rows, size := 0, 0
	for r.left > 0 && rows < batchRows && size < batchBytes {
		room := rows * (batchBytes - size) / max(size, 1)
		step := min(r.left, int64(1+min(7*rows, room, batchRows-rows-1)))
		r.each(step, func(column *node) { column.readRows(int(step)) })
		rows, size, r.left = rows+int(step), 0, r.left-step
		for _, column := range r.columns {
			size += column.size()
		}
	}
	if r.left == 0 {
		r.each(0, (*node).finish)
	}
	arrays := make([]arrow.Array, len(r.columns))
	for i, column := range r.columns {
		arrays[i] = array.MakeFromData(column.take())
	}
	return array.NewRecord(r.schema, arrays, int64(rows)), nil
}

// each works on so many rows of every column.
func (r *Reader) each(rows int64, work func(column *node)) {
	var group errgroup.Group
	group.SetLimit(r.workers)
	errs := make([]error, len(r.columns))
	for i, column := range r.columns {
		task := func() error {
			errs[i] = inColumn(column.field.Name, corrupt, func() { work(column) })
			return errs[i]
		}
		if rows >= sharedRows && r.workers > 1 {
			group.Go(task)
		} else if task() != nil {
			break
		}
	}
	_ = group.Wait()
	must(0, cmp.Or(errs...)) // that of the first column, whichever failed first
}
