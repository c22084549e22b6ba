package arrowipc_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/testkit"
)

func TestAWideIntegerIsRefusedByColumn(t *testing.T) {
	message := testkit.Must(arrowipc.SchemaMessage(arrow.NewSchema([]arrow.Field{{Name: "big", Type: arrow.PrimitiveTypes.Int64}}, nil)))
	message[bytes.LastIndex(message, []byte{64, 0, 0, 0})] = 128
	_, err := new(arrowipc.Decoder).Schema(message)
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), `column "big"`) || !strings.Contains(err.Error(), "int128") {
		t.Errorf("got %v", err)
	}
}

// smallDecimals has both widths beside decimal256, which stands in for them, at several depths.
var smallDecimals = func() *arrow.Schema {
	d32, d64, d256 := layout.NewSmallDecimal(32, 9, 2), layout.NewSmallDecimal(64, 18, -3), &arrow.Decimal256Type{Precision: 9, Scale: 2}
	id := arrow.NewMetadata([]string{"id"}, []string{"7"})
	var fields []arrow.Field
	for _, dt := range []arrow.DataType{
		d32, d256, d64, arrow.StructOf(arrow.Field{Name: "a", Type: d256}, arrow.Field{Name: "b", Type: arrow.LargeListOf(d32)}),
		arrow.MapOfWithMetadata(d64, id, d32, id), arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, d64),
		&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: d32},
	} {
		fields = append(fields, arrow.Field{Name: "c", Type: dt})
	}
	return arrow.NewSchema(fields, nil)
}()

func TestSmallDecimalsAndTheMetadataOfMapsReadBack(t *testing.T) {
	message := testkit.Must(arrowipc.SchemaMessage(smallDecimals))
	sent := slices.Clone(message)
	if got := testkit.Must(new(arrowipc.Decoder).Schema(message)); !got.Equal(smallDecimals) {
		t.Errorf("%s became %s", smallDecimals, got)
	}
	if !bytes.Equal(message, sent) {
		t.Error("reading changed the message")
	}
}

func TestADamagedSchemaOfSmallDecimalsNeverPanics(*testing.T) {
	good := testkit.Must(arrowipc.NewEncoder(smallDecimals)).Empty().Append(nil)
	for at := range good {
		bad := slices.Clone(good)
		bad[at] ^= []byte{0x60, 0x80, 0x01}[at%3]
		use(bad)
	}
}
