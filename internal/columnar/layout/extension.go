package layout

import (
	"fmt"
	"reflect"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// An extension type that is not registered is its storage type, with these keys in its field's metadata.
const (
	ExtensionNameKey = "ARROW:extension:name"
	ExtensionDataKey = "ARROW:extension:metadata"
)

// IsExtension reports whether a type is an extension in Arrow's format. A [SmallDecimalType] is
// one only to Arrow Go v15.
func IsExtension(dt arrow.DataType) bool {
	_, small := dt.(*SmallDecimalType)
	return !small && dt.ID() == arrow.EXTENSION
}

// unregistered is an extension type of which only the name and the serialized form are known.
type unregistered struct {
	arrow.ExtensionBase
	name, data string
}

func (t *unregistered) ExtensionName() string { return t.name }
func (t *unregistered) Serialize() string     { return t.data }
func (t *unregistered) String() string        { return fmt.Sprintf("extension<%s, %s>", t.name, t.Storage) }
func (*unregistered) ArrayType() reflect.Type { return reflect.TypeFor[unregisteredArray]() }

func (t *unregistered) Deserialize(storage arrow.DataType, data string) (arrow.ExtensionType, error) {
	return &unregistered{arrow.ExtensionBase{Storage: storage}, t.name, data}, nil
}

func (t *unregistered) ExtensionEquals(o arrow.ExtensionType) bool {
	return t.name == o.ExtensionName() && t.data == o.Serialize() && arrow.TypeEqual(t.Storage, o.StorageType())
}

type unregisteredArray struct{ array.ExtensionArrayBase }

func (a *unregisteredArray) ValueStr(i int) string { return a.Storage().ValueStr(i) }
