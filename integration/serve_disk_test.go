//go:build linux && !race

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testkit"
)

// smallDisk returns a folder on a tmpfs. That is mounted in the namespace of a
// process that ends with the test, so it needs no privilege, and cannot be left behind.
func (sh *shell) smallDisk(size string) string {
	sh.Helper()
	if _, err := exec.LookPath("unshare"); err != nil {
		testkit.Absent(sh, "no unshare, to mount a small disk")
	}
	dir := sh.TempDir()
	holder := sh.spawn(exec.Command("unshare", "-Urm", "sh", "-c", `mount -t tmpfs -o size="$1" none "$0" && echo mounted && exec cat`, dir, size))
	holder.until("mounted or ended", func() bool { return fired(holder.ended) || holder.stdout.String() != "" })
	if fired(holder.ended) {
		testkit.Absent(sh, "cannot mount a small disk: "+holder.stderr.String())
	}
	return fmt.Sprint("/proc/", holder.Process.Pid, "/root", dir)
}

// fill takes all the free space, as another program might.
func (sh *shell) fill(disk string) (free func()) {
	sh.Helper()
	file := testkit.Must(os.CreateTemp(disk, ""))
	var space syscall.Statfs_t
	testkit.Check(sh, syscall.Statfs(disk, &space))
	testkit.Check(sh, syscall.Fallocate(int(file.Fd()), 0, 0, int64(space.Bavail)*space.Bsize))
	testkit.Check(sh, file.Close())
	return func() { testkit.Check(sh, os.Remove(file.Name())) }
}

const tenMBRows = 10_000

func (sh *shell) writeTenMB() {
	sh.write("ten.csv", "text\n"+strings.Repeat(strings.Repeat("x", 999)+"\n", tenMBRows))
}

func (sh *shell) wantTenMB(name string) {
	sh.Helper()
	if rows := len(sh.received(name)); rows != tenMBRows {
		sh.Errorf("%s has %d rows", name, rows)
	}
}

// sendOnceThereIsRoom allows for the moment that a server takes to see the room.
func (s *served) sendOnceThereIsRoom(name string) {
	s.sh.Helper()
	s.until("had room", func() bool {
		_, _, code := s.sh.run("send", name, "ten.csv", "--force")
		return code == 0
	})
	s.sh.wantTenMB(name)
}

func TestAFullDiskIsAFullStoreUntilItIsFreed(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.writeTenMB()
	disk := sh.smallDisk("100m")
	args := []string{"--data", filepath.Join(disk, "data"), "--listen", "127.0.0.1:0"}
	server := sh.serve(args...)
	sh.ok(words("send before ten.csv")...)
	free := sh.fill(disk)
	server.says("nearly full")
	sh.fails(1, words("send x ten.csv"), "the store is full")
	sh.wantTenMB("before")

	// What little was free at a start must not stay the limit.
	server.kill()
	server = sh.serve(args...)
	sh.fails(1, words("send x ten.csv"), "the store is full")
	sh.wantTenMB("before")
	free()
	server.sendOnceThereIsRoom("x")
	server.awaitHealth()
}

func TestServersThatShareADiskAreFullWhileTheyCanStillReadAndDelete(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	c.writeTenMB()
	c.data = c.smallDisk("400m")
	c.up()
	sent := 0
	for ; ; sent++ {
		if _, said, code := c.run("send", fmt.Sprint(sent), "ten.csv"); code != 0 && (sent < 5 || !strings.Contains(said, "the store is full")) {
			t.Fatalf("after %d exchanges: %s", sent, said)
		} else if code != 0 {
			break
		}
	}
	if listed := len(c.listed()); listed < sent {
		t.Errorf("%d of %d are listed", listed, sent)
	}
	c.wantTenMB(fmt.Sprint(sent - 1))
	for name := range 3 {
		c.ok("rm", fmt.Sprint(name))
	}
	c.servers[0].sendOnceThereIsRoom("again")
	c.awaitHealth()
	for _, server := range c.servers {
		server.neverSaid("no space left")
	}
}

// Deleting a message writes a mark, which no limit refuses. That makes a write fail
// without a race against the server's next look at the disk.
func TestAServerComesBackByItselfFromAFailedWrite(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.writeTenMB()
	disk := sh.smallDisk("100m")
	server := sh.serve("--data", filepath.Join(disk, "data"), "--listen", "127.0.0.1:0")
	sh.ok(words("send before ten.csv")...)
	conn := testkit.Must(nats.Connect(server.NATS, nats.ReconnectWait(50*time.Millisecond), nats.MaxReconnects(-1)))
	defer conn.Close()
	js := testkit.Must(jetstream.New(conn))
	other := testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"}))
	const messages = 4000 // their deletions take more than a page
	for range messages {
		testkit.Must(js.PublishAsync("other", nil))
	}
	<-js.PublishAsyncComplete()

	free := sh.fill(disk)
	for sequence := uint64(2); sequence < messages; sequence++ {
		if other.DeleteMsg(t.Context(), sequence) != nil {
			break
		}
	}
	server.says("no space left")
	sh.fails(1, words("send x ten.csv"), "the store is full")
	sh.fails(1, []string{"health", server.HTTP}, "room on its disk")

	free()
	server.says("restarting NATS")
	server.sendOnceThereIsRoom("x")
	server.until("took a message again", func() bool {
		_, err := js.Publish(t.Context(), "other", nil)
		return err == nil
	})
	server.awaitHealth()
	if _, body := sh.get(server.HTTP + "/exchanges/before/partitions/0"); len(readArrow(t, body)) != tenMBRows {
		t.Error("rows are missing")
	}
}
