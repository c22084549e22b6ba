package parquetfile

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/compress"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/metadata"
	"github.com/apache/arrow/go/v15/parquet/schema"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

const (
	// groupRows keeps row groups of narrow rows small enough to be read side by side.
	groupRows = 1 << 20
	// writeStep is how many rows are taken between looks at a row group's size.
	writeStep = 256
)

// A Writer writes a file, with Snappy. It keeps no reference to records.
type Writer struct {
	// The library drops some errors of writing, and would close what it writes to.
	// A bufio.Writer repeats its first error at Flush, and has no Close.
	out        *bufio.Writer
	sink       io.Writer // under out
	file       *file.Writer
	schema     *arrow.Schema
	columns    []*branch
	chunks     []*chunk
	rows       int // in chunks
	groupBytes int
}

// NewWriter begins a file, or names a column that Parquet cannot hold. Rows wait
// in memory until they take groupBytes, and then become a row group.
func NewWriter(out io.Writer, arrowSchema *arrow.Schema, groupBytes int) (w *Writer, err error) {
	defer guard(&err, unwritable)
	if arrowSchema.NumFields() == 0 {
		return nil, cannotHold("a table with no columns")
	}
	w = &Writer{out: bufio.NewWriter(out), sink: out, schema: arrowSchema, groupBytes: groupBytes}
	var nodes schema.FieldList
	for _, field := range arrowSchema.Fields() {
		if err := inColumn(field.Name, unwritable, func() {
			column, node := w.plan(field, field.Name, levels{})
			w.columns, nodes = append(w.columns, column), append(nodes, node)
		}); err != nil {
			return nil, err
		}
	}
	root := must(schema.NewGroupNode("schema", parquet.Repetitions.Required, nodes, -1))
	w.file = file.NewParquetWriter(w.out, root, file.WithWriterProps(properties(schema.NewSchema(root))))
	return w, nil
}

func properties(columns *schema.Schema) *parquet.WriterProperties {
	options := []parquet.WriterProperty{
		parquet.WithAllocator(memory.NewGoAllocator()),
		parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithDictionaryDefault(false),
	}
	for i := range columns.NumColumns() {
		if column := columns.Column(i); column.PhysicalType() == parquet.Types.ByteArray {
			options = append(options, parquet.WithDictionaryFor(column.Path(), true))
		}
	}
	return parquet.NewWriterProperties(options...)
}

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
	for _, c := range w.chunks {
		if c.reordered() {
			w.flush()
		}
	}
	for from := 0; from < rows; from += writeStep {
		to := min(from+writeStep, rows)
		for _, column := range w.columns {
			if err := inColumn(column.field.Name, unwritable, func() {
				for row := from; row < to; row++ {
					column.shred(row, 0, 0)
				}
			}); err != nil {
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
	group := w.file.AppendRowGroup()
	for _, c := range w.chunks {
		c.writeTo(must(group.NextColumn()))
	}
	w.rows = 0
	must(0, group.Close())
	must(0, w.out.Flush())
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
			must(0, w.file.AppendKeyValueMetadata(key, value))
		}
	}
	hint := must(arrowipc.SchemaMessage(arrow.NewSchema(fields, &meta)))
	must(0, w.file.AppendKeyValueMetadata(hintKey, base64.StdEncoding.EncodeToString(hint)))
	return w.writeFooter()
}

// writeFooter writes the library's footer, less its claim that every column has no
// distinct values, which query planners would believe.
func (w *Writer) writeFooter() error {
	const trailerSize = 4 + len(magic)
	must(0, w.out.Flush())
	var draft bytes.Buffer
	w.out.Reset(&draft)
	must(0, errors.Join(w.file.Close(), w.out.Flush()))
	footer := must(metadata.NewFileMetaData(draft.Bytes()[:draft.Len()-trailerSize], nil))
	for _, group := range footer.RowGroups {
		for _, column := range group.Columns {
			if stats := column.MetaData.Statistics; stats != nil {
				stats.DistinctCount = nil
			}
		}
	}
	draft.Reset()
	must(footer.WriteTo(&draft, nil))
	_, err := w.sink.Write(append(binary.LittleEndian.AppendUint32(draft.Bytes(), uint32(draft.Len())), magic...))
	return err
}
