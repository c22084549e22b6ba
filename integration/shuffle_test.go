//go:build !race

package integration

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// wantReport checks a --json report against the files, and that both channel types carried rows.
func wantReport(t *testing.T, stdout string, partitions [][]string, rows int) {
	t.Helper()
	var report struct {
		Rows     int
		Channels []struct {
			Type                      string
			Producer, Partition, Rows int
		}
	}
	testkit.Check(t, json.Unmarshal([]byte(stdout), &report))
	byType, byPartition := map[string]int{}, make([]int, len(partitions))
	for _, c := range report.Channels {
		byType[c.Type] += c.Rows
		byPartition[c.Partition] += c.Rows
	}
	if report.Rows != rows || byType["local"] == 0 || byType["nats"] == 0 {
		t.Errorf("want %d rows over both channel types; got %s", rows, stdout)
	}
	for i, rows := range partitions {
		if len(rows) != byPartition[i] {
			t.Errorf("partition %d has %d rows, and the report says %d", i, len(rows), byPartition[i])
		}
	}
}

// wantCSV checks that partitions hold a CSV file's rows, each key in one of them
// and in the file's order.
func wantCSV(t *testing.T, partitions [][]string, path string, key int) {
	t.Helper()
	want, got, home := map[string][]string{}, map[string][]string{}, map[string]int{}
	for _, row := range testkit.Must(csv.NewReader(strings.NewReader(string(testkit.Must(os.ReadFile(path))))).ReadAll())[1:] {
		for i, cell := range row {
			if number, err := strconv.ParseFloat(cell, 64); err == nil {
				row[i] = fmt.Sprint(number)
			} else if cell == "" || cell == "NA" {
				row[i] = "null"
			} else if strings.HasSuffix(cell, "Z") {
				row[i] = strings.Replace(cell, "T", " ", 1)
			}
		}
		want[row[key]] = append(want[row[key]], strings.Join(row, "|"))
	}
	for p, rows := range partitions {
		for _, row := range rows {
			k := strings.Split(row, "|")[key]
			if other, ok := home[k]; ok && other != p {
				t.Fatalf("%s is in partitions %d and %d", k, other, p)
			}
			home[k], got[k] = p, append(got[k], row)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the rows differ from those of %s", path)
	}
}

func TestTheReadmeCommand(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("examples/sensors.csv", string(testkit.Must(os.ReadFile(sensors))))
	readme := testkit.Must(os.ReadFile(filepath.Join(testkit.Root(), "README.md")))
	args := words(string(regexp.MustCompile(`go run ./cmd/weir (shuffle .*)`).FindSubmatch(readme)[1]))
	if table := sh.ok(args...); !regexp.MustCompile(`(?s)TYPE +ROWS +BYTES +BLOCKED.*local.*nats`).MatchString(table) {
		t.Errorf("it printed %s", table)
	}
	if got := sh.list("out"); !slices.Equal(got, words("part-00000.arrow part-00001.arrow part-00002.arrow part-00003.arrow")) {
		t.Errorf("it wrote %v", got)
	}
	wantCSV(t, sh.partitions("out"), sensors, 1)
	wantReport(t, sh.ok(append(args, "--force", "--json")...), sh.partitions("out"), 96)
}

func TestShufflingRealWeatherOverAnyServer(t *testing.T) {
	t.Parallel()
	weather := testkit.SharedFiles(t, "timeseries/nycflights13_weather.csv")[0]
	sh := newShell(t)
	report := sh.ok("shuffle", weather, "--by", "origin", "--out", "embedded", "--json")
	wantReport(t, report, sh.partitions("embedded"), 26115)
	wantCSV(t, sh.partitions("embedded"), weather, 0)

	sh.ok("shuffle", weather, "--by", "Origin", "--out", "other", "--format", "arrows", "--memory", "64KiB", "--url", startServer(t, "127.0.0.1:0").URL())
	if !reflect.DeepEqual(sh.partitions("other"), sh.partitions("embedded")) {
		t.Error("another server, format and budget gave other partitions")
	}
}

func TestEveryChannelTypeGivesTheSamePartitions(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	var rows strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&rows, "%d,device %d\n", i, i*i%997)
	}
	sh.write("in.csv", "n,device\n"+rows.String())
	sh.ok(words("shuffle in.csv --by device --out none")...)
	wantCSV(t, sh.partitions("none"), sh.path("in.csv"), 1)
	for _, scheme := range []string{"nats", "tcp", "redis"} {
		t.Run(scheme, func(t *testing.T) {
			url := "tcp://"
			switch scheme {
			case "nats":
				url = startServer(t, "127.0.0.1:0").URL()
			case "redis":
				url = testkit.Redis(t)
			}
			report := sh.ok(append(words("shuffle in.csv --by device --memory 256KiB --json --out "+scheme), "--url", url)...)
			if !strings.Contains(report, `"type": "`+scheme+`"`) || !reflect.DeepEqual(sh.partitions(scheme), sh.partitions("none")) {
				t.Errorf("it gave other partitions, or used another type: %s", report)
			}
		})
	}
}

