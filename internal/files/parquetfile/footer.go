package parquetfile

import (
	"bytes"
	"encoding/binary"
	"io"
	"reflect"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const trailerSize = 4 + len(magic)

var compact = new(thrift.CompactProtocol)

// A footer is format.FileMetaData, with elements of our own and row groups in either form.
type footer[Group format.RowGroup | encodedGroup] struct {
	Version      int32                      `thrift:"1,required"`
	Schema       []element                  `thrift:"2,required"`
	NumRows      int64                      `thrift:"3,required"`
	RowGroups    thrift.Slice[Group]        `thrift:"4,required"`
	Pairs        []pair                     `thrift:"5,optional"`
	CreatedBy    string                     `thrift:"6,optional"`
	ColumnOrders []format.ColumnOrder       `thrift:"7,optional"`
	Encryption   format.EncryptionAlgorithm `thrift:"8,optional"`
}

// A pair is format.KeyValue, whose value the library wrongly requires.
type pair struct {
	Key   string `thrift:"1,required"`
	Value string `thrift:"2,optional,writezero"`
}

// An element is format.SchemaElement, except that it can tell a field ID of 0, and a logical
// type that is unknown, from none.
type element struct {
	Physical    thrift.Null[format.Type]                `thrift:"1,optional"`
	Length      thrift.Null[int32]                      `thrift:"2,optional"`
	Repetition  thrift.Null[format.FieldRepetitionType] `thrift:"3,optional"`
	Name        string                                  `thrift:"4,required"`
	NumChildren thrift.Null[int32]                      `thrift:"5,optional"`
	Converted   thrift.Null[deprecated.ConvertedType]   `thrift:"6,optional"`
	Scale       thrift.Null[int32]                      `thrift:"7,optional"`
	Precision   thrift.Null[int32]                      `thrift:"8,optional"`
	FieldID     thrift.Null[int32]                      `thrift:"9,optional"`
	Logical     thrift.Null[format.LogicalType]         `thrift:"10,optional"`

	children []*element
}

// width returns the bytes of a leaf's value, where a boolean has one. It is 0 if they vary.
func (e *element) width() int {
	switch e.Physical.V {
	case format.Boolean:
		return 1
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	case format.Int96:
		return 12
	case format.FixedLenByteArray:
		return int(e.Length.V)
	default:
		return 0
	}
}

// growTree links the elements, which a footer lists depth first, and returns those that follow the first one's.
func growTree(list []element, depth int) []element {
	if depth > 2*maxDepth { // a list takes two
		fail(errTooDeep)
	}
	parent, rest := &list[0], list[1:]
	for range parent.NumChildren.V {
		parent.children = append(parent.children, &rest[0])
		rest = growTree(rest, depth+1)
	}
	return rest
}

// flatten is the reverse of growTree.
func (e *element) flatten(list []element) []element {
	list = append(list, *e)
	for _, child := range e.children {
		list = child.flatten(list)
	}
	return list
}

func readFooter(source io.ReaderAt, size int64) (f footer[format.RowGroup]) {
	trailer := make([]byte, trailerSize)
	if size >= int64(len(magic)+trailerSize) {
		must(source.ReadAt(trailer, size-int64(trailerSize)))
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	switch end := string(trailer[4:]); {
	case end == encryptedMagic:
		fail(errEncrypted)
	case end != magic || length > size-int64(trailerSize):
		fail(corrupt("it is cut off"))
	}
	raw := make([]byte, length)
	must(source.ReadAt(raw, size-int64(trailerSize)-length))
	valid(0, thrift.NewDecoder(bounded{compact.NewReader(bytes.NewReader(raw)), length}).Decode(&f))
	if f.Encryption.Value != nil {
		fail(errEncrypted)
	}
	growTree(f.Schema, 0)
	return f
}

// bounded refuses a list or a string that is longer than its input, which the library would allocate.
type bounded struct {
	thriftReader
	limit int64
}

type thriftReader = thrift.Reader // which has a method of its own name

func (b bounded) ReadList() (thrift.List, error) {
	list, err := b.thriftReader.ReadList()
	if int64(list.Size) > b.limit {
		return list, io.ErrUnexpectedEOF
	}
	return list, err
}

func (b bounded) ReadBytes() ([]byte, error) {
	n, err := b.ReadLength()
	if err != nil || int64(n) > b.limit {
		return nil, io.ErrUnexpectedEOF
	}
	content := make([]byte, n)
	_, err = io.ReadFull(b.Reader(), content)
	return content, err
}

func (b bounded) ReadString() (string, error) {
	content, err := b.ReadBytes()
	return string(content), err
}

// An encodedGroup is a row group's entry as the footer will have it, which takes a tenth of the
// memory of a format.RowGroup. Its methods make it a thrift.Value, which is only ever written.
type encodedGroup []byte

func (encodedGroup) Type() thrift.Type                                   { return thrift.STRUCT }
func (encodedGroup) NullFunc() thrift.NullFunc                           { return reflect.Value.IsNil }
func (encodedGroup) DecodeFunc(thrift.DecodeFuncCache) thrift.DecodeFunc { return nil }

func (encodedGroup) EncodeFunc(thrift.EncodeFuncCache) thrift.EncodeFunc {
	return func(w thrift.Writer, group reflect.Value, _ thrift.Flags) error {
		_, err := w.Writer().Write(group.Bytes())
		return err
	}
}
