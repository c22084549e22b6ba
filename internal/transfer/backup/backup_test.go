package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
)

var errRefused = plugins.Permanent(errors.New("refused by the test"))

// Each exchange has a producer in mid-attempt, and is completed after the restore.
func TestEveryRouteIsEqualChannelByChannelOnAnotherChannelType(t *testing.T) {
	testkit.Slow(t, "starts a server")
	from, to, back := redisStore(t), natsStore(t), redisStore(t)
	seeded := sinks.Hash("key", "word")
	seeded.Seed = new(uint64(1<<64 - 1))
	routes := []sinks.Route{
		sinks.Direct(), sinks.RoundRobin(), sinks.Hash("key"), seeded, sinks.Range("key", -5, 10),
		sinks.TimeBucket(7 * time.Second), sinks.Broadcast(), sinks.Custom(),
	}
	var all []broker.Exchange
	for i, route := range routes {
		for _, order := range []arrowblock.Order{arrowblock.Unsorted, []arrowblock.Order{arrowblock.Ascending, arrowblock.Descending}[i%2]} {
			ex := define(fmt.Sprint(i, route.Kind, order), 3, 3, route)
			ex.Query, ex.Order = "q", order
			from.commit(ex, 1, 0, 2)
			from.begin(ex, table, 1, 2)
			all = append(all, ex)
		}
	}
	each := func(state State) []State { return slices.Repeat([]State{state}, len(all)) }

	there, home := t.TempDir(), t.TempDir()
	from.save(&Job{Dir: there}, each(Saved)...)
	to.restore(&Job{Dir: there}, each(Restored)...)
	for _, ex := range all {
		want := from.contents(ex.Name())
		if len(want.Rows) < 2 || !slices.Equal(want.Pending, []int{1}) {
			t.Fatalf("the test has stored %v", want)
		}
		to.wantContents(ex.Name(), want)
		to.commit(ex, 3, 1)
	}
	to.restore(&Job{Dir: there}, each(Present)...)

	to.save(&Job{Dir: home}, each(Saved)...)
	back.restore(&Job{Dir: home, Compression: broker.Zstd}, each(Restored)...)
	for _, ex := range all {
		back.wantContents(ex.Name(), to.contents(ex.Name()))
	}
}

func TestAProducerThatCommitsDuringABackupIsLeftPending(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	ex := define("x", 2, 8, sinks.Hash("time"))
	from.commit(ex, 1, 0)
	want, late := from.contents("x"), from.begin(ex, table, 1, 1)
	finish := sync.OnceValue(func() error { return late.Finish(t.Context()) })
	from.hooked(func(string) error { return finish() }).save(&Job{Dir: dir}, Saved)
	if pending := from.contents("x").Pending; pending != nil {
		t.Fatalf("producers %v are still pending", pending)
	}
	to.restore(&Job{Dir: dir}, Restored)
	to.wantContents("x", want)
}

func TestEveryLayoutIsRestoredAndRecognised(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	schema := arrow.NewSchema(append(table.Fields()[:1], testkit.EveryLayout.Fields()...), nil)
	testkit.Check(t, from.begin(define("x", 1, 2, sinks.RoundRobin()), schema, 0, 1).Finish(t.Context()))
	from.save(&Job{Dir: dir}, Saved)
	to.restore(&Job{Dir: dir}, Restored)
	to.wantContents("x", from.contents("x"))
	to.restore(&Job{Dir: dir}, Present)
}

func TestExchangesWithoutRowsAreRestored(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	empty, unstarted := define("empty", 1, 3, sinks.Hash("key")), define("unstarted", 2, 2, sinks.Hash("key"))
	testkit.Check(t, testkit.Must(from.node.Sink(empty, 0, table)).Finish(t.Context()))
	for sink := from.begin(unstarted, table, 1, 1); !sink.Stats().Channels[0].Matched; {
		time.Sleep(time.Millisecond)
	}
	from.save(&Job{Dir: dir}, Saved, Saved)
	to.restore(&Job{Dir: dir}, Restored, Restored)
	to.restore(&Job{Dir: dir}, Present, Present)
	to.wantContents("empty", from.contents("empty"))
	to.wantContents("unstarted", from.contents("unstarted"))
	to.commit(unstarted, 1, 0, 1)
}