func TestShufflingArrowsIntegrationFiles(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for i, path := range testkit.SharedFiles(t, "arrow/generated_*") {
		if strings.Contains(path, "decimal32") || strings.Contains(path, "decimal64") {
			continue // Arrow Go v15 cannot read them. pyarrow checks them, in files_public.py.
		}
		out := filepath.Base(path)
		sh.ok("shuffle", path, "--out", out, "--partitions", "3", "--format", []string{"arrow", "arrows"}[i%2])
		want := readArrow(t, testkit.Must(os.ReadFile(path)))
		got := slices.Concat(sh.partitions(out)...)
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: %d rows went in, and %d others came out", out, len(want), len(got))
		}
	}
}

func TestSeveralFilesAndTheOtherRoutes(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("a.csv", "k,v\nx,1\ny,2\n")
	sh.write("b.csv", "k,v\nx,2.5\ny,NA\n")
	all := words("x|1 x|2.5 y|2 y|null")

	report := sh.ok(words("shuffle a.csv b.csv --route broadcast --partitions 2 --out all --json")...)
	wantReport(t, report, sh.partitions("all"), 4)
	for _, rows := range sh.partitions("all") {
		if slices.Sort(rows); !slices.Equal(rows, all) {
			t.Errorf("a broadcast partition has %v", rows)
		}
	}
	report = sh.ok(words("shuffle all/part-00000.arrow --out dealt --json")...)
	if wantReport(t, report, sh.partitions("dealt"), 4); slices.ContainsFunc(sh.partitions("dealt"), func(rows []string) bool { return len(rows) != 1 }) {
		t.Errorf("round-robin dealt %v", sh.partitions("dealt"))
	}
}

