package cli

import (
	"strings"
	"testing"
	"unicode"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/testkit"
)

func TestATableEscapesControlCharactersInEveryType(t *testing.T) {
	const name, value = "\x1b[2J", `"x\u001b\u009b\u202e\u007f\r\n"`
	text := arrow.BinaryTypes.String
	member := []arrow.Field{{Name: "s", Type: text, Nullable: true}}
	for _, c := range []struct {
		dt   arrow.DataType
		json string
	}{
		{text, value},
		{arrow.BinaryTypes.LargeString, value},
		{arrow.BinaryTypes.StringView, value},
		{arrow.BinaryTypes.Binary, `"G5s="`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, value},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, text), value},
		{arrow.ListOf(text), "[" + value + "]"},
		{arrow.StructOf(arrow.Field{Name: "\u009b", Type: text}), `{"\u009b": ` + value + "}"},
		{arrow.MapOf(text, text), `[{"key": ` + value + `, "value": ` + value + "}]"},
		{arrow.DenseUnionOf(member, []int8{0}), "[0, " + value + "]"},
	} {
		schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: c.dt, Nullable: true}}, nil)
		var out strings.Builder
		table := &tableWriter{w: &out, schema: schema}
		testkit.Check(t, table.Write(testkit.FromJSON(memory.DefaultAllocator, schema, `[{"\u001b[2J": `+c.json+"}]")))
		head, row, _ := strings.Cut(strings.TrimSuffix(out.String(), "\n"), "\n")
		if head != `\x1b[2J` || !strings.Contains(row, "9b") || strings.ContainsFunc(row, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%s: it printed %q", c.dt, out.String())
		}
	}
}
