package csvfile_test

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/lines"
	"github.com/weir/weir/internal/testkit"
)

// export ends lines as IoTDB's tool does.
func export(lines ...string) string { return strings.Join(lines, "\r\n") + "\r\n" }

// readOrError gives the error's text in place of the rows.
func readOrError(content string, sample int, options csvfile.Options) string {
	return orError(read(content, sample, options))
}

func orError(got string, err error) string {
	if err != nil {
		return err.Error()
	}
	return got
}

func TestTextThatIoTDBExportedKeepsItsValue(t *testing.T) {
	// Commons CSV 1.9 wrote the cells with escapes or inner quotes, under the export tool's settings.
	for written, want := range map[string]string{
		`"a\,b"`:        "a,b",
		`"say "hi""`:    `say "hi"`,
		`"""`:           `"`,
		`"a""b"`:        `a""b`,
		`"a"\,"b"`:      `a","b`,
		`"C:\\new\\"`:   `C:\new\`,
		`"l1\r\nl2"`:    "l1\r\nl2",
		`" x "`:         " x ",
		`""`:            "",
		``:              "null",
		`"12"`:          "12",
		`"NA"`:          "NA",
		`"0x1f"`:        "0x1f",
		`root.a.b\,"c"`: `root.a.b,"c"`,
	} {
		for header, name := range map[string]string{"Time,root.a.t(TEXT)": "root.a.t", "Time,root.a.t": "root.a.t", "time,t": "t"} {
			got := readOrError(export(header, "1970-01-01T08:00:00.001+08:00,"+written, `1970-01-01T08:00:00.002+08:00,"7"`), 1<<20, csvfile.Options{})
			if want := name + ":utf8 1970-01-01 00:00:00.001Z|" + want + " 1970-01-01 00:00:00.002Z|7"; !strings.HasSuffix(got, want) {
				t.Errorf("%s under %s: got %q, want %q", written, header, got, want)
			}
		}
	}
}

func TestEveryTypeThatIoTDBExportsIsRead(t *testing.T) {
	const instant = "timestamp[us, tz=UTC]"
	for _, c := range []struct {
		name, content, want string
		types               map[string]string
	}{
		{
			name: "older tools write a DATE and a TIMESTAMP as numbers",
			content: export("Time,Device,d(DATE),ts(TIMESTAMP),b(BLOB),f(FLOAT),s(STRING)",
				`1,root.a,20240229,1700000000000,0xcafe,1.0E10,"null"`, "2,root.b,,,0x,-Infinity,", "3,root.b,10000101,-1,,NaN,"),
			want: "Time:int64 Device:utf8 d:date32 ts:int64 b:binary f:float32 s:utf8 " +
				"1|root.a|2024-02-29|1700000000000|yv4=|1e+10|null 2|root.b|null|null||-Inf|null 3|root.b|1000-01-01|-1|null|NaN|null",
		},
		{
			name:    "newer ones spell them out, and may give no types",
			content: export("time,id,d,ts,b,ok", `2024-03-25T15:04:00.000Z,"1",2024-02-29,2024-03-25T16:04:00.000000001+01:00,0xcafe,true`),
			want: "time:" + instant + " id:utf8 d:date32 ts:timestamp[ns, tz=UTC] b:binary ok:bool " +
				"2024-03-25 15:04:00Z|1|2024-02-29|2024-03-25 15:04:00.000000001Z|yv4=|true",
		},
		{
			name:    "west of Greenwich the fraction follows the offset",
			content: export("Time,root.a.ts(TIMESTAMP)", "2024-03-25T10:04:00-05:00.250,2024-03-25T11:34:00-03:30.000007"),
			want:    "Time:" + instant + " root.a.ts:" + instant + " 2024-03-25 15:04:00.25Z|2024-03-25 15:04:00.000007Z",
		},
		{
			name:    "a name may have a comma",
			content: export(`Time,max_by(root.a.x\, root.a.y)(INT32)`, "1,2"),
			want:    "Time:int64 max_by(root.a.x, root.a.y):int32 1|2",
		},
		{
			name:    "a DATE with no type is a number until the user says otherwise",
			content: export("Time,Device,d,e,b", "1,root.a,20240229,20240229,0x00"),
			types:   map[string]string{"e": "date"},
			want:    "Time:int64 Device:utf8 d:int64 e:date32 b:binary 1|root.a|20240229|2024-02-29|AA==",
		},
	} {
		if got := orError(readAs(c.content, 1<<20, c.types, csvfile.Options{})); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
	}
}

func TestOtherFilesAreNotTakenForExportsOfIoTDB(t *testing.T) {
	for content, want := range map[string]string{
		// Saved again by a spreadsheet, or written by Weir.
		export("Time,root.a.t(TEXT)", `1,"a,b"`, `2,"C:\new, ""x"""`): `1|a,b 2|C:\new, "x"`,
		export("Time,root.a.t", `1,"a""b"`, "2,plain"):                `1|a"b 2|plain`,
		export("Time,root.a.t", `1,C:\new`):                           `1|C:\new`,
		export("Time,root.a.t", `1,"a`, `""b""`, `c"`):                "1|a\r\n\"b\"\r\nc",
		export(`"Time","root.a.n"`, `1,"2"`):                          "root.a.n:int64 1|2",
		export("Time,root.a.n", `"1","2"`):                            "root.a.n:int64 1|2",
		"Time,root.a.t\n1,\"{\"\"a\"\":1}\"\n2,\" \\n\"\n":            `1|{"a":1} 2| \n`,
		export("Time,root.a.t,root.a.n", `1,"[""a"",""b""]",`):        `1|["a","b"]|null`,
		export("Time,root.a.t", `1,"say ""hi""`, `twice"`):            "1|say \"hi\"\r\ntwice",
		export("Time, Device, n(INT32)", "1, root.a, 2"):              "1|root.a|2",
		export("Time;root.a.t", `1;a\,b`):                             `1|a\,b f.csv, line 2: \, was read as it stands, because the file is not as IoTDB exports it`,
		// Nothing to do with IoTDB.
		export("time,n,path,id", `1,"2","C:\new",0x1f`): `n:int64 path:utf8 id:utf8 1|2|C:\new|0x1f`,
		export("Time,Device,n", `1,"pump","2"`):         "n:int64 1|pump|2",
		export("id,t", `1,"a\,b"`):                      `1|a\,b`,
	} {
		if got := readOrError(content, 1<<20, csvfile.Options{}); !strings.HasSuffix(got, want) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestDoubtOrDamageInAnExportNamesTheLineAndTheFlag(t *testing.T) {
	both := export("Time,root.a.t", `1,"a""b"`)
	late := func(header, last string) string { return export(header, strings.Repeat("1,5\r\n", 50)+last) }
	for _, c := range []struct {
		content string
		quoting csvfile.Quoting
		want    string
	}{
		{both, "", `line 2: the header is IoTDB's, and "a""b" may be quoted in two ways; pass --quoting iotdb`},
		{"time,t\n1,\"a\\,b\"\n", "", "1|a,b f.csv: quotes and backslashes were read as IoTDB exports them"},
		{both, csvfile.IoTDB, `1|a""b`},
		{both, csvfile.Standard, `1|a"b`},
		{export("name", `""`, `"a\nb"`), csvfile.IoTDB, "name:utf8  a\nb"},
		{"Time;a\n1;2\n", csvfile.IoTDB, "leave out --quoting iotdb"},
		{export("Time,root.a.t", `1,"a\,b"`) + `2,"cut`, "", "line 3: a cell begins with a quote and does not end with one; if the file is not as IoTDB exported it, pass --quoting standard"},
		{export("Time,root.a.t", `1,"a\,b"`, "", `2,"\t"`), "", "line 4: a backslash"},
		{export("Time,root.a.t", `1,"a\,b"`, `2,"a\"`), "", "line 3: a backslash"},
		{export("Time,root.a.t", `1,"a\,b"`, `2,a\n`), "", "line 3: a cell has a quote or a backslash"},
		{export("Time,root.a.t", `"a"`), "", "line 2: 1 cells"},
		{export("Time,root.a.b(BLOB)", "1,0xabc"), "", `line 2: "0xabc" does not fit column "root.a.b", which is bytes; pass --type root.a.b=text`},
		{export("Time,root.a.d(DATE)", "1,20230229"), "", `line 2: "20230229" does not fit column "root.a.d", which is date`},
		{late("Time,root.a.n", `2,"6"`), "", `line 52: "6" does not fit column "root.a.n", which is int64; pass --type root.a.n=text`},
		{late("time,n", `2,"a"b"`), "", "pass --quoting iotdb if IoTDB exported the file"},
	} {
		if got := readOrError(c.content, 100, csvfile.Options{Quoting: c.quoting}); !strings.Contains(got, c.want) {
			t.Errorf("%.60q as %q: got %q, want %q", c.content, c.quoting, got, c.want)
		}
	}
}

func TestRandomTextSurvivesAnExportOfIoTDB(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`"`, `"`, ",", `\`, "\n", "\r", "n", " ", "é", ";"}
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, "\n", `\n`, "\r", `\r`)
	for range 100 {
		var text string
		for range rng.IntN(7) {
			text += pieces[rng.IntN(len(pieces))]
		}
		content := export("Time,root.a.u,root.a.t", `1,"x","`+escape.Replace(text)+`"`)
		if got := readOrError(content, 1<<20, csvfile.Options{}); !strings.HasSuffix(got, ":utf8 1|x|"+text) {
			t.Fatalf("%q: got %q", content, got)
		}
	}
}

func TestStandardFilesWithIoTDBsHeaderKeepTheirText(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	pieces := []string{`"`, `"`, ",", `\n`, `\\n`, "\n", " ", "é"}
	for range 300 {
		var texts [2]string
		for range rng.IntN(9) {
			texts[rng.IntN(2)] += pieces[rng.IntN(len(pieces))]
		}
		var content strings.Builder
		testkit.Check(t, csv.NewWriter(&content).WriteAll([][]string{{"Time", "root.a.t(TEXT)", "root.a.u(TEXT)"}, {"1", texts[0], texts[1]}}))
		want := ":utf8 1|" + cmp.Or(texts[0], "null") + "|" + cmp.Or(texts[1], "null")
		if got := readOrError(content.String(), 1<<20, csvfile.Options{}); !strings.HasSuffix(got, want) {
			t.Fatalf("%q: got %q", content.String(), got)
		}
	}
}

func TestTellingTheQuotingOfASlowPipeTakesNoLongerThanItsSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, in := io.Pipe()
		go func() {
			testkit.Must(io.WriteString(in, "Time,root.a.t\r\n1,\"a\"\r\n2,\"b\\"))
			time.Sleep(time.Minute)
			testkit.Must(io.WriteString(in, ",c\"\r\n"))
			testkit.Must(0, in.Close())
		}()
		start, options := time.Now(), csvfile.Options{}
		r := testkit.Must(csvfile.Sample(lines.Pipe("pipe", out, true), 1<<20, options))
		testkit.Check(t, csvfile.Agree([]*csvfile.Reader{r}, nil, options))
		var got []string
		testkit.Check(t, r.Each(2, func(rec arrow.Record) error {
			got = append(got, fmt.Sprint(testkit.Rows(rec), time.Since(start)))
			return nil
		}))
		if want := []string{"[1|a] 1.05s", "[2|b,c] 1m0s"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
