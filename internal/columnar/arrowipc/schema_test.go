package arrowipc_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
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
