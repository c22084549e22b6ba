//go:build unix && !race

package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// passes runs a script to its end, however long a busy machine takes.
func (sh *shell) passes(script string, args ...string) {
	sh.Helper()
	out, err := sh.script(script, args...).CombinedOutput()
	if err != nil {
		sh.Fatalf("%v: %s", err, out)
	} else if len(out) > 0 {
		sh.Logf("%s", out)
	}
}

func TestEveryPublicFileKeepsItsValuesOrIsRefusedByName(t *testing.T) {
	t.Parallel()
	clientShell(t).passes("files_public.py", slices.Concat(
		testkit.SharedFiles(t, "arrow/generated_*"),
		testkit.SharedFiles(t, "parquet/*.parquet"),
		testkit.SharedFiles(t, "timeseries/*.csv"),
	)...)
}

func TestFilesOfPolarsAndPandasKeepValuesAndOrderInEveryFormat(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	if exec.Command(python, "-c", "import pandas").Run() != nil {
		testkit.Absent(t, "needs a Python with pandas; name it in WEIR_PYTHON")
	}
	sh.passes("files_frames.py")
}

func TestEveryFormatGoesInAndOutOfAStoredExchange(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	sh.ok("send", "first", sensors)
	want := sh.received("first")
	for _, name := range words("x.arrow x.arrows x.parquet x.csv") {
		sh.ok("recv", "first", "--out", name)
		if sh.ok("send", name, name); !slices.Equal(sh.received(name), want) {
			t.Errorf("the rows changed on their way through %s", name)
		}
	}
	if got := sh.ok(words("recv x.parquet --format csv")...); got != string(testkit.Must(os.ReadFile(sh.path("x.csv")))) {
		t.Errorf("got %s", got)
	}
}

func TestAFormulaInCSVOutputStaysTextUnlessAskedFor(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	const content = "=h,n\n=1+1,-1\n"
	sh.write("a.csv", content)
	for flag, want := range map[string]string{"": "'=h,n\n'=1+1,-1\n", "--raw-csv": content} {
		_, stderr, code := sh.run(words("shuffle a.csv --partitions 1 --format csv --out out --force " + flag)...)
		got := string(testkit.Must(os.ReadFile(sh.path("out/part-00000.csv"))))
		if code != 0 || got != want || strings.Contains(stderr, "--raw-csv") != (flag == "") {
			t.Errorf("with %q: exit %d, %q and %q", flag, code, got, stderr)
		}
	}
}

func TestAFileThatIsCutOffOrCannotBePipedIsAnError(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, format := range words("arrow arrows parquet") {
		sh.ok("shuffle", sensors, "--out", format, "--partitions", "1", "--format", format)
		whole := testkit.Must(os.ReadFile(sh.path(format + "/part-00000." + format)))
		for _, size := range []int{6, len(whole) / 2, len(whole) - 8, len(whole) - 1} {
			sh.write("cut", string(whole[:size]))
			sh.fails(1, words("shuffle cut --out out"), "cut off")
		}
		cmd := sh.command(words("shuffle - --out piped --force")...)
		cmd.Stdin = bytes.NewReader(whole)
		if format == "arrows" {
			sh.spawn(cmd).exits(0, "96 rows")
		} else {
			sh.spawn(cmd).exits(1, "from a pipe", "name the file")
		}
	}
	if got := sh.list("out"); got != nil {
		t.Errorf("the failures left %v", got)
	}
}

func TestTheFlagThatAMessageNamesReadsTheFile(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("a.csv", "\uFEFFReport\r\n PARENT ;Day;Price\r\n007;01.02.2024;1,5\r\n")
	args := words("shuffle a.csv --out out --partitions 1")
	for _, flag := range []string{"--skip-rows 1", "--date-order dmy", "--decimal-comma"} {
		sh.fails(1, args, "a.csv", words(flag)[0])
		args = append(args, words(flag)...)
	}
	sh.write("b.csv", "Report\nparent;day;price\n008;02.02.2024;2\n")
	sh.ok(append(args, "b.csv")...)
	if got := slices.Sorted(slices.Values(sh.partitions("out")[0])); !slices.Equal(got, words("007|2024-02-01|1.5 008|2024-02-02|2")) {
		t.Errorf("got %v", got)
	}
}

func TestManyFilesNeedFewDescriptors(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	var want []string
	for i := range scale(300, 5000) {
		sh.write(fmt.Sprintf("in/day=%d/%d.csv", i%3, i), fmt.Sprintf("n\n%d\n", i))
		want = append(want, fmt.Sprintf("%d|%d", i, i%3))
	}
	for _, flags := range []string{"", "--sorted-by n"} {
		out, err := sh.other("sh", "-c", "ulimit -n 64 && weir shuffle in --partitions 1 --out out --force "+flags).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		got := sh.partitions("out")[0]
		if flags != "" && !slices.Equal(got, want) || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("with %q: got %d other rows", flags, len(got))
		}
	}
}

func TestProducersThatDifferAsWritersDoShareAStoredExchange(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	sh.write("narrow.csv", "n,s\n1,a\n")
	sh.write("wide.jsonl", `{"s": "b", "n": 2}`)
	sh.write("empty.csv", "s,n\nc,\n")
	sh.write("less.csv", "n\n4\n")
	sh.write("large.csv", "n,s\n3000000000,e\n")
	send := func(producer, args string) []string {
		return words("send x --producers 4 --producer " + producer + " " + args)
	}
	sh.ok(send("0", "narrow.csv --type n=int32")...)
	sh.fails(1, send("1", "large.csv"), "nothing was stored", `column "n" has the int64 value 3000000000, which int32 cannot hold`, "--force")
	if _, stderr, code := sh.run(send("1", "wide.jsonl")...); code != 0 || !strings.Contains(stderr, `column "n" was converted from int64 to int32`) {
		t.Errorf("exit %d: %s", code, stderr)
	}
	sh.ok(send("2", "empty.csv")...)
	sh.fails(1, send("3", "less.csv"), `column "s" is missing`, "--union-by-name")
	sh.ok(send("3", "less.csv --union-by-name")...)
	if got := slices.Sorted(slices.Values(sh.received("x"))); !slices.Equal(got, words("1|a 2|b 4|null null|c")) {
		t.Errorf("got %v", got)
	}

	sh.ok(words("send feed narrow.csv --continuous --type n=int32")...)
	sh.ok(words("send feed wide.jsonl --continuous")...)
	if got := sh.received("feed"); !slices.Equal(got, words("1|a 2|b")) {
		t.Errorf("the continuous exchange has %v", got)
	}
}

func TestFlightProducersOfSeveralWritersShareAStoredExchange(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	sh.passes("files_producers.py", sh.serveData().Flight)
}
