//go:build unix && !race

package integration

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// snippets returns the code under each heading of docs/consumers.md, aimed at a server.
func snippets(server *served) map[string]string {
	page := string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(), "docs", "consumers.md"))))
	page = strings.NewReplacer("grpc://127.0.0.1:8815", server.Flight, "http://127.0.0.1:8816", server.HTTP).Replace(page)
	code := map[string]string{"send": regexp.MustCompile(`\n    (weir send .*)`).FindStringSubmatch(page)[1]}
	for section := range strings.SplitSeq(page, "\n## ") {
		if match := regexp.MustCompile("(?s)^([^\n]*).*?```\\w+\n(.*?)```").FindStringSubmatch(section); match != nil {
			code[match[1]] = match[2]
		}
	}
	return code
}

func TestTheSnippetsInTheDocsReadTheSameWeather(t *testing.T) {
	t.Parallel()
	weather := testkit.SharedFiles(t, "timeseries/nycflights13_weather.csv")[0]
	for _, producer := range []string{"send", "Producing from Python"} {
		t.Run(producer, func(t *testing.T) {
			sh := clientShell(t)
			code := snippets(sh.serveData())
			testkit.Check(t, os.Symlink(weather, sh.path("weather.csv")))
			interpreter := map[bool]string{true: "sh", false: python}[producer == "send"]
			sh.spawn(sh.other(interpreter, "-c", code[producer])).exits(0)

			sh.spawn(sh.other("sh", "-ec", code["curl"])).exits(0)
			code["curl"] = `import pyarrow as pa; table = pa.concat_tables(pa.ipc.open_stream(f"part-{p}.arrows").read_all() for p in range(4))`
			for _, client := range []string{"pyarrow", "Polars", "DuckDB", "curl"} {
				cmd := sh.script("snippet.py")
				cmd.Stdin = strings.NewReader(code[client])
				sh.spawn(cmd).exits(0, "26115")
			}
		})
	}
}

func TestTheSnippetsForFeedsAndLiveExchangesRun(t *testing.T) {
	t.Parallel()
	sh, weather := clientShell(t), testkit.SharedFiles(t, "timeseries/nycflights13_weather.csv")[0]
	code := snippets(sh.serveData())
	testkit.Check(t, os.Symlink(weather, sh.path("weather.csv")))
	feed, named, export := code["Feeding a continuous exchange"], code["A named reader"], code["Cursors over HTTP"]
	cmd := sh.script("snippet.py") // which checks the table that the last one leaves
	cmd.Stdin = strings.NewReader(feed + feed + code["Reading on from a cursor"] + "assert rows == 26115\n" + named + "print('again')\n" + named + code["Live exchanges"])
	sh.spawn(cmd).exits(0, "again\n26115\n")
	sh.spawn(sh.other("sh", "-ec", code["send"]+"\n"+code["Other formats, and listing"]+export+"wc -l <new.csv\n"+export+"wc -l <new.csv")).exits(0, `"stored":true`, "26116\n1\n")
}

func TestFlightCallsFromPyarrow(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	sh.spawn(sh.script("flight_calls.py", sh.serveData().Flight)).exits(0)
}

func TestTheEmptyBatchThatEndsAPipedStreamChangesNoTable(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	sh.serveData()
	sh.spawn(sh.script("piped.py")).exits(0)
}

// pipeInto starts two programs with a pipe between them.
func (sh *shell) pipeInto(from, to *exec.Cmd) (writer, reader *process) {
	out, in, err := os.Pipe()
	testkit.Check(sh, err)
	from.Stdout, to.Stdin = in, out
	writer, reader = sh.spawn(from), sh.spawn(to)
	testkit.Check(sh, cmp.Or(out.Close(), in.Close()))
	return writer, reader
}

func TestAKilledProducerIsAnErrorNotAShortTable(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	server := sh.serveData()
	const impatient = " --peer-timeout 3s"
	live, stored := sh.start(words("send live --live"+impatient)...), sh.start(words("send stored"+impatient)...)
	live.feed("n\n1\n")
	stored.feed("n\n1\n")
	stored.until("began", func() bool { return strings.Contains(sh.ok("ls"), "incomplete") })

	readers := []*process{sh.spawn(sh.script("flight_follow.py", server.Flight, "stored"))}
	var writers []*process
	for _, cmd := range []*exec.Cmd{
		sh.command(words("recv live --live" + impatient)...),
		sh.command(words("recv stored --follow")...),
		sh.other("curl", "-sSN", server.HTTP+"/exchanges/stored/partitions/0?follow"),
	} {
		writer, reader := sh.pipeInto(cmd, sh.script("broken.py"))
		writers, readers = append(writers, writer), append(readers, reader)
	}
	for _, reader := range readers {
		reader.says("rows")
	}
	live.kill()
	stored.kill()
	for _, reader := range readers {
		reader.exits(0)
	}
	writers[0].exits(1, `"live-producer-0" was silent`)
	writers[1].exits(1, "the producer was silent")
}

func TestAKilledMiddlemanIsAnErrorNotAShortTable(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	server := sh.serveData()
	producer := sh.start("send", "x")
	producer.feed("n\n1\n")
	recv, first := sh.pipeInto(sh.command(words("recv x --follow")...), sh.script("broken.py"))
	first.says("rows")
	_, second := sh.pipeInto(sh.other("curl", "-sSN", server.HTTP+"/exchanges/x/partitions/0?follow"), sh.script("broken.py"))
	second.says("rows")
	_, refused := sh.pipeInto(sh.other("curl", "-sS", server.HTTP+"/exchanges/x/partitions/0"), sh.script("broken.py"))
	_, missing := sh.pipeInto(sh.command(words("recv y --timeout 1ms")...), sh.script("broken.py"))
	refused.exits(0)
	missing.exits(0)

	recv.kill()
	server.kill()
	first.exits(0)
	second.exits(0)
}
