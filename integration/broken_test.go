//go:build unix && !race

package integration

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/weir/weir/internal/testkit"
)

// inArrowGo returns the rows that the stock library finds in a stream, and how it ends.
func inArrowGo(stream string) (rows int64, err error) {
	reader, err := ipc.NewReader(bytes.NewBufferString(stream))
	if err != nil {
		return 0, err
	}
	for reader.Next() {
		rows += reader.Record().NumRows()
	}
	return rows, reader.Err()
}

func TestAFailedStreamIsAnErrorInArrowGoAndArrowJS(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	server := sh.serveData()
	sh.ok("send", "whole", sensors)
	whole := sh.ok("recv", "whole")

	live, stored := sh.start(words("send live --live --peer-timeout 3s")...), sh.start("send", "stored")
	live.feed("n\n1\n")
	stored.feed("n\n1\n")
	stored.until("began", func() bool { return strings.Contains(sh.ok("ls"), "incomplete") })
	readers := map[string]*process{
		"its live producer was killed": sh.start(words("recv live --live --peer-timeout 3s")...),
		"recv was killed":              sh.start(words("recv stored --follow")...),
		"the gateway was killed":       sh.spawn(sh.other("curl", "-sSN", server.HTTP+"/exchanges/stored/partitions/0?follow")),
	}
	for _, reader := range readers {
		reader.until("gave a row", func() bool {
			rows, _ := inArrowGo(reader.stdout.String())
			return rows == 1
		})
	}
	live.kill()
	readers["its live producer was killed"].exits(1)
	readers["recv was killed"].kill()
	server.kill()
	readers["the gateway was killed"].until("ended", func() bool { return fired(readers["the gateway was killed"].ended) })

	sh.write("whole", whole)
	files, want := []string{"whole"}, "96 96\n"
	for name, reader := range readers {
		if _, err := inArrowGo(reader.stdout.String()); err == nil {
			t.Errorf("Arrow Go sees no error when %s", name)
		}
		sh.write(name, reader.stdout.String())
		files, want = append(files, name), want+"error error\n"
	}
	if exec.Command("node", "-e", `require("apache-arrow")`).Run() != nil {
		testkit.Absent(t, "needs Node, with the package apache-arrow in NODE_PATH")
	}
	node := sh.spawn(sh.other("node", append([]string{filepath.Join(testkit.Root(), "integration", "js", "tables.js")}, files...)...))
	node.exits(0)
	if got := node.stdout.String(); got != want {
		t.Errorf("of %q, Arrow JS makes\n%s", files, got)
	}
}