func TestAnyNameStaysText(t *testing.T) {
	from, to, outer := natsStore(t), natsStore(t), t.TempDir()
	dir := filepath.Join(outer, "backup")
	names := []string{"../../up", "/etc/x", "..", "A", "a", `c:\con`, "a\x00\n<é>", strings.Repeat("long", 256)}
	for i, name := range names {
		from.commit(define(name, 1, 1, sinks.Direct()), uint64(i), 0)
	}
	from.save(&Job{Dir: dir}, slices.Repeat([]State{Saved}, len(names))...)
	if beside, inside := glob(outer, "*"), glob(dir, "*"); len(beside) != 1 || len(inside) != len(names)+2 {
		t.Errorf("it made %q and %q", beside, inside)
	}
	to.restore(&Job{Dir: dir}, slices.Repeat([]State{Restored}, len(names))...)
	for _, name := range names {
		to.wantContents(name, from.contents(name))
	}
}

// rewrite changes a backup's manifest, and gives it the right checksum.
func rewrite(t *testing.T, dir string, change func(*manifest)) {
	t.Helper()
	m := testkit.Must(folder{dir: dir}.readManifest())
	change(&m)
	testkit.Check(t, folder{dir: dir}.commit(m))
}

func TestAnExchangeExpiresWhenItWouldHave(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	for _, name := range []string{"lasting", "over"} {
		ex := define(name, 2, 1, sinks.Direct())
		ex.TTL = time.Hour
		from.commit(ex, 1, 0, 1)
	}
	from.save(&Job{Dir: dir}, Saved, Saved)
	want := testkit.Must(from.node.Lookup(t.Context(), "lasting")).Expires.Add(-40 * time.Minute)
	rewrite(t, dir, func(m *manifest) { // as if time had passed
		m.exchanges[0].Expires = m.exchanges[0].Expires.Add(-40 * time.Minute)
		m.exchanges[1].Expires = m.exchanges[1].Expires.Add(-time.Hour)
	})
	to.restore(&Job{Dir: dir}, Restored, Expired)
	if got := testkit.Must(to.node.Lookup(t.Context(), "lasting")).Expires; got.Sub(want).Abs() > time.Second || len(to.names()) != 1 {
		t.Errorf("of %q, the first expires at %s, want %s", to.names(), got, want)
	}
	to.restore(&Job{Dir: dir}, Present, Expired)
}

func TestADamagedFileIsRefusedByNameAndCostsNothing(t *testing.T) {
	s, whole := natsStore(t), t.TempDir()
	ex := define("x", 2, 2, sinks.RoundRobin())
	s.commit(ex, 1, 0, 1)
	s.save(&Job{Dir: whole}, Saved)
	testkit.Check(t, s.node.Delete(t.Context(), "x"))
	s.commit(ex, 2, 0, 1)
	want := s.contents("x")

	for text, damage := range map[string]func(path string, content []byte) error{
		"missing":    func(path string, _ []byte) error { return os.Remove(path) },
		"not a file": func(path string, _ []byte) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o777)) },
		"bytes, not": func(path string, b []byte) error { return os.WriteFile(path, b[:len(b)-8], 0o666) },
		"checksum": func(path string, b []byte) error {
			b[len(b)*2/3] ^= 1
			return os.WriteFile(path, b, 0o666)
		},
	} {
		for _, name := range []string{schemaFile, channelFile(1, 1)} {
			dir := copyOf(t, whole)
			path := glob(dir, "*/"+name)[0]
			testkit.Check(t, damage(path, testkit.Must(os.ReadFile(path))))
			wantText(t, s.restore(&Job{Dir: dir, Force: true}, Failed)[0].Error, path, text)
		}
	}
	s.wantContents("x", want)
}

func TestAFileThatChangesDuringARestoreIsNotCommitted(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	from.commit(define("x", 2, 1, sinks.Direct()), 1, 0, 1)
	from.save(&Job{Dir: dir}, Saved)
	path := glob(dir, "*/"+channelFile(1, 0))[0]
	content := testkit.Must(os.ReadFile(path))
	content[len(content)-20] ^= 1
	results := to.hooked(func(string) error { return os.WriteFile(path, content, 0o666) }).restore(&Job{Dir: dir}, Failed)
	wantText(t, results[0].Error, path, "damaged")
	if pending := to.contents("x").Pending; !slices.Equal(pending, []int{1}) {
		t.Errorf("producers %v are pending", pending)
	}
}

func TestARestoreThatStoppedGoesOn(t *testing.T) {
	from, dir := natsStore(t), t.TempDir()
	from.commit(define("x", 3, 2, sinks.Broadcast()), 1, 0, 1, 2)
	from.save(&Job{Dir: dir}, Saved)
	to := natsStore(t)
	for _, stopAt := range []string{"commit.0", "commit.2"} {
		to.hooked(func(key string) error { return map[string]error{stopAt: errRefused}[key] }).restore(&Job{Dir: dir}, Failed)
	}
	to.restore(&Job{Dir: dir}, Restored)
	to.wantContents("x", from.contents("x"))
}

