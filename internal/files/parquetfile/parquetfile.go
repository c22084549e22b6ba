// Package parquetfile reads and writes Parquet files, a batch at a time.
//
// The library parquet-go has the encodings, the codecs and the metadata. It knows nothing of Arrow,
// so types and nesting are done here, and pages are copied to and from arrays a run at a time.
package parquetfile

import (
	"bytes"
	"unicode"

	"github.com/apache/arrow/go/v15/arrow"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"

	// hintKey holds the Arrow schema in a footer. It says what Parquet's own types
	// cannot: time zones, durations, categories and metadata.
	hintKey = "ARROW:schema"

	maxDepth = 64
)

// IsFile reports whether head is the start of a Parquet file.
func IsFile(head []byte) bool {
	head = head[:min(len(head), 6)]
	// A CSV header may begin with PAR1 or PARENT, but goes on with text.
	binary := bytes.ContainsFunc(head, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) })
	return string(head) == magic || binary && (bytes.HasPrefix(head, []byte(magic)) || bytes.HasPrefix(head, []byte(encryptedMagic)))
}

// dictionaryOf returns a dictionary like another, with room for the values of any
// row group. Its index keeps its sign, as Polars takes only unsigned ones in a list.
func dictionaryOf(like *arrow.DictionaryType, values arrow.DataType) *arrow.DictionaryType {
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: values, Ordered: like.Ordered}
	if arrow.IsUnsignedInteger(like.IndexType.ID()) {
		dt.IndexType = arrow.PrimitiveTypes.Uint32
	}
	return dt
}
