package jsonl_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/jsonl"
	"github.com/weir/weir/internal/files/lines"
	"github.com/weir/weir/internal/testkit"
)

// read spells out a file's columns, rows and notices, or its error.
func read(content string, sample int, types map[string]cells.Kind) string {
	source := lines.File("f", func() (io.Reader, error) { return strings.NewReader(content), nil })
	f, err := jsonl.Sample([]*lines.Source{source}, sample, types)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, field := range f.Schema.Fields() {
		parts = append(parts, fmt.Sprintf("%s:%s", field.Name, field.Type))
	}
	if err := f.Each(source, 2, func(rec arrow.Record) error {
		parts = append(parts, testkit.Rows(rec)...)
		return nil
	}); err != nil {
		return err.Error()
	}
	return strings.Join(append(parts, f.Notices...), " ")
}

func column(values string) string {
	return `{"c":` + strings.ReplaceAll(values, " ", "}\n"+`{"c":`) + "}\n"
}

func TestTypesHoldEveryValueOfTheSample(t *testing.T) {
	for values, want := range map[string]string{
		`9007199254740993 null -1`:     "int64 9007199254740993 null -1",
		`1 2.5 1e3`:                    "float64 1 2.5 1000",
		`true false`:                   "bool true false",
		`"007" "" "NA" "\u00e9"`:       "utf8 007  NA é",
		`null`:                         "utf8 null",
		`"2024-01-02"`:                 "date32 2024-01-02",
		`"2024/01/02"`:                 "utf8 2024/01/02",
		`"2024-01-02T03:04:05+01:00"`:  "timestamp[us, tz=UTC] 2024-01-02 02:04:05Z",
		`"2024-01-02T03:04" "soon"`:    "utf8 2024-01-02T03:04 soon",
		`[1,null] [] null`:             "list<item: int64, nullable> [1,null] [] null",
		`{"a":1} null {"b":[true]} {}`: "struct<a: int64, b: list<item: bool, nullable>> [1,null] null [null,[true]] [null,null]",
		`{}`:                           "utf8 {}",
		`1 "1" [1]`:                    `utf8 1 "1" [1] "c" is kept as JSON text, because it has values of several types`,
		`1 12345678901234567.89`:       `utf8 1 12345678901234567.89 "c" is kept as JSON text, because it has the number 12345678901234567.89, which neither int64 nor float64 holds with the others`,
		`9007199254740993 0.5`:         `utf8 9007199254740993 0.5 "c" is kept as JSON text, because it has the number 0.5, which neither int64 nor float64 holds with the others`,
	} {
		if got := read(column(values), 1<<20, nil); got != "c:"+want {
			t.Errorf("%s: got %q, want %q", values, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	for _, content := range []string{
		"{\"a\":1,\"b\":\"x\"}\n{\"a\":2}\n",
		"\uFEFF{\"a\":1,\"b\":\"x\"}\r\n\r\n { \"b\": null, \"\\u0061\": 2 } ",
	} {
		if got := read(content, 1<<20, nil); got != "a:int64 b:utf8 1|x 2|null" || !jsonl.IsText([]byte(strings.TrimPrefix(content, "\uFEFF"))) {
			t.Errorf("%q: got %q", content, got)
		}
	}
}

func TestWhatCannotBeReadNamesItsLineInTheSampleAndAfter(t *testing.T) {
	for line, want := range map[string]string{
		`[1]`:             "is not a JSON object",
		`{"c":1`:          "cut off",
		`{"c":NaN}`:       "no NaN or Infinity, as at byte 6",
		`{"c":-Infinity}`: "no NaN",
		`{"c":1,}`:        "not valid JSON, at byte 7",
		`{"c":1,"c":2}`:   "duplicate",
		`{"c":1}{"c":2}`:  "more follows",
		"{\"\xfc\":1}":    "UTF-8",
	} {
		for _, sample := range []int{1, 1 << 20} {
			if got := read("{\"c\":0}\n\n"+line, sample, nil); !strings.HasPrefix(got, "f, line 3: ") || !strings.Contains(got, want) {
				t.Errorf("%s, with a sample of %d: got %q", line, sample, got)
			}
		}
	}
}

func TestAValueAfterTheSampleNamesTheFlagThatFits(t *testing.T) {
	for _, c := range []struct {
		content, key string
		fix          cells.Kind
		last         string
	}{
		{column(`1 2.5`), "c", cells.Float, "2.5"},
		{column(`1 "one"`), "c", cells.Text, "one"},
		{column(`1.5 12345678901234567.89`), "c", cells.Text, "12345678901234567.89"},
		{column(`"2024-01-02" "2024-01-02T03:04:05"`), "c", cells.LocalTime, "2024-01-02 03:04:05Z"},
		{column(`{"a":1} {"b":2}`), "c", cells.Text, `{"b":2}`},
		{column(`[1] 2`), "c", cells.Text, "2"},
		{column(`1`) + `{"d":true}`, "d", cells.Bool, "null|true"},
	} {
		if got := read(c.content, 1, nil); !strings.HasPrefix(got, "f, line 2: ") || !strings.Contains(got, c.fix.Flag(c.key)) {
			t.Errorf("%q: got %q", c.content, got)
		}
		if got := read(c.content, 1, map[string]cells.Kind{c.key: c.fix}); !strings.Contains(got, " "+c.last) || strings.Contains(got, "line 2") {
			t.Errorf("%q, as %s: got %q", c.content, c.fix, got)
		}
	}
}

func TestObjectsWithDataForKeysStayJSON(t *testing.T) {
	var values []string
	for i := range 300 {
		values = append(values, fmt.Sprintf(`{"user%d":1}`, i))
	}
	if got := read(column(strings.Join(values, " ")), 1<<20, nil); got != "c:utf8 "+strings.Join(values, " ")+` "c" is kept as JSON text, because it has over 256 keys` {
		t.Errorf("got %.200q", got)
	}
}

func TestABuilderGoesOnAfterAnObjectThatDoesNotFit(t *testing.T) {
	var sampler jsonl.Sampler
	testkit.Check(t, sampler.Add([]byte(`{"id": 1, "at": {"tags": ["a"], "n": 1}}`)))
	if err := sampler.Add([]byte(`{"id": "half`)); err == nil {
		t.Error("half an object was sampled")
	}
	schema, _, err := sampler.Schema()
	testkit.Check(t, err)
	b := testkit.Must(jsonl.NewBuilder(schema, nil))
	for i, object := range []string{
		`{"id": 1, "at": {"tags": ["a", "b"]}}`, `{"id": 9, "at": {"tags": ["lost"], "n": "x"}}`,
		"{\n  \"at\": {\"tags\": [\"c\"], \"n\": 2},\n  \"new\": null\n}", `{"id": 9, "at": {"tags": ["lost"`,
		`{"id": 3}`, ``,
	} {
		if err := b.Append([]byte(object)); (err == nil) != (i%2 == 0) {
			t.Errorf("%s: got %v", object, err)
		}
	}
	if got, want := testkit.Rows(b.NewRecord()), []string{"1|[[a,b],null]", "null|[[c],2]", "3|null"}; !slices.Equal(got, want) || b.Len() != 0 {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestObjectsFromASlowPipeGoOnAsTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, in := io.Pipe()
		go func() {
			for _, text := range []string{"{\"n\":1}\n{\"n\":2", "3}\n"} {
				testkit.Must(io.WriteString(in, text))
				time.Sleep(time.Minute)
			}
			testkit.Must(0, in.Close())
		}()
		start, source := time.Now(), lines.Pipe("pipe", out, true)
		var got []string
		testkit.Check(t, testkit.Must(jsonl.Sample([]*lines.Source{source}, 1<<20, nil)).Each(source, 2, func(rec arrow.Record) error {
			got = append(got, fmt.Sprint(testkit.Rows(rec), time.Since(start)))
			return nil
		}))
		if want := []string{"[1] 1.05s", "[23] 1m0.05s"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