func TestAProducerThatCommitsDuringARestoreIsComparedToo(t *testing.T) {
	from, dir := natsStore(t), t.TempDir()
	ex := define("x", 2, 2, sinks.Broadcast())
	from.commit(ex, 1, 0, 1)
	from.save(&Job{Dir: dir}, Saved)
	for seed, want := range map[uint64]State{1: Restored, 2: Failed} {
		to := natsStore(t)
		rival := sync.OnceFunc(func() { to.commit(ex, seed, 0) })
		to.hooked(func(string) error { rival(); return nil }).restore(&Job{Dir: dir}, want)
		if pending := to.contents("x").Pending; (len(pending) == 0) != (want == Restored) {
			t.Errorf("it is %s, and producers %v are pending", want, pending)
		}
	}
}

func TestAStoreThatStopsAnsweringEndsABackupAndKeepsTheEarlierOne(t *testing.T) {
	testkit.Slow(t, "waits on the real clock")
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{}))
	stop := sync.OnceValue(server.Close)
	t.Cleanup(func() { testkit.Check(t, stop()) })
	s, dir := openStore(t, broker.Config{URL: server.URL(), Drivers: server.Drivers()}), t.TempDir()
	s.commit(define("a", 1, 1, sinks.Direct()), 1, 0)
	s.save(&Job{Dir: dir}, Saved)
	before := glob(dir, "*")

	s.config.DeliveryTimeout = time.Second
	_, err := (&Job{Node: s.hooked(func(string) error { return stop() }).node, Dir: dir}).Save(t.Context())
	if after := glob(dir, "*"); err == nil || !slices.Equal(after, before) {
		t.Errorf("it returned %v, and left %q of %q", err, after, before)
	}
}

func TestARestoreLeavesADifferentExchangeAloneUnlessForced(t *testing.T) {
	s, dir := natsStore(t), t.TempDir()
	original := define("q/x", 3, 2, sinks.Hash("key"))
	s.commit(original, 1, 0, 1)
	want := s.contents("q/x")
	s.save(&Job{Dir: dir}, Saved)

	changed := func(change func(*broker.Exchange)) func() {
		ex := original
		change(&ex)
		return func() { s.commit(ex, 1, 0) }
	}
	for _, c := range []struct {
		text  string
		store func()
	}{
		{"other rows", func() { s.commit(original, 2, 0) }},
		{"other rows", func() { s.commit(original, 1, 0); s.commit(original, 2, 1) }},
		{"other rows", func() { testkit.Check(t, testkit.Must(s.node.Sink(original, 0, table)).Finish(t.Context())) }},
		{"other producers", func() { s.commit(original, 1, 2) }},
		{"metadata", func() {
			testkit.Check(t, s.begin(original, arrow.NewSchema(table.Fields(), nil), 0, 1).Finish(t.Context()))
		}},
		{"query", changed(func(ex *broker.Exchange) { ex.Query, ex.ID = "q", "x" })},
		{"route", changed(func(ex *broker.Exchange) { ex.Route.Seed = new(uint64(2)) })},
		{"number", changed(func(ex *broker.Exchange) { ex.Producers = ex.Producers[:2] })},
		{"expiry", changed(func(ex *broker.Exchange) { ex.TTL = time.Hour })},
	} {
		testkit.Check(t, s.node.Delete(t.Context(), "q/x"))
		c.store()
		other := s.contents("q/x")
		wantText(t, s.restore(&Job{Dir: dir}, Failed)[0].Error, c.text, "--force")
		s.wantContents("q/x", other)
		s.restore(&Job{Dir: dir, Force: true}, Restored)
		s.wantContents("q/x", want)
	}
}

func TestNamesPickExchanges(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		from.commit(define(name, 1, 1, sinks.Direct()), 1, 0)
	}
	wantText(t, from.save(&Job{Dir: dir, Names: []string{"c", "typo", "a", "c"}}, Saved, Saved, Failed)[2], "typo", "no such")
	_, err := (&Job{Node: to.node, Dir: dir, Names: []string{"a", "b"}}).Restore(t.Context())
	wantText(t, err, `no exchange "b"`)
	to.restore(&Job{Dir: dir, Names: []string{"c"}}, Restored)
	to.restore(&Job{Dir: dir}, Restored, Present)
}

