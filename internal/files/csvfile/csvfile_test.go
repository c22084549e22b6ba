package csvfile_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/lines"
	"github.com/weir/weir/internal/testkit"
)

func blankRows(notice string) bool { return strings.Contains(notice, "no value") }

// read spells out a file's columns and rows.
func read(content string, sample int, options csvfile.Options) (string, error) {
	return readAs(content, sample, nil, options)
}

func source(name, content string) *lines.Source {
	return lines.File(name, func() (io.Reader, error) { return strings.NewReader(content), nil })
}

func readAs(content string, sample int, types map[string]string, options csvfile.Options) (string, error) {
	kinds := map[string]cells.Kind{}
	for column, name := range types {
		kinds[column], _ = cells.Named(name)
	}
	r, err := csvfile.Sample(source("f.csv", content), sample, options)
	if err == nil {
		err = csvfile.Agree([]*csvfile.Reader{r}, kinds, options)
	}
	if err != nil {
		return "", err
	}
	var parts []string
	for _, f := range r.Schema().Fields() {
		parts = append(parts, fmt.Sprintf("%s:%s", f.Name, f.Type))
	}
	err = r.Each(2, func(rec arrow.Record) error {
		parts = append(parts, testkit.Rows(rec)...)
		return nil
	})
	return strings.Join(append(parts, slices.DeleteFunc(r.Notices(), blankRows)...), " "), err
}

