package files_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/testkit"
)

// within makes files in a new folder, and goes there.
func within(t *testing.T, contents map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, content := range contents {
		testkit.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)))
	}
}

// read spells out a table's columns, rows and notices, or its error.
func read(t *testing.T, paths string, options files.Options) string {
	t.Helper()
	table, err := files.Open(t.Context(), strings.Fields(paths), nil, options)
	if err != nil {
		return err.Error()
	}
	defer table.Close()
	var parts []string
	for _, f := range table.Schema().Fields() {
		parts = append(parts, fmt.Sprintf("%s:%s", f.Name, f.Type))
	}
	for _, in := range table.Inputs {
		if err := in.Each(func(rec arrow.Record) error {
			parts = append(parts, testkit.Rows(rec)...)
			return nil
		}); err != nil {
			return err.Error()
		}
	}
	return filepath.ToSlash(strings.Join(append(parts, table.Notices()...), " "))
}

func written(format files.Format, rows string, fields ...arrow.Field) string {
	var out strings.Builder
	schema := arrow.NewSchema(fields, nil)
	w := testkit.Must(new(files.Writers).New(format, &out, schema, 1))
	testkit.Must(0, errors.Join(w.Write(testkit.FromJSON(memory.DefaultAllocator, schema, rows)), w.Close()))
	return out.String()
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	testkit.Must(w.Write([]byte(content)))
	testkit.Must(0, w.Close())
	return out.String()
}

func TestFoldersAndPatternsGiveTheirFilesAndKeys(t *testing.T) {
	within(t, map[string]string{
		"d/_SUCCESS": "done", "d/.hidden/x.csv": "other\n1", "d/_temporary/x.csv": "other\n1", "d/out/part-00000.csv": "other\n1",
		"d/year=2024/site=a%2Fb/0.csv":                      "n\n1",
		"d/year=2024/site=a%2Fb/.0.csv.crc":                 "crc",
		"d/year=2024/site=a%2Fb/empty.csv":                  "",
		"d/year=2025/site=__HIVE_DEFAULT_PARTITION__/0.csv": "n\n2",
		"months/m=01/0.csv":                                 "n\n1", "own/n=1/0.csv": "n\n1", "odd[1].csv": "n\n7",
		"delta/_delta_log/0.json": "{}", "delta/0.csv": "n\n1", "none/_SUCCESS": "",
	})
	const all = "n:int64 year:int64 site:utf8 1|2024|a/b 2|2025|null"
	for _, c := range []struct {
		paths   string
		options files.Options
		want    string
	}{
		{"d", files.Options{Output: "d/out"}, all},
		{"d/*/*/*.csv", files.Options{}, all},
		{"d/year=*/**", files.Options{}, all},
		{"d/year=2024 d/year=2025", files.Options{PathColumns: true}, all},
		{"d/year=2024", files.Options{}, `n:int64 site:utf8 1|a/b d/year=2024/site=a%2Fb/0.csv: "year" is in the name of a folder, and was not made a column; pass --path-columns for that`},
		{"months/m=01/0.csv", files.Options{PathColumns: true}, "n:int64 m:utf8 1|01"},
		{"months", files.Options{Types: map[string]cells.Kind{"m": cells.Int}}, "n:int64 m:int64 1|1"},
		{"months", files.Options{Types: map[string]cells.Kind{"x": cells.Int}}, `--type names the column "x"; choose from ["n" "m"]`},
		{"own own/n=1/0.csv odd[1].csv", files.Options{}, "n:int64 1 1 7"},
	} {
		if got := read(t, c.paths, c.options); got != c.want {
			t.Errorf("%s: got %q, want %q", c.paths, got, c.want)
		}
	}
	for paths, want := range map[string]string{"delta": "Delta Lake", "none": "no file to read", "d/*.parquet": "no file to read", "nope": "check the path"} {
		if got := read(t, paths, files.Options{}); !strings.Contains(got, want) {
			t.Errorf("%s: got %q", paths, got)
		}
	}
}

