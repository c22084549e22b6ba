//go:build unix && !race

package integration

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// The backup in testdata is never written again.
func TestBackupFormat1StillRestores(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("old"), os.DirFS("testdata/backup-1")))
	sh.serveData()
	sh.ok("restore", "old")
	if got := fmt.Sprint(sh.listed()); got != "[{half/done é incomplete 5 [1]} {pets complete 10 []} {ticks complete 4 []}]" {
		t.Errorf("it lists %s", got)
	}
	if got := fmt.Sprint(sh.receivedParts("pets", 2)); got != "[[emu|2 cat|4 ant|6 owl|2 eel|0] [emu|2 cat|4 ant|6 owl|2 eel|0]]" {
		t.Errorf("it has %s", got)
	}
	if got := sh.ok(words("recv ticks --partition 1 --format csv")...); got != "time,state\n1970-01-01T00:00:00.002Z,off\n1970-01-01T00:00:00.004Z,on\n" {
		t.Errorf("it has %s", got)
	}
	described := sh.ok("info", "half/done é") + sh.ok("info", "ticks") + sh.ok("info", "pets", "--json")
	for _, want := range []string{"hash by name with seed 7", "1 of 1", "round-robin; ascending", `"copies": 1`, `"expires": "2141-01-24T04:33:3`} {
		if !strings.Contains(described, want) {
			t.Errorf("%s does not say %q", described, want)
		}
	}
	sh.write("more.csv", "name,legs\nemu,2\ncat,4\nant,6\nowl,2\neel,0\n")
	sh.ok(append([]string{"send", "half/done é"}, words("more.csv --by name --seed 7 --partitions 3 --producer 1 --producers 2")...)...)
	for partition, rows := range sh.receivedParts("half/done é", 3) {
		slices.Sort(rows)
		if want := []int{3, 1, 1}[partition]; len(rows) != 2*want || len(slices.Compact(rows)) != want {
			t.Errorf("partition %d has %q", partition, rows)
		}
	}
}

func TestPyarrowReadsABackupAsTheDocsSay(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	testkit.Check(t, os.CopyFS(sh.path("nightly"), os.DirFS("testdata/backup-1")))
	code := regexp.MustCompile("(?s)```python(.*?)```").FindStringSubmatch(page(testkit.Root(), "docs", "backup.md"))[1]
	sh.spawn(sh.other(python, "-X", "utf8", "-c", code)).exits(0, "half/done é 5\npets 10\nticks 4\n")
}

func TestARestoreNamesWhatItLeftOutAndFails(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("old"), os.DirFS("testdata/backup-1")))
	cut := testkit.Must(filepath.Glob(sh.path("old/*/part-00002-*")))[0] // which only one exchange has
	testkit.Check(t, os.Truncate(cut, 100))
	sh.serveData()
	sh.ok("send", "pets", sensors)

	sh.start("restore", "old").exits(1, filepath.Base(cut)+" is damaged", `"pets" was left out`, "--force", "restored 1 exchange with 4 rows", "left out 2")
	out, _, code := sh.run("restore", "old", "--force", "--json")
	var report struct {
		Exchanges []struct{ Name, State string }
	}
	testkit.Check(t, json.Unmarshal([]byte(out), &report))
	if got := fmt.Sprint(code, report.Exchanges); got != "1 [{half/done é failed} {pets restored} {ticks present}]" {
		t.Errorf("got %s", got)
	}
	sh.start("backup", "new", "pets", "typo").exits(1, `"typo" was left out`, "saved 1 exchange")
	sh.fails(1, words("restore nowhere"), "no finished backup")
	sh.fails(2, words("restore"), "folder")
}

func TestManyPartitionsNeedFewOpenFiles(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.serveData()
	sh.ok("send", "x", sensors, "--route", "broadcast", "--partitions", fmt.Sprint(scale(128, 4096)))
	want := sh.received("x")
	sh.spawn(sh.other("sh", "-ec", "ulimit -n 32; weir backup b; weir rm x; weir restore b")).exits(0)
	if got := sh.received("x"); !slices.Equal(got, want) {
		t.Errorf("%d rows became %d, or differ", len(want), len(got))
	}
}

// killMidway kills a command as soon as it is seen to have begun.
func (sh *shell) killMidway(begun func() bool, args ...string) {
	sh.Helper()
	p := sh.start(args...)
	p.until("began", begun)
	p.kill()
}

func TestABackupAndARestoreAreRunAgainAfterAKill(t *testing.T) {
	t.Parallel()
	const producers, partitions = 4, 3
	sh := newShell(t)
	file := testkit.Must(os.Create(sh.path("in.arrow")))
	w := bufio.NewWriter(file)
	testkit.Check(t, errors.Join(writeArrow(w, scale(2, 64)*miB), w.Flush(), file.Close()))
	server := sh.serveData()
	for producer := range producers {
		sh.ok(words(fmt.Sprintf("send x in.arrow --route round-robin --partitions %d --producers %d --producer %d", partitions, producers, producer))...)
	}
	// Each file is one channel, so equal rows in them are equal channels.
	channels := func(dir string) (all [][]string) {
		for _, path := range testkit.Must(filepath.Glob(sh.path(dir + "/exchange-*/part-*"))) {
			all = append(all, readArrow(t, testkit.Must(os.ReadFile(path))))
		}
		return all
	}
	folders := func() []string { return testkit.Must(filepath.Glob(sh.path("b/exchange-*"))) }
	sh.ok("backup", "b")
	want, first := channels("b"), folders()

	sh.killMidway(func() bool { return !slices.Equal(folders(), first) }, "backup", "b")
	if out := sh.ok("restore", "b"); !strings.Contains(out, "present") {
		t.Errorf("after the kill the folder does not match the store: %s", out)
	}
	sh.ok("backup", "b")

	sh.ok("rm", "x")
	streams := func() int { return len(testkit.Must(filepath.Glob(sh.path("data/jetstream/*/streams/WEIR_STORE_*")))) }
	server.until("removed the stream", func() bool { return streams() == 0 })
	sh.killMidway(func() bool { return streams() > 0 }, "restore", "b")
	sh.killMidway(func() bool { return slices.ContainsFunc(sh.listed(), func(l listing) bool { return l.Rows > 0 }) }, "restore", "b")
	sh.ok("restore", "b")
	sh.ok("backup", "again")
	if len(want) != producers*partitions || !reflect.DeepEqual(channels("b"), want) || !reflect.DeepEqual(channels("again"), want) {
		t.Error("the channels differ")
	}
}
