package channeltest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/channeltest"
	"github.com/weir/weir/plugins/jetstream"
	"github.com/weir/weir/plugins/rpc"
)

// serverFaults show only with a real server, which can be made to hang.
var serverFaults = []fault{
	{name: "Send ignores its context while the server hangs", check: "a transport's calls end though its server hangs", says: "called Send, and ended its context", isHidden: true,
		transport: func(t *transport, sound transport) {
			t.send = func(c ctx, node string, fs frames) error { // it waits for the server to answer
				opened, err := t.connect(context.WithoutCancel(c))
				if err != nil {
					return err
				}
				return errors.Join(sound.send(c, node, fs), opened.Close())
			}
		}},
	{name: "Append ignores its context", check: "a store's calls end though its server hangs", says: "called Append, and ended its context", isHidden: true,
		store: func(s *store, sound store) {
			s.append = func(c ctx, v vol, fs frames) error { return sound.append(context.WithoutCancel(c), v, fs) }
		}},
	{name: "an error has the whole URL", check: "no error shows the password", says: "without the password",
		options: func(o *plugins.Options) error { return fmt.Errorf("cannot reach %s", o.URL) }},
}

// hiddenFaults are tried in plugins.
var hiddenFaults = append(slices.DeleteFunc(slices.Concat(transportFaults, storeFaults, serverFaults), func(f fault) bool { return !f.isHidden }), oneProcessClaims)

// TestMain also plays a plugin: JetStream with the fault whose number is in the program's name.
func TestMain(m *testing.M) {
	var i int
	if _, err := fmt.Sscanf(filepath.Base(os.Args[0]), "weir-channel-%d", &i); err == nil {
		rpc.Serve(planted{hiddenFaults[i], jetstream.Driver{}, context.Background()})
	}
	m.Run()
}

func natsURL(t *testing.T) string {
	t.Helper()
	testkit.Slow(t, "starts a server")
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0"}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	return server.URL()
}

func TestJetStreamPasses(t *testing.T) {
	t.Parallel()
	channeltest.Run(t, channeltest.Config{Driver: jetstream.Driver{}, URL: natsURL(t)})
}

// withoutStore spares a driver the checks of a store that it shares with another.
type withoutStore struct{ plugins.Driver }

func TestTheDirectPathPasses(t *testing.T) {
	t.Parallel()
	channeltest.Run(t, channeltest.Config{Driver: withoutStore{jetstream.Driver{}}, URL: natsURL(t) + "?direct=true"})
}

// A channel type may do all of this.
func TestOdditiesThatTheContractAllowsPass(t *testing.T) {
	odd := fault{store: func(s *store, sound store) {
		s.create = func(c ctx, v vol) (vol, error) {
			v.Generation = rand.Text()
			return sound.create(c, v)
		}
		s.append = func(c ctx, v vol, fs frames) error { // the first frame comes twice
			return errors.Join(sound.append(c, v, fs[:1]), sound.append(c, v, fs))
		}
		s.read = func(c ctx, v vol, log, after string, _ int) ([]plugins.Entry, error) {
			entries, err := sound.read(c, v, log, after, 1)
			if errors.Is(err, plugins.ErrNotFound) {
				return nil, nil
			}
			return entries, err
		}
	}}
	synctest.Test(t, func(t *testing.T) {
		lossy := newMemory()
		lossy.Faults, lossy.Frame = 0.0005, plugins.MinFrame
		channeltest.Run(t, channeltest.Config{Driver: planted{odd, lossy, t.Context()}, URL: "memory://"})
	})
}

// wantCaught runs the check that is named for a fault, and wants all parts of a report.
func wantCaught(t *testing.T, f fault, config channeltest.Config) {
	t.Helper()
	config.Only = f.check
	results := slices.Collect(channeltest.Check(t.Context(), config))
	if len(results) != 1 || results[0].Name != f.check {
		t.Fatalf("got %+v", results)
	}
	for _, text := range []string{"clause: ", "\ndid: ", "\nexpected: ", "\ngot: ", f.says} {
		if !strings.Contains(fmt.Sprint(results[0].Err), text) {
			t.Fatalf("the report does not say %q: %+v", text, results[0])
		}
	}
}

func TestEachFaultIsCaughtByItsCheck(t *testing.T) {
	for _, f := range slices.Concat(transportFaults, storeFaults) {
		t.Run(f.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				wantCaught(t, f, channeltest.Config{Driver: planted{f, newMemory(), t.Context()}, URL: "memory://"})
				time.Sleep(time.Minute) // for what the fault has left running
			})
		})
	}
}

// realPatience is short, as a check waits that long before it fails.
const realPatience = 2 * time.Second

// wantAllCaught runs three at a time, as they mostly wait.
func wantAllCaught(t *testing.T, faults []fault, config func(fault) channeltest.Config) {
	t.Helper()
	var running errgroup.Group
	running.SetLimit(3)
	for _, f := range faults {
		running.Go(func() error {
			t.Run(f.name, func(t *testing.T) { wantCaught(t, f, config(f)) })
			return nil
		})
	}
	_ = running.Wait() // none fails
}

func TestFaultsThatNeedAServerAreCaught(t *testing.T) {
	t.Parallel()
	url := natsURL(t)
	wantAllCaught(t, serverFaults, func(f fault) channeltest.Config {
		return channeltest.Config{Driver: planted{f, jetstream.Driver{}, t.Context()}, URL: url, Patience: realPatience}
	})
}

func TestFaultsInsideAPluginsProcessAreCaught(t *testing.T) {
	t.Parallel()
	url := natsURL(t)
	wantAllCaught(t, hiddenFaults, func(f fault) channeltest.Config {
		i := slices.IndexFunc(hiddenFaults, func(other fault) bool { return other.name == f.name })
		plugin := rpc.Plugin{Path: filepath.Join(t.TempDir(), fmt.Sprint("weir-channel-", i))}
		testkit.Check(t, os.Symlink(testkit.Must(os.Executable()), plugin.Path))
		return channeltest.Config{Driver: plugin, URL: url, Patience: realPatience}
	})
}

func TestTheKitStopsAtAFailureUnlessToldToKeepGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := channeltest.Config{Driver: planted{transportFaults[0], newMemory(), t.Context()}, URL: "memory://", Only: "FRAMES"}
		outcomes := func() (text string) {
			for result := range channeltest.Check(t.Context(), config) {
				text += map[bool]string{true: "+", false: "-"}[result.Err == nil]
			}
			return text
		}
		stopped := outcomes()
		config.KeepGoing = true
		all := outcomes()
		if config.Only = "no such check"; stopped != "+-" || all != "+-++++" || outcomes() != "-" {
			t.Errorf("got %s, %s and %s", stopped, all, outcomes())
		}
	})
}