func TestMistakesGetOneLineAndLeaveNothing(t *testing.T) {
	t.Parallel()
	sh, port := newShell(t), closedPort(t)
	sh.write("a.csv", "k,v\nx,1\n")
	sh.write("site=x/a.csv", "k,v\nx,1\n")
	sh.write("other.csv", "k,w\nx,1\n")
	sh.write("escape.csv", "\x1b[2Jk\n1\n")
	sh.write("late.csv", "k,v\n"+strings.Repeat("some long key to fill the sample,1\n", 600000)+"x,1.5\n")
	sh.ok(words("shuffle a.csv --out whole --partitions 1 --format arrows")...)
	sh.write("cut.arrows", strings.TrimSuffix(string(testkit.Must(os.ReadFile(sh.path("whole/part-00000.arrows")))), "\xff\xff\xff\xff\x00\x00\x00\x00"))
	for _, c := range []struct {
		args  string
		code  int
		texts []string
	}{
		{"nope.csv", 1, []string{"nope.csv", "check the path"}},
		{"*.parquet", 1, []string{"*.parquet", "no file to read"}},
		{"a.csv --by key", 1, []string{`"key"`, `["k" "v"]`}},
		{"site=x/a.csv --by site", 1, []string{`--path-columns would add ["site"]`}},
		{"escape.csv --by k", 1, []string{`\x1b[2Jk`}},
		{"a.csv other.csv", 1, []string{"other.csv", `"w"`}},
		{"late.csv", 1, []string{"late.csv, line 600002", "--type v=float64"}},
		{"cut.arrows", 1, []string{"cut.arrows", "cut off"}},
		{"a.csv --url nats://me:secret@" + port, 1, []string{port, "start one"}},
		{"a.csv --url kafka://" + port, 1, []string{`"kafka"`, "nats://, redis://, tcp://", pluginDir(t) + " has no weir-channel-kafka"}},
		{"a.csv --partition 3", 2, []string{"--partition", "--help"}},
		{"a.csv --partitions 0", 2, []string{"from 1"}},
		{"a.csv --format xls", 2, []string{"arrows"}},
		{"a.csv --memory lots", 2, []string{"64MiB"}},
		{"a.csv --route hash", 2, []string{"--by"}},
		{"a.csv --route broadcast --by k", 2, []string{"--by"}},
		{"", 2, []string{"input file"}},
	} {
		if stderr := sh.fails(c.code, words("shuffle --out new/out "+c.args), c.texts...); strings.Contains(stderr, "secret") {
			t.Errorf("a password was shown: %s", stderr)
		}
		if slices.Contains(sh.list("."), "new") {
			t.Fatalf("%s left %v", c.args, sh.list("new/out"))
		}
	}
	sh.fails(2, words("shuffle a.csv"), "--out")
	sh.fails(2, words("shufle"), "shufle")
	sh.fails(1, words("shuffle a.csv --out a.csv"), "a.csv", "--out")
	sh.ok(words("shuffle late.csv --type v=float64 --out new/out")...)
}

func TestForceReplacesAWholeRunAndNothingElse(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("bad.arrows", "\xff\xff\xff\xff")
	sh.ok("shuffle", sensors, "--out", "out", "--partitions", "6", "--format", "arrows")
	before := sh.partitions("out")
	sh.fails(1, []string{"shuffle", sensors, "--out", "out"}, "part-00000.arrows", "--force")
	sh.fails(1, words("shuffle bad.arrows --out out --force"))
	if !reflect.DeepEqual(sh.partitions("out"), before) {
		t.Error("a failed run changed the earlier one")
	}

	sh.write("out/notes.txt", "mine")
	sh.write("out/.weir-partial-1/part-00000.arrow", "of a run that was killed")
	sh.ok("shuffle", sensors, "--out", "out", "--partitions", "2", "--force")
	if got := sh.list("out"); !slices.Equal(got, words("notes.txt part-00000.arrow part-00001.arrow")) {
		t.Errorf("the folder has %v", got)
	}
}

func TestInterruptingLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("one process cannot send Ctrl-C to another")
	}
	// While it samples, and well after: a write returns only once it has been read.
	for _, size := range []int{miB, 40 * miB} {
		sh := newShell(t)
		cmd := sh.command(words("shuffle - --by k --out out")...)
		stdin := testkit.Must(cmd.StdinPipe())
		testkit.Check(t, cmd.Start())
		const row = "a row of thirty-two bytes, each\n"
		testkit.Must(io.WriteString(stdin, "k,v\n"+strings.Repeat(row, size/len(row))))
		if started := len(sh.list("out")) > 0; started != (size > miB) {
			t.Errorf("after %d bytes, out has %v", size, sh.list("out"))
		}
		testkit.Check(t, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || len(sh.list(".")) > 0 {
			t.Errorf("it ended with %v, and left %v", err, sh.list("."))
		}
	}
}