func TestInputsOfSeveralWritersAreOneTable(t *testing.T) {
	n, s := arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int32}, arrow.Field{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true}
	within(t, map[string]string{
		"a.parquet": written(files.Parquet, `[{"n":1,"s":"a"}]`, n, s), "b.arrow": written(files.ArrowFile, `[{"n":2,"s":"b"}]`, s, n),
		"c.csv": "s,n\nc,\n", "d.jsonl": `{"n":4,"s":"d"}`, "more.csv": "n,x\n5,true", "text.csv": "n,s\nfive,e",
	})
	for paths, want := range map[string]string{
		"a.parquet b.arrow c.csv": "n:int32 s:utf8 1|a 2|b null|c",
		"a.parquet d.jsonl":       `n:int64 s:utf8 1|a 4|d a.parquet: column "n" was converted from int32 to int64, to suit the other inputs`,
		"a.parquet more.csv":      `more.csv does not match a.parquet: %s: column "x" is not expected; pass --union-by-name to fill what an input lacks with nulls`,
		"a.parquet text.csv":      `text.csv does not match a.parquet: %s: column "n" is utf8, not int32; write them with the same type, or choose one with --type`,
	} {
		if got := read(t, paths, files.Options{}); got != strings.ReplaceAll(want, "%s", weir.ErrSchema.Error()) {
			t.Errorf("%s: got %q, want %q", paths, got, want)
		}
	}
	if got := read(t, "d.jsonl more.csv", files.Options{UnionByName: true}); got != "n:int64 s:utf8 x:bool 4|d|null 5|null|true" {
		t.Errorf("got %q", got)
	}
}

func TestCompressedTextIsReadAndMustBeWhole(t *testing.T) {
	encoder := testkit.Must(zstd.NewWriter(nil))
	for _, content := range []string{"n\n1\n2\n", "{\"n\":1}\n{\"n\":2}\n"} {
		for _, packed := range []string{gzipped(content), gzipped(content[:3]) + gzipped(content[3:]), string(encoder.EncodeAll([]byte(content), nil))} {
			within(t, map[string]string{"whole": packed, "cut": packed[:len(packed)-3]})
			if got := read(t, "whole", files.Options{}); got != "n:int64 1 2" {
				t.Errorf("%q: got %q", packed, got)
			}
			if got := read(t, "cut", files.Options{}); !strings.Contains(got, "cut off") {
				t.Errorf("%q, cut off: got %q", packed, got)
			}
		}
	}
}

func TestAFormatThatIsNotReadIsNamed(t *testing.T) {
	n := arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int32}
	for content, want := range map[string]string{
		"[\n  {\"n\": 1}\n]":                                "JSON array",
		"{\n  \"n\": 1\n}":                                  "jq -c",
		"// events\n{\"n\": 1}":                             `line 1: "// events" is not a JSON object`,
		"PK\x03\x04\x14\x00":                                "Excel",
		"ORC\x11\x00\x00\x0a":                               "is ORC",
		"Obj\x01\x04\x14avro":                               "Avro",
		"BZh91AY&SY\x00":                                    "bzip2",
		"\x7c\x00\x00\x00\x10\x00\x00\x00\x00":              "before version 0.15",
		gzipped(written(files.Parquet, `[{"n":1}]`, n)):     "decompress it first",
		gzipped(written(files.ArrowStream, `[{"n":1}]`, n)): "n:int32 1",
		"ORCID,[n]\n1,2":                                    "ORCID:int64", "[Time],{n}\n1,2": "[Time]:int64",
	} {
		within(t, map[string]string{"f": content})
		if got := read(t, "f", files.Options{}); !strings.Contains(got, want) {
			t.Errorf("%.20q: got %q, want %q", content, got, want)
		}
	}
}

func TestAFileThatIsReplacedAfterItsSampleIsAnError(t *testing.T) {
	within(t, map[string]string{"a.csv": "a,b\n1,2", "b.csv": "b,a\n1,2"})
	table := testkit.Must(files.Open(t.Context(), []string{"a.csv"}, nil, files.Options{}))
	testkit.Check(t, os.Rename("b.csv", "a.csv"))
	if err := table.Inputs[0].Each(func(arrow.Record) error { return nil }); !strings.Contains(fmt.Sprint(err), "another file has taken its place") {
		t.Errorf("got %v", err)
	}
}
