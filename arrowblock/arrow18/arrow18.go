// Package arrow18 joins Weir to programs that use github.com/apache/arrow-go/v18. It converts
// schemas and record batches to and from those of v15, which a Block has, and copies no values.
//
// Both sides share the buffers, and each counts its own references. Memory goes back to the
// allocator that it came from, once, when the last array of either version lets go of it.
//
// Every type converts, with its metadata. Two kinds look different in v15:
//
//   - An extension type is converted as Arrow IPC does it. On the other side it is the type that is
//     registered there under its name, or else its storage type, with the name in the field's metadata.
//     So register an extension with v18 to get it back as a type.
//   - decimal32 and decimal64 are extensions of int32 and int64 that implement arrow.DecimalType.
//     Weir routes, sends and writes them as the decimals that they are.
//
// The metadata that v18 can attach to a single batch is left out, as an exchange splits and joins batches.
//
// All functions are safe for concurrent use. A program that does not import this package links no v18.
package arrow18

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
)

// FromSchema returns the schema to open a sink with, for batches of the given one.
func FromSchema(schema *arrow.Schema) (*arrow15.Schema, error) {
	return schemas15.get(schema, schemaTo15)
}

// ToSchema converts the schema of a source or a Block.
func ToSchema(schema *arrow15.Schema) (*arrow.Schema, error) {
	return schemas18.get(schema, schemaTo18)
}

// FromRecordBatch returns a Block over the buffers of batch. The caller releases both, in either order.
func FromRecordBatch(batch arrow.RecordBatch) (arrowblock.Block, error) {
	schema, err := FromSchema(batch.Schema())
	if err != nil {
		return arrowblock.Block{}, err
	}
	var shared sharer15
	rec := &record15{schema: schema, columns: make([]arrow15.Array, batch.NumCols()), rows: batch.NumRows()}
	for i, column := range batch.Columns() {
		data := shared.data(column.Data(), schema.Field(i).Type)
		rec.columns[i] = array15.MakeFromData(data)
		data.Release()
	}
	rec.Retain()
	defer rec.Release()
	return arrowblock.New(rec), nil
}

// ToRecordBatch returns a batch over the buffers of block. The caller releases both, in either
// order. A watermark or a marker gives a batch of no rows.
func ToRecordBatch(block arrowblock.Block) (arrow.RecordBatch, error) {
	if block.Schema() == nil {
		return nil, errors.New("the zero Block has no schema to convert")
	}
	return batchOf(block.Record())
}

func batchOf(rec arrow15.Record) (arrow.RecordBatch, error) {
	schema, err := ToSchema(rec.Schema())
	if err != nil {
		return nil, err
	}
	var shared sharer18
	columns := make([]arrow.Array, rec.NumCols())
	for i, column := range rec.Columns() {
		data := shared.data(column.Data(), schema.Field(i).Type)
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	batch := array.NewRecordBatch(schema, columns, rec.NumRows())
	for _, column := range columns {
		column.Release()
	}
	return batch, nil
}
