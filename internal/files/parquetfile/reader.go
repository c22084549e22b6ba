package parquetfile

import (
	"encoding/base64"
	"io"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/apache/arrow/go/v15/parquet"
	"github.com/apache/arrow/go/v15/parquet/file"
	"github.com/apache/arrow/go/v15/parquet/metadata"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

const (
	batchRows  = 8192
	batchBytes = 1 << 20
)

var errEncrypted = unsupported("encrypted Parquet; decrypt it first")

// A Reader reads a file. It holds one page of each column, and one batch.
type Reader struct {
	file    *file.Reader
	schema  *arrow.Schema
	columns []*node
	next    int   // row group
	left    int64 // rows of the current one
}

// NewReader reads the footer, and refuses a file that it shows to be unreadable.
func NewReader(source io.ReaderAt, size int64) (r *Reader, err error) {
	defer guard(&err, footerError)
	tail := make([]byte, len(magic))
	if size > 2*int64(len(magic)) {
		must(source.ReadAt(tail, size-int64(len(tail))))
	}
	if string(tail) == encryptedMagic {
		return nil, errEncrypted
	} else if string(tail) != magic {
		return nil, corrupt("it is cut off")
	}
	properties := parquet.NewReaderProperties(memory.NewGoAllocator())
	properties.BufferedStreamEnabled = true // or else a column's whole row group is loaded
	r = new(Reader)
	if r.file, err = file.NewParquetReader(io.NewSectionReader(source, 0, size), file.WithReadProps(properties)); err != nil {
		return nil, corrupt("%v", err)
	}
	footer := r.file.MetaData()
	if footer.IsSetEncryptionAlgorithm() {
		return nil, errEncrypted
	}
	hints, err := hintsOf(footer.KeyValueMetadata())
	if err != nil {
		return nil, err
	}

	root, plan := footer.Schema.Root(), readPlan{footer: footer}
	fields := make([]arrow.Field, root.NumFields())
	for i := range fields {
		var hint arrow.Field
		if hints.NumFields() == len(fields) {
			hint = hints.Field(i)
		}
		if err := inColumn(root.Field(i).Name(), corrupt, func() {
			r.columns = append(r.columns, plan.field(root.Field(i), hint, levels{}))
		}); err != nil {
			return nil, err
		}
		fields[i] = r.columns[i].field
	}
	meta := hints.Metadata()
	r.schema = arrow.NewSchema(fields, &meta)
	return r, nil
}

func footerError(format string, args ...any) error {
	err := corrupt(format, args...)
	if strings.HasSuffix(err.Error(), "invalid logical type") {
		return unsupported("a column has an unknown Parquet logical type, such as VARIANT or GEOMETRY; cast it to binary")
	}
	return err
}

// hintsOf returns the Arrow schema in a footer, or else one with only its metadata.
func hintsOf(pairs metadata.KeyValueMetadata) (*arrow.Schema, error) {
	text := pairs.FindValue(hintKey)
	if text == nil {
		var keys, values []string
		for _, pair := range pairs {
			keys, values = append(keys, pair.GetKey()), append(values, pair.GetValue())
		}
		meta := arrow.NewMetadata(keys, values)
		return arrow.NewSchema(nil, &meta), nil
	}
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "="))
	if err != nil {
		return nil, corrupt("its %s is not base64", hintKey)
	}
	return new(arrowipc.Decoder).Schema(message)
}

// Schema returns the columns.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Read returns the next batch, or io.EOF. Every column must have exactly the rows
// that its row group declares.
func (r *Reader) Read() (_ arrow.Record, err error) {
	defer guard(&err, corrupt)
	for r.left == 0 {
		if r.next == r.file.NumRowGroups() {
			return nil, io.EOF
		}
		group := r.file.RowGroup(r.next)
		r.next, r.left = r.next+1, group.NumRows()
		if r.left < 0 || r.left > 0 && len(r.columns) == 0 {
			return nil, corrupt("a row group has %d rows in %d columns", r.left, len(r.columns))
		} else if r.left > 0 {
			r.each(func(column *node) { column.open(group) })
		}
	}

	// Steps grow, so that a batch of huge rows ends after few of them.
	rows, size := 0, 0
	for r.left > 0 && rows < batchRows && size < batchBytes {
		step := int(min(r.left, int64(max(rows, 1))))
		rows += step
		r.left -= int64(step)
		size = 0
		r.each(func(column *node) {
			column.readRows(step)
			size += column.size()
		})
	}
	if r.left == 0 {
		r.each((*node).finish)
	}
	var arrays []arrow.Array
	r.each(func(column *node) { arrays = append(arrays, array.MakeFromData(column.take())) })
	return array.NewRecord(r.schema, arrays, int64(rows)), nil
}

func (r *Reader) each(work func(column *node)) {
	for _, column := range r.columns {
		if err := inColumn(column.field.Name, corrupt, func() { work(column) }); err != nil {
			fail(err)
		}
	}
}
