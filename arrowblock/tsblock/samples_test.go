package tsblock_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/internal/testkit"
)

func TestBlocksThatIoTDBWroteDecodeToTheirValuesAndEncodeToTheirBytes(t *testing.T) {
	for _, path := range testkit.SharedFiles(t, "tsblock/*.tsblock") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var want struct {
				Types []string
				Rows  [][]json.RawMessage
			}
			testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile(strings.TrimSuffix(path, "tsblock")+"json")), &want))
			data, codec := testkit.Must(os.ReadFile(path)), codecOf(want.Types...)
			block, err := codec.Decode(data)
			testkit.Check(t, err)
			defer block.Release()
			if block.Len() != len(want.Rows) {
				t.Fatalf("%d rows, want %d", block.Len(), len(want.Rows))
			}
			for row, cells := range want.Rows {
				for i, cell := range cells {
					if got, want := valueOf(block.Column(i), row), parseJSON(cell, block.Column(i).DataType()); got != want {
						t.Errorf("row %d, column %d: got %v, want %v", row, i, got, want)
					}
				}
			}
			again, err := codec.Encode(block)
			if !bytes.Equal(again, data) {
				t.Errorf("encoded as %x, %v\nwant %x", again, err, data)
			}
		})
	}
}

func valueOf(col arrow.Array, row int) any {
	if col.IsNull(row) {
		return nil
	}
	switch col := col.(type) {
	case *array.Timestamp:
		return fmt.Sprint(int64(col.Value(row)))
	case *array.Int32, *array.Int64:
		return col.ValueStr(row)
	case *array.Float32:
		return float64(col.Value(row))
	default:
		return col.GetOneForMarshal(row)
	}
}

// parseJSON keeps an integer as its digits, which a float64 could not hold.
func parseJSON(cell json.RawMessage, dtype arrow.DataType) (value any) {
	testkit.Must(0, json.Unmarshal(cell, &value))
	if value != nil && (arrow.IsInteger(dtype.ID()) || dtype.ID() == arrow.TIMESTAMP) {
		return string(cell)
	}
	return value
}
