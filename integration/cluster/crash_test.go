//go:build unix && !race

package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
)

// capsRequired is configuration under which Weir has to update streams as they grow.
const capsRequired = `accounts { A { jetstream { max_bytes_required: true }, users: [{user: a}] } }
	no_auth_user: a`

// A crash is the life of one exchange, during which its server is killed.
type crash struct {
	client
	server *server
	runs   int
}

// TestAKilledServerLosesNoCommitAndLeavesNoFile kills a server as each change to its files is
// seen, and then at random moments. A short run takes a few of each.
func TestAKilledServerLosesNoCommitAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	for _, setup := range []string{"weir serve", "nats-server", "nats-server that demands caps"} {
		t.Run(setup, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, "alone")
			if s.configure(""); setup == "weir serve" {
				s.asWeirServe()
			} else if setup != "nats-server" {
				s.configure(capsRequired)
			}
			s.start()
			c, rng := &crash{client: connect(t, s.url()), server: s}, seeded()
			changes, took := c.run(func(int, time.Duration) bool { return false })
			for _, n := range rng.Perm(changes)[:scale(3, changes)] {
				c.run(func(seen int, _ time.Duration) bool { return seen > n })
			}
			for range scale(1, 200) {
				moment := time.Duration(rng.Int64N(int64(took)))
				c.run(func(_ int, since time.Duration) bool { return since > moment })
			}
			t.Logf("%d runs, of %d changes to files in %s", c.runs, changes, took)
		})
	}
}

// run creates an exchange, commits to it twice and deletes it. It kills and restarts the server once
// due says so. It returns how many changes to files it saw, and how long it all took.
func (c *crash) run(due func(changes int, since time.Duration) bool) (changes int, took time.Duration) {
	t, s := c.t, c.server
	t.Helper()
	c.runs++
	watcher := testkit.Must(fsnotify.NewWatcher())
	defer func() { testkit.Check(t, watcher.Close()) }()
	go func() { // A folder that goes while it is watched is an error, and one that is not taken blocks Close.
		for err := range watcher.Errors {
			_ = err
		}
	}()
	watch := func(root string) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = watcher.Add(path) // it may be gone already
			}
			return nil
		})
	}
	watch(filepath.Join(s.dir, "jetstream"))

	killed, lastChange := false, fsnotify.Event{}
	during := func(work func() error) {
		t.Helper()
		done, start := make(chan error), time.Now()
		go func() { done <- work() }()
		for ticks := time.Tick(200 * time.Microsecond); ; {
			select {
			case err := <-done:
				if err != nil {
					t.Fatalf("run %d, killed (%t) after %s: %v", c.runs, killed, lastChange, err)
				}
				took += time.Since(start)
				return
			case event := <-watcher.Events:
				if !killed {
					changes, lastChange = changes+1, event
				}
				if event.Has(fsnotify.Create) && !due(changes, 0) {
					watch(event.Name)
				}
			case <-ticks:
			}
			if !killed && due(changes, took+time.Since(start)) {
				killed = true
				s.restart(func() {})
			}
		}
	}

	ex, blocks := storedExchange(fmt.Sprint("x", c.runs), 2), []int{8, 80}
	during(func() error { return errors.Join(c.produce(ex, 0, blocks[0]), c.produce(ex, 1, blocks[1])) })
	if killed { // Some damage shows only when the server next starts.
		s.restart(func() {})
	}
	testkit.Check(t, errors.Join(c.holds(ex, 0, blocks[0]), c.holds(ex, 1, blocks[1])))
	during(func() error { return c.Delete(t.Context(), ex.ID) })

	if _, err := c.Lookup(t.Context(), ex.ID); !errors.Is(err, weir.ErrNotFound) {
		t.Fatalf("run %d, killed after %s: the deleted exchange gives %v", c.runs, lastChange, err)
	}
	eventually(t, func() error { return s.wantOnlyTheRegister(lastChange.String()) })
	runWeir(t, s.url(), 0, "health")
	runWeir(t, "", 0, "health", s.monitor)
	return changes, took
}

func (s *server) wantOnlyTheRegister(after string) error {
	for _, path := range s.streamFiles("*") {
		if filepath.Base(path) != "WEIR_NAMES" {
			left, _ := os.ReadDir(path)
			return fmt.Errorf("after %s, %s is left, with %v", after, path, left)
		}
	}
	return nil
}
