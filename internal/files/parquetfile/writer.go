package parquetfile

import (
	"encoding/base64"
	"encoding/binary"
	"io"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

const (
	// groupRows keeps row groups of narrow rows small enough to be read side by side.
	groupRows = 1 << 20
	// writeStep is how many rows are taken between looks at a row group's size.
	writeStep = 256
	// writeBytes is how much of small columns is collected for one write.
	writeBytes = 128 << 10
)

// A Writer writes a file, with Snappy. It keeps no reference to records.
type Writer struct {
	out        io.Writer
	offset     int64 // of what is written next
	schema     *arrow.Schema
	footer     footer[encodedGroup]
	columns    []*branch
	chunks     []*chunk
	rows       int // in chunks
	groupBytes int
}

// NewWriter begins a file, or names a column that Parquet cannot hold. Rows wait
// in memory until they take groupBytes, and then become a row group.
func NewWriter(out io.Writer, schema *arrow.Schema, groupBytes int) (w *Writer, err error) {
	defer guard(&err, unwritable)
	if schema.NumFields() == 0 {
		return nil, cannotHold("a table with no columns")
	}
	w = &Writer{out: out, schema: schema, groupBytes: groupBytes}
	var elements []*element
	for _, field := range schema.Fields() {
		if err := inColumn(field.Name, unwritable, func() {
			column, e := w.plan(field, []string{field.Name}, levels{})
			w.columns, elements = append(w.columns, column), append(elements, e)
		}); err != nil {
			return nil, err
		}
	}
	w.footer = footer[encodedGroup]{
		Version: 2, Schema: group("schema", format.Required, elements...).flatten(nil), RowGroups: []encodedGroup{}, CreatedBy: createdBy(),
		ColumnOrders: slices.Repeat([]format.ColumnOrder{{Value: new(format.TypeDefinedOrder)}}, len(w.chunks)),
	}
	w.write([]byte(magic))
	return w, nil
}

// createdBy has the form that Java's reader must find, to trust the statistics.
func createdBy() string {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		version = build.Main.Version[1:]
	}
	return "weir version " + version
}

func (w *Writer) write(b []byte) { w.offset += int64(must(w.out.Write(b))) }

// Write adds rows.
func (w *Writer) Write(rec arrow.Record) (err error) {
	defer guard(&err, unwritable)
	rows := int(rec.NumRows())
	if rows == 0 {
		return nil
	}
	for i, column := range w.columns {
		column.bind(rec.Column(i).Data())
		defer column.unbind()
	}
	if slices.ContainsFunc(w.chunks, (*chunk).reordered) {
		w.flush()
	}
	for from := 0; from < rows; from += writeStep {
		to := min(from+writeStep, rows)
		for _, column := range w.columns {
			if err := inColumn(column.field.Name, unwritable, func() { column.shredRows(from, to) }); err != nil {
				return err
			}
		}
		size := 0
		for _, c := range w.chunks {
			c.categories = c.coming
			size += c.size()
		}
		if w.rows += to - from; size >= w.groupBytes || w.rows >= groupRows {
			w.flush()
		}
	}
	return nil
}

func (w *Writer) flush() {
	if w.rows == 0 {
		return
	}
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.out.Reset()
	group := format.RowGroup{NumRows: int64(w.rows), FileOffset: w.offset, Ordinal: int16(min(len(w.footer.RowGroups), math.MaxInt16))}
	for i, c := range w.chunks {
		meta := e.encode(c, w.offset)
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: meta})
		group.TotalByteSize += meta.TotalUncompressedSize
		group.TotalCompressedSize += meta.TotalCompressedSize
		if c.reset(); e.out.Len() >= writeBytes || i == len(w.chunks)-1 {
			w.write(e.out.Bytes())
			e.out.Reset()
		}
	}
	w.footer.RowGroups = append(w.footer.RowGroups, slices.Clone(must(thrift.Marshal(compact, &group))))
	w.footer.NumRows, w.rows = w.footer.NumRows+group.NumRows, 0
}

// Close completes the file. It does not close the underlying writer.
func (w *Writer) Close() (err error) {
	defer guard(&err, unwritable)
	w.flush()
	fields, meta := make([]arrow.Field, len(w.columns)), w.schema.Metadata()
	for i, column := range w.columns {
		fields[i] = column.hint()
	}
	for i, key := range meta.Keys() {
		// A footer takes only text. The hint has all pairs.
		if value := meta.Values()[i]; key != hintKey && utf8.ValidString(key) && utf8.ValidString(value) {
			w.footer.Pairs = append(w.footer.Pairs, pair{key, value})
		}
	}
	hint := must(arrowipc.SchemaMessage(arrow.NewSchema(fields, &meta)))
	w.footer.Pairs = append(w.footer.Pairs, pair{hintKey, base64.StdEncoding.EncodeToString(hint)})
	raw := must(thrift.Marshal(compact, &w.footer))
	w.write(append(binary.LittleEndian.AppendUint32(raw, uint32(len(raw))), magic...))
	return nil
}
