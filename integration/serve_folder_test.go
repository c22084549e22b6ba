//go:build unix && !race

package integration

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// contents returns every file under a folder.
func (sh *shell) contents(dir string) map[string]string {
	sh.Helper()
	all := map[string]string{}
	testkit.Check(sh, filepath.WalkDir(sh.path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path] = string(testkit.Must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

// refusesFolder wants a start to fail, say how to move, and leave the files as they were.
func (sh *shell) refusesFolder(args []string, texts ...string) {
	sh.Helper()
	before := sh.contents(args[1])
	sh.refusesToServe(args, append(texts, "weir backup DIR", "weir restore DIR")...)
	if !maps.Equal(before, sh.contents(args[1])) {
		sh.Errorf("%q changed the folder", args)
	}
}

func TestAClusterServerRefusesSettingsThatWouldCostItsData(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	c.up()
	c.ok("send", "x", sensors, "--by", "device")
	c.down()

	c.refusesFolder(c.configure(0, "nats-0", "nats-1"), `"nats-0"`, `"nats-1"`)
	c.refusesFolder(append(c.configure(0), "--max-store", "1KiB"), "could not lead")
	c.remove("data/1/weir.owner") // which makes it a folder of the first release
	for i := range 2 {
		c.refusesFolder(c.configure(i, "nats-", "other-"), "server_name", "delete")
		c.refusesFolder(c.configure(i)[:2], "as a lone server")
		c.refusesFolder(c.configure(i, "cluster {", "accounts { S {} }\nsystem_account: S\ncluster {"), "system_account")
	}

	// These two cost nothing.
	c.up("name: weir", "name: renamed", "cluster {", "jetstream { domain: hub }\ncluster {")
	wantCSV(t, c.receivedParts("x", 4), sensors, 1)
}

func TestALoneServersFolderJoinsAClusterOnlyOnceItHoldsNoExchange(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	lone := words("--data data/0 --listen 127.0.0.1:0")
	server := c.serve(lone...)
	c.ok("send", "x", sensors, "--by", "device")
	server.kill()
	c.refusesFolder(c.configure(0), "belongs to a lone server")
	c.remove("data/0/weir.owner")
	c.refusesFolder(c.configure(0), "belongs to a lone server")

	c.write("named.conf", "server_name: any")
	server = c.serve(append(lone, "--config", "named.conf")...)
	wantCSV(t, c.receivedParts("x", 4), sensors, 1)
	c.ok("rm", "x")
	server.kill()

	// Nor does an empty cluster keep its servers from new names, or from leaving.
	for _, name := range []string{"nats-", "other-"}[:scale(1, 2)] {
		c.up("nats-", name)
		c.ok("send", "y", sensors, "--by", "device")
		wantCSV(t, c.receivedParts("y", 4), sensors, 1)
		c.ok("rm", "y")
		for i, server := range c.servers {
			server.until("deleted its copy", func() bool { return len(c.list(fmt.Sprint("data/", i, "/jetstream/$G/streams"))) == 1 })
		}
		c.down()
	}
	c.serve(lone...).awaitHealth()
	c.ok("send", "z", sensors)
}

func TestAServerRefusesAccountsOrAKeyThatWouldHideItsData(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	with := func(config string) []string {
		sh.write("nats.conf", config)
		return words("--data data --config nats.conf --listen 127.0.0.1:0")
	}
	server := sh.serve(with("jetstream { key: first }")...)
	sh.ok("send", "x", sensors, "--by", "device")
	server.stopsCleanly()
	sh.refusesFolder(with(""), "encrypted")
	sh.refusesFolder(with("jetstream { key: second }"), "encrypted")
	sh.refusesFolder(with("jetstream { key: first }\naccounts { A { jetstream: enabled } }"), `account "$G"`)
	sh.serve(with("jetstream { key: second, prev_key: first }")...)
	wantCSV(t, sh.receivedParts("x", 4), sensors, 1)
}

func TestAKillDuringADeleteLeavesNothingAfterARestart(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	server := sh.serveData()
	sh.ok("send", "kept", sensors, "--by", "device")
	sh.ok("send", "gone", sensors)
	server.kill()
	gone := testkit.Must(filepath.Glob(sh.path("data/jetstream/*/streams/*_gone_*")))[0]
	testkit.Check(t, os.Remove(filepath.Join(gone, "meta.inf"))) // the first step of a delete

	sh.ok("health", sh.serveData().HTTP)
	if _, err := os.Stat(gone); err == nil {
		t.Error("its files are still there")
	}
	wantCSV(t, sh.receivedParts("kept", 4), sensors, 1)
}
