// Package parquetfile reads and writes Parquet files, a batch at a time.
//
// The Arrow library does pages, encodings and compression. Types and nesting are
// done here, because its package pqarrow loses rows without an error, takes local
// times for UTC, and panics in goroutines where nothing can recover.
package parquetfile

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/parquet/schema"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"

	// hintKey holds the Arrow schema in a footer. It says what Parquet's own types
	// cannot: time zones, durations, categories and metadata.
	hintKey = "ARROW:schema"

	extensionPrefix = "ARROW:extension:"

	maxDepth = 64
)

// IsFile reports whether head, of six bytes, is the start of a Parquet file.
func IsFile(head []byte) bool {
	// A CSV header may begin with PAR1 or PARENT, but goes on with text.
	binary := bytes.ContainsFunc(head, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) })
	return string(head) == magic || binary && (bytes.HasPrefix(head, []byte(magic)) || bytes.HasPrefix(head, []byte(encryptedMagic)))
}

// retyped gives a field another type. An extension is defined on one storage type,
// so its keys go if that changes.
func retyped(f arrow.Field, dt arrow.DataType) arrow.Field {
	if f.Type != nil && !arrow.TypeEqual(f.Type, dt) {
		var keys, values []string
		for i, key := range f.Metadata.Keys() {
			if !strings.HasPrefix(key, extensionPrefix) {
				keys, values = append(keys, key), append(values, f.Metadata.Values()[i])
			}
		}
		f.Metadata = arrow.NewMetadata(keys, values)
	}
	f.Type = dt
	return f
}

// extensions are the logical types that Arrow has as extensions of its own.
var extensions = map[string]schema.LogicalType{"arrow.uuid": schema.UUIDLogicalType{}, "arrow.json": schema.JSONLogicalType{}}

// dictionaryOf returns a dictionary like another, with room for the values of any
// row group. Its index keeps its sign, as Polars takes only unsigned ones in a list.
func dictionaryOf(like *arrow.DictionaryType, values arrow.DataType) *arrow.DictionaryType {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: values, Ordered: like.Ordered}
	if arrow.IsUnsignedInteger(like.IndexType.ID()) {
		dt.IndexType = arrow.PrimitiveTypes.Uint32
	}
	return dt
}

// mapOf returns the type of a map, given its entries.
func mapOf(entries *arrow.StructType) *arrow.MapType {
	m := arrow.MapOf(entries.Field(0).Type, entries.Field(1).Type)
	m.SetItemNullable(entries.Field(1).Nullable)
	return m
}
