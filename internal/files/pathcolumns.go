package files

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/internal/files/cells"
)

// hiveNull is how a folder's name spells a null.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// A pathColumn is a folder named key=value, which gives a column to all the rows below it.
type pathColumn struct {
	key, text string
	kind      cells.Kind
	value     cells.Value
}

func pathColumnsOf(dir string) (columns []pathColumn) {
	for name := range strings.SplitSeq(filepath.ToSlash(dir), "/") {
		if key, text, ok := strings.Cut(name, "="); ok && key != "" {
			columns = append(columns, pathColumn{key: unescape(key), text: unescape(text)})
		}
	}
	return columns
}

// unescape leaves a name as it is if its % signs cannot be escapes.
func unescape(name string) string {
	if plain, err := url.PathUnescape(name); err == nil {
		return plain
	}
	return name
}

// findPathColumns gives each input the columns that its folders have and it lacks. Those above
// the folder that was named count only with PathColumns, and otherwise get a notice.
func (t *Table) findPathColumns() error {
	texts := map[string][]string{}
	for _, in := range t.Inputs {
		above := len(pathColumnsOf(filepath.Clean(in.root)))
		for i, c := range pathColumnsOf(filepath.Dir(in.Name)) {
			switch {
			case in.own.HasField(c.key):
			case i < above && !t.options.PathColumns:
				if !slices.Contains(t.leftOut, c.key) {
					t.leftOut = append(t.leftOut, c.key)
					t.notice(in, fmt.Sprintf("%q is in the name of a folder, and was not made a column; pass --path-columns for that", c.key))
				}
			case slices.ContainsFunc(in.path, func(other pathColumn) bool { return other.key == c.key }):
				return fmt.Errorf("%s lies in two folders with the key %q; name the inner one", in.Name, c.key)
			default:
				in.path, texts[c.key] = append(in.path, c), append(texts[c.key], c.text)
			}
		}
	}
	kinds := map[string]cells.Kind{}
	for key, all := range texts {
		if kind, given := t.options.Types[key]; given {
			kinds[key] = kind
		} else {
			kinds[key] = kindOfFolders(all)
		}
	}
	for _, in := range t.Inputs {
		for i := range in.path {
			c := &in.path[i]
			value, ok := cells.Format{BareDates: true}.Parse(kinds[c.key], c.text)
			if c.kind, c.value = kinds[c.key], value; !ok && c.text != hiveNull {
				return fmt.Errorf("%s: %q does not fit column %q, which is %s; pass %s", in.Name, c.text, c.key, c.kind, cells.Text.Flag(c.key))
			}
		}
	}
	return nil
}

// Explain adds to an error about the table's columns that its folders would give it more.
func (t *Table) Explain(err error) error {
	if err == nil || t.leftOut == nil {
		return err
	}
	return fmt.Errorf("%w; --path-columns would add %q, from the names of folders", err, t.leftOut)
}

// kindOfFolders chooses a kind other than text only if it would spell every value the same.
func kindOfFolders(texts []string) cells.Kind {
	spellings := map[cells.Kind]func(int64) string{
		cells.Bool: func(v int64) string { return strconv.FormatBool(v != 0) },
		cells.Int:  func(v int64) string { return strconv.FormatInt(v, 10) },
		cells.Date: func(v int64) string { return arrow.Date32(v).FormattedString() },
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == hiveNull })
	for kind, spell := range spellings {
		misfits := slices.ContainsFunc(texts, func(text string) bool {
			v, ok := cells.Format{}.Parse(kind, text)
			return !ok || spell(v.Int) != text
		})
		if !misfits && len(texts) > 0 {
			return kind
		}
	}
	return cells.Text
}

// withPath returns an input's own columns, and then those of its folders.
func (in *Input) withPath() *arrow.Schema {
	fields := in.own.Fields()
	for _, c := range in.path {
		fields = append(fields, arrow.Field{Name: c.key, Type: c.kind.Type(), Nullable: true})
	}
	return arrow.NewSchema(fields, new(in.own.Metadata()))
}

// addPath returns rec in the schema from withPath. The caller releases the result.
func (in *Input) addPath(rec arrow.Record, schema *arrow.Schema) arrow.Record {
	columns := slices.Clone(rec.Columns())
	for _, c := range in.path {
		b := array.NewBuilder(memory.DefaultAllocator, c.kind.Type())
		b.Reserve(int(rec.NumRows()))
		for range rec.NumRows() {
			if c.text == hiveNull {
				b.AppendNull()
			} else {
				c.value.AppendTo(b)
			}
		}
		columns = append(columns, b.NewArray())
	}
	return array.NewRecord(schema, columns, rec.NumRows())
}
