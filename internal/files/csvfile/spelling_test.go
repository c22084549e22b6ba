package csvfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/testkit"
)

func TestCommonSpellingsOfOneTimeReadAlike(t *testing.T) {
	for want, spellings := range map[string][]string{
		"date32 2024-03-25": {
			"2024-3-25", "2024/03/25", "2024.03.25", "25/03/2024", "3/25/2024", "25.3.2024", "25-03-2024",
			"25 Mar 2024", "25-MAR-2024", "25 March 2024", "Mar 25, 2024", "March 25 2024", "Monday, March 25, 2024",
		},
		"timestamp[us] 2024-03-25 15:04:00Z": {"2024-03-25 15:04", "3/25/2024 3:04 PM", "25.03.2024 15:04:00,000", "Mar 25, 2024, 3:04:00pm"},
		"timestamp[us, tz=UTC] 2024-03-25 15:04:00Z": {
			"2024-03-25T16:04:00.000+01:00", "2024-03-25 10:04:00-05", "2024-03-26 00:34:00 +0930", "2024-03-25 15:04:00 UTC", "Mon, 25 Mar 2024 15:04:00 GMT",
		},
		"utf8 ": {"2024-03-25 15:04 CET", "2024-03-25 25:04", "2024-02-30", "15:04", "a T:", "2024-03-25 Z:"},
	} {
		for _, cell := range spellings {
			want := "c:" + want
			if want == "c:utf8 " {
				want += cell
			}
			if got, err := read("c\n\""+cell+"\"\n", 1<<20, csvfile.Options{}); got != want {
				t.Errorf("%s: got %q, %v; want %q", cell, got, err, want)
			}
		}
	}
}

func TestTheOrderOfDayAndMonthIsNeverGuessed(t *testing.T) {
	late := strings.Repeat("13/02/2024\n", 20000) + "02/14/2024"
	for _, c := range []struct {
		cells string
		order cells.DateOrder
		want  string
	}{
		{"01/02/2024", cells.DayFirst, "2024-02-01"},
		{"01/02/2024", cells.MonthFirst, "2024-01-02"},
		{"01/02/99\n3-Feb-24", cells.DayFirst, "1999-02-01 2024-02-03"},
		{"13/02/2024", cells.MonthFirst, `"13/02/2024", which is not mdy`},
		{late, "", `line 20002: "02/14/2024" is not spelled like the earlier dates of column "c"; pass --date-order`},
		{strings.Repeat("2024-02-13\n", 20000) + "01/02/2024", "", "line 20002"},
	} {
		got, err := read("c\n"+c.cells, 100000, csvfile.Options{DateOrder: c.order})
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.30q as %q: got %.200q; want %q", c.cells, c.order, got, c.want)
		}
	}
}

func TestAnIoTDBHeaderGivesTheTypes(t *testing.T) {
	const content = "Time,root.a.i(INT32),root.a.f(FLOAT),root.a.d(DOUBLE),root.a.t(TEXT),root.a.b(BOOLEAN),size (kg)\n" +
		"1970-01-01T08:00:00.001+08:00,1,null,2,12,,3\n"
	const want = "Time:timestamp[us, tz=UTC] root.a.i:int32 root.a.f:float32 root.a.d:float64 root.a.t:utf8 root.a.b:bool size (kg):int64 " +
		"1970-01-01 00:00:00.001Z|1|null|2|12|null|3"
	if got, err := read(content, 1<<20, csvfile.Options{}); got != want {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := readAs(content, 1<<20, map[string]string{"ROOT.a.i": "text"}, csvfile.Options{}); !strings.Contains(got, "root.a.i:utf8") {
		t.Errorf("with --type: got %q, %v", got, err)
	}
}

func TestFilesAgreeOrTheErrorSaysWhereTheyDiffer(t *testing.T) {
	for second, want := range map[string]string{
		" TIME ;siteName;n\n13/02/2024;y;2.5":     "[Time:date32 Site name:utf8 n:float64]",
		"Time,n,Site name\n13/02/2024,2,y":        "[Time:date32 n:int64 Site name:utf8]",
		"Time,Site name\n13/02/2024,y":            "[Time:date32 Site name:utf8]",
		"Time;Site name;n\n13/02/2024;y;2,5":      `1.csv: column "n" has commas`,
		"Time,Site name(INT32),n\n13/02/2024,1,2": `column "Site name" is text in 0.csv, and int32 in 1.csv`,
	} {
		var readers []*csvfile.Reader
		for i, content := range []string{"Time,Site name(TEXT),n\n01/02/2024,x,1", second} {
			readers = append(readers, testkit.Must(csvfile.Sample(source(fmt.Sprint(i, ".csv"), content), 1<<20, csvfile.Options{})))
		}
		var got []string
		if err := csvfile.Agree(readers, nil, csvfile.Options{}); err != nil {
			got = append(got, err.Error())
		} else {
			for _, f := range readers[1].Schema().Fields() {
				got = append(got, fmt.Sprintf("%s:%s", f.Name, f.Type))
			}
		}
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q: got %s; want %s", second, got, want)
		}
	}
}