func TestWhatHappensToAnExchangeDuringABackupIsReported(t *testing.T) {
	from, to := natsStore(t), natsStore(t)
	a, b := define("a", 2, 1, sinks.Direct()), define("b", 1, 1, sinks.Direct())
	from.commit(a, 1, 1)
	from.commit(b, 1, 0)
	during := func(happen func()) *store {
		once := sync.OnceFunc(happen)
		return from.hooked(func(string) error { once(); return nil })
	}

	replaced := t.TempDir()
	during(func() { testkit.Check(t, from.node.Delete(t.Context(), "a")); from.commit(a, 2, 1) }).save(&Job{Dir: replaced}, Saved, Saved)
	to.restore(&Job{Dir: replaced}, Restored, Restored)
	to.wantContents("a", from.contents("a"))

	unreadable := t.TempDir()
	refusing := from.hooked(func(log string) error { return map[bool]error{true: errRefused}[strings.HasPrefix(log, "data.1.")] })
	wantText(t, refusing.save(&Job{Dir: unreadable}, Failed, Saved)[0].Error, "refused by the test")
	wantText(t, to.restore(&Job{Dir: unreadable}, Failed, Present)[0].Error, "the backup left it out", "refused by the test")
	if !refusing.save(&Job{Dir: replaced}, Failed, Saved)[0].KeptEarlier {
		t.Error("the earlier copy is not said to stay")
	}
	to.restore(&Job{Dir: replaced}, Present, Present)

	deleted := t.TempDir()
	during(func() { testkit.Check(t, from.node.Delete(t.Context(), "a")) }).save(&Job{Dir: deleted}, Gone, Saved)
	to.restore(&Job{Dir: deleted}, Present)
	if left := glob(deleted, "exchange-*"); len(left) != 1 {
		t.Errorf("the folder has %q", left)
	}
}

func TestAnEarlierBackupStaysUntilTheNewOneIsWhole(t *testing.T) {
	from, to, dir := natsStore(t), natsStore(t), t.TempDir()
	notes := filepath.Join(dir, "exchange-notes")
	testkit.Check(t, os.Mkdir(notes, 0o777))
	ex := define("x", 1, 2, sinks.RoundRobin())
	from.commit(ex, 1, 0)
	from.save(&Job{Dir: dir}, Saved)
	want := from.contents("x")

	testkit.Check(t, from.node.Delete(t.Context(), "x"))
	_, err := (&Job{Node: from.node, Dir: dir}).Save(t.Context())
	wantText(t, err, `exchange "x"`, "--force")

	from.commit(ex, 2, 0)
	ctx, interrupt := context.WithCancel(t.Context())
	var second, restoring error
	meanwhile := sync.OnceFunc(func() {
		_, second = (&Job{Node: from.node, Dir: dir}).Save(ctx)
		_, restoring = (&Job{Node: to.node, Dir: dir}).Restore(ctx)
		interrupt()
	})
	_, err = (&Job{Node: from.hooked(func(string) error { meanwhile(); return nil }).node, Dir: dir}).Save(ctx)
	meanwhile() // waits for it
	wantText(t, err, "canceled")
	wantText(t, second, "another backup")
	wantText(t, restoring, "being written")
	to.restore(&Job{Dir: dir}, Restored)
	to.wantContents("x", want)

	from.save(&Job{Dir: dir}, Saved)
	to.restore(&Job{Dir: dir, Force: true}, Restored)
	to.wantContents("x", from.contents("x"))
	testkit.Check(t, from.node.Delete(t.Context(), "x"))
	from.save(&Job{Dir: dir, Force: true})
	if left := glob(dir, "exchange-*"); !slices.Equal(left, []string{notes}) {
		t.Errorf("the folder has %q", left)
	}
}

func TestABackupWithADamagedManifestIsReplacedOnlyByForce(t *testing.T) {
	s, dir := natsStore(t), t.TempDir()
	s.commit(define("x", 1, 1, sinks.Direct()), 1, 0)
	s.save(&Job{Dir: dir}, Saved)
	rows := glob(dir, "exchange-*/*")
	testkit.Check(t, os.Truncate(filepath.Join(dir, manifestFile), 100))
	_, err := (&Job{Node: s.node, Dir: dir}).Save(t.Context())
	wantText(t, err, manifestFile, "--force")
	if left := glob(dir, "exchange-*/*"); !slices.Equal(left, rows) {
		t.Errorf("of %q it left %q", rows, left)
	}
	s.save(&Job{Dir: dir, Force: true}, Saved)
	s.restore(&Job{Dir: dir}, Present)
}