func TestTypesComeFromEveryRowOfTheSample(t *testing.T) {
	for cells, want := range map[string]string{
		"1 2 NA":               "int64 1 2 null",
		"1 2 2.5 1e3":          "float64 1 2 2.5 1000",
		"TRUE false NA":        "bool true false null",
		"kg 1 2 3 4 5":         `utf8 kg 1 2 3 4 5 f.csv: column "c" is text and not int64, because of "kg" on line 2`,
		"ZA NA":                "utf8 ZA NA",
		"1 007":                "utf8 1 007",
		"+4420 +331":           "utf8 +4420 +331",
		"9007199254740993 -1":  "int64 9007199254740993 -1",
		"9007199254740993 0.5": "utf8 9007199254740993 0.5",
		"99999999999999999999": "utf8 99999999999999999999",
		"0.10000000000000001 1.500000000000000000e+00 5e-324": "float64 0.1 1.5 5e-324",
		"1e-400":                                `utf8 1e-400 f.csv: column "c" is text and not float64, because of "1e-400" on line 2, which has more digits than that holds; pass --type c=float64 to round it`,
		"1.5 12345678901234567.89":              `utf8 1.5 12345678901234567.89 f.csv: column "c" is text and not float64, because of "12345678901234567.89" on line 3, which has more digits than that holds; pass --type c=float64 to round it`,
		"2024-01-02T03:04:05.1234567891":        "utf8 2024-01-02T03:04:05.1234567891",
		"0x10 1_000":                            "utf8 0x10 1_000",
		"1949-01-31 2020/2/3":                   "date32 1949-01-31 2020-02-03",
		"01/02/2024 13/02/2024":                 "date32 2024-02-01 2024-02-13",
		"01/02/2024 2/13/2024":                  "date32 2024-01-02 2024-02-13",
		"1.2.10 1.3.11":                         "utf8 1.2.10 1.3.11",
		"31/31/2024":                            "utf8 31/31/2024",
		"$5 $1200.50":                           `utf8 $5 $1200.50 f.csv: column "c" is text and not float64, because of "$5" on line 2`,
		"2024-01-02 2024-01-02T03:04:05.5":      "timestamp[us] 2024-01-02 00:00:00Z 2024-01-02 03:04:05.5Z",
		"2024-01-02T03:04:05.000000001+01:00":   "timestamp[ns, tz=UTC] 2024-01-02 02:04:05.000000001Z",
		"2024-01-02T03:04:05Z 2024-01-02T03:04": "utf8 2024-01-02T03:04:05Z 2024-01-02T03:04",
	} {
		if got, err := read("c\n"+strings.ReplaceAll(cells, " ", "\n"), 1<<20, csvfile.Options{}); got != "c:"+want {
			t.Errorf("%s: got %q, %v; want %q", cells, got, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	const clean, want = "name,n\né,1.5\nb,\n", "name:utf8 n:float64 é|1.5 b|null"
	for content, options := range map[string]csvfile.Options{
		clean:            {},
		"\uFEFF" + clean: {},
		testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)): {},
		"name,n\r\né,1.5\r\nb,":             {},
		"name,n\ré,1.5\rb,\r":               {},
		"name;n\né;1.5\nb;\n":               {},
		"name\tn\né\t1.5\nb\t\n":            {},
		"sep=:\nname:n\né:1.5\nb:\n":        {},
		"\n,\nname,n\né,1.5\n\n,\nb,\n,\n":  {},
		"name , n\né, 1.5 \nb, \n":          {},
		"name,n,,\né,1.5,,\nb,,\n":          {},
		"\"name\",\"n\"\n\"é\",\"1.5\"\nb,": {},
		"name;n\né;1,5\nb;\n":               {DecimalComma: true},
		"A \"title\n" + clean:               {SkipRows: 1},
	} {
		if got, err := read(content, 1<<20, options); got != want {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestWhatCannotBeReadNamesItsCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                            "no header",
		"Title\na,b\n1,2\n":           "line 2: 2 cells, where the header on line 1 names 1; if that is not the header, pass over it with --skip-rows",
		"Title\na;b\n1;2\n":           "--skip-rows",
		"Title,,\na,b,c\n1,2,3\n":     "--skip-rows",
		"a,b\n1,2\n3\n":               "line 3: 1 cells",
		"a,b\n1,\"2\n3,4\n":           "line 2",
		"a\nM\xfcller\n":              "line 2: this is not UTF-8",
		"a;b\nx;1,5\n":                "--decimal-comma",
		"a,b\nx,\"1,5\"\n":            "--decimal-comma",
		"a;b\nx;1.200\ny;7\n":         `"1.200", where the point may mark thousands; pass --type b=float64`,
		"a\n01/02/2024\n":             `f.csv: column "a" has dates such as "01/02/2024", where the day or the month may be first; pass --date-order dmy or mdy, or else --type a=text`,
		"a\n13/02/24\n":               "two digits; pass --date-order",
		"a\n13/2/2024\n2/13/2024":     `the day first in "13/2/2024" and the month first in "2/13/2024"`,
		"Time,s(INT32)\n1,3000000000": `line 2: "3000000000" does not fit column "s", which is int32; pass --type s=int64`,
		"Item;Weight, kg\nbolt;1,5":   `either "," or ";" may separate its cells; choose with --delimiter`,
		"a;b, c, d\nx;1, 2, 3":        "--delimiter",
	} {
		if got, err := read(content, 1<<20, csvfile.Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %q, %v; want %q", content, got, err, want)
		}
	}
}

func TestAValueAfterTheSampleNamesTheFlagThatFits(t *testing.T) {
	for cell, fix := range map[string]string{"2.5": "float64", "007": "text", "many": "text"} {
		content := "my n\n" + strings.Repeat("1\n", 100000) + cell
		_, err := read(content, 100000, csvfile.Options{})
		if want := fmt.Sprintf(`f.csv, line 100002: %q does not fit column "my n", which is int64; pass --type "my n=%s"`, cell, fix); fmt.Sprint(err) != want {
			t.Errorf("got %v\nwant %s", err, want)
		}
		if got, err := readAs(content, 100000, map[string]string{"my n": fix}, csvfile.Options{}); !strings.HasSuffix(got, " 1 "+cell) {
			t.Errorf("with %s it ends in %q, %v", fix, got[max(0, len(got)-20):], err)
		}
	}
}

func TestRowsFromASlowPipeGoOnAsTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, in := io.Pipe()
		go func() {
			// The pauses fall inside rows, and inside quotes.
			for _, text := range []string{"n,s\n", "1,a\n2,\"b", "c\"\n3", "4,d\n"} {
				testkit.Must(io.WriteString(in, text))
				time.Sleep(time.Minute)
			}
			in.CloseWithError(io.ErrNoProgress)
		}()
		start, options := time.Now(), csvfile.Options{}
		r := testkit.Must(csvfile.Sample(lines.Pipe("pipe", out, true), 1<<20, options))
		testkit.Check(t, csvfile.Agree([]*csvfile.Reader{r}, nil, options))
		var got []string
		err := r.Each(2, func(rec arrow.Record) error {
			got = append(got, fmt.Sprint(testkit.Rows(rec), time.Since(start)))
			return nil
		})
		if want := []string{"[1|a] 1m1.05s", "[2|bc] 2m0.05s", "[34|d] 3m0.05s"}; !slices.Equal(got, want) || !errors.Is(err, io.ErrNoProgress) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestANumberAfterTheSampleIsNotRoundedUnlessAskedFor(t *testing.T) {
	content := "n\n" + strings.Repeat("1.5\n", 100) + "12345678901234567.89"
	if _, err := read(content, 100, csvfile.Options{}); !strings.Contains(fmt.Sprint(err), "--type n=text to keep all its digits, or --type n=float64 to round it") {
		t.Errorf("got %v", err)
	}
	if got, err := readAs(content, 100, map[string]string{"n": "float64"}, csvfile.Options{}); !strings.HasSuffix(got, " 1.2345678901234568e+16") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEmptyLinesAreCountedWhereTheyMayBeNulls(t *testing.T) {
	for content, want := range map[string]string{"n\n1\n\n3\n": "1", "n\r\n\r\n1\r\n\"\"\r\n\r\n": "3", "n\n\"a\n\nb\"\n": "", "n,m\n1,2\n\n3,4\n": ""} {
		r := testkit.Must(csvfile.Sample(source("f.csv", content), 1<<20, csvfile.Options{}))
		testkit.Check(t, csvfile.Agree([]*csvfile.Reader{r}, nil, csvfile.Options{}))
		testkit.Check(t, r.Each(1, func(arrow.Record) error { return nil }))
		if got := strings.TrimPrefix(strings.Join(r.Notices(), ""), "f.csv: rows with no value in any cell were left out: "); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestLineEndsInsideQuotesAreKept(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		content := "a,b" + end + end + "\"x\r\ny\nz\",\"\r\r\n\"" + end
		if got, err := read(content, 1<<20, csvfile.Options{}); got != "a:utf8 b:utf8 x\r\ny\nz|\r\r\n" {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestRowsKeepTheirOrderAndLinesOverManyChunks(t *testing.T) {
	var content, want strings.Builder
	content.WriteString("Title\nn,s\n")
	want.WriteString("n:int64 s:utf8")
	const rows = 5000
	long := strings.Repeat("long ", 60)
	for i := range rows {
		fmt.Fprintf(&content, "%d,\"line\n\"\"%s\"\"\n,\"\n", i, long)
		fmt.Fprintf(&want, " %d|line\n\"%s\"\n,", i, long)
	}
	if got, err := read(content.String(), 1000, csvfile.Options{SkipRows: 1}); got != want.String() {
		t.Errorf("got %d other bytes, and %v", len(got), err)
	}
	for last, why := range map[string]string{"x,y\n": "does not fit", "1,5\" pipe\n2,b\n": "bare"} {
		if _, err := read(content.String()+last, 1000, csvfile.Options{SkipRows: 1}); !strings.Contains(fmt.Sprint(err), fmt.Sprint("line ", 3*rows+3)) || !strings.Contains(err.Error(), why) {
			t.Errorf("%q: got %v", last, err)
		}
	}
}
