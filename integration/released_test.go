//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// What these tests read was written by the release that began its format, and is never written again.

func TestStoredFormat1StillOpensOnNATS(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("data"), os.DirFS("testdata/format-1/nats")))
	sh.serveData()
	if got := fmt.Sprint(sh.listed()); got != "[{half done incomplete 2 [1]} {pets complete 5 []} {ticks complete 600 []}]" {
		t.Errorf("it lists %s", got)
	}
	got := sh.receivedParts("pets", 2)
	slices.Sort(got[0])
	slices.Sort(got[1])
	if fmt.Sprint(got) != "[[cat|3.5 cat|4.5 dog|null hen|2.5] [ant|0.001]]" {
		t.Errorf("it has %v", got)
	}
	sh.wantTicks(sh.path("data"))
	sh.write("more.csv", "kind,weight\nfish,0.1\n")
	if sh.ok("send", "half done", "more.csv", "--producer", "1", "--producers", "2"); len(sh.received("half done")) != 3 {
		t.Error("it could not be completed")
	}
}

func TestStoredFormat2StillOpens(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("data"), os.DirFS("testdata/format-2/nats")))
	sh.serveData()
	if got := fmt.Sprint(sh.listed()); got != "[{ranked complete 6 []} {sealed complete 2 []} {unsealed open 0 []}]" {
		t.Errorf("it lists %s", got)
	}
	if got := fmt.Sprint(sh.receivedParts("ranked", 2), len(sh.received("sealed"))); got != "[[null|9 dog|5 cat|1] [cat|2 cat|3 ant|0]] 2" {
		t.Errorf("it has %s", got)
	}
	for _, args := range []string{"recv unsealed --timeout 1s", "backup saved"} {
		if stdout, stderr, code := sh.run(words(args)...); code != 1 || !strings.Contains(stdout+stderr, "sealed") {
			t.Errorf("%s exits with %d, and says %q and %q", args, code, stdout, stderr)
		}
	}
}

// Two producers added the numbers up to 400 in turns of 100, and the first turn was trimmed.
func TestStoredFormat3StillOpens(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"nats", "redis"} {
		sh := newShell(t)
		testkit.Check(t, os.CopyFS(sh.path("data"), os.DirFS("testdata/format-3/"+store)))
		if store == "redis" {
			sh.url = testkit.Redis(t, "--dir", sh.path("data"))
		} else {
			atEnd := url.QueryEscape(page(sh.path("data/cursor.json")))
			if _, body := sh.get(sh.serveData().HTTP + "/exchanges/feed/partitions/0?format=csv&from=" + atEnd); string(body) != "n,word\n" {
				t.Errorf("after its cursor it has %q", body)
			}
		}
		sh.wantNumbers(sh.received("feed"), 100, 400)
		sh.write("more.csv", numbersCSV(300, 410))
		sh.ok(words("send feed more.csv --continuous --by n --partitions 2 --producers 2 --producer 1 --resume")...)
		sh.wantNumbers(sh.received(words("feed --reader archive")...), 300, 410)
	}
}

func TestStoredFormat1StillOpensOnRedis(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Check(t, os.CopyFS(sh.path("data"), os.DirFS("testdata/format-1/redis")))
	sh.url = testkit.Redis(t, "--dir", sh.path("data"))
	sh.wantTicks(sh.path("data"))
}

// wantTicks checks a sorted exchange of the numbers up to 600, in two ranges of time. One
// producer sent the even ones with zstd, and the other the odd ones with lz4.
func (sh *shell) wantTicks(dir string) {
	sh.Helper()
	node := testkit.Must(broker.Open(sh.Context(), broker.Config{URL: sh.url, PluginDir: pluginDir(sh)}))
	defer func() { testkit.Check(sh, node.Close()) }()
	ex := testkit.Must(node.Lookup(sh.Context(), "ticks")).Exchange
	want := func(partition, first, step int, options ...broker.SourceOption) {
		sh.Helper()
		n := first
		for block, err := range testkit.Must(node.Source(ex, partition, options...)).All(sh.Context()) {
			testkit.Check(sh, err)
			for row := range block.Len() {
				if got := block.Column(1).ValueStr(row) + " " + block.Column(2).ValueStr(row); got != fmt.Sprintf("%d word-%d", n, n%3) {
					sh.Fatalf("got %s for number %d", got, n)
				}
				n += step
			}
		}
		if n != first+300 {
			sh.Errorf("partition %d stops before %d", partition, n)
		}
	}
	want(0, 0, 1)
	want(1, 300, 1)
	// The cursor is past the even numbers.
	want(0, 1, 2, broker.From(sources.Cursor(testkit.Must(os.ReadFile(dir+"/cursor.json")))))
}

// A take is a frame that a node sent, and when.
type take struct {
	At      time.Duration
	Control bool
	Channel string
	Headers []plugins.Header
	Payload []byte
}

// The recording is of node "from", in a bubble, where incarnations and so nonces repeat.
func TestWhatANodeOfProtocol1SentIsStillRead(t *testing.T) {
	t.Parallel()
	var takes []take
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile("testdata/protocol-1.json")), &takes))
	synctest.Test(t, func(t *testing.T) {
		wire, start := &testkit.Wire{}, time.Now()
		r := rig.OnWire(t, broker.Config{}, wire)
		r.Check(r.From.Close())
		plain, sorted, aborted := recordedExchanges()
		readers := []*sources.Source{r.Source(plain, 0), r.Source(sorted, 0), r.Source(aborted, 0)}
		player := testkit.Must(wire.Open(r.Ctx, plugins.Options{Node: "from"}))
		var watermarks, times []int64
		for _, f := range takes {
			time.Sleep(f.At - time.Since(start))
			r.Check(player.Send(r.Ctx, "to", []plugins.Frame{{Control: f.Control, Channel: f.Channel, Headers: f.Headers, Payload: f.Payload}}))
			synctest.Wait()
			for block, err := readers[1].TryNext(); err == nil; block, err = readers[1].TryNext() {
				if watermark, ok := block.Watermark(); ok {
					watermarks = append(watermarks, watermark)
				}
				times = append(times, block.Times()...)
				block.Release()
			}
		}
		r.WantRun(testkit.Must(r.Read(readers[0])), 60)
		if r.WantEnd(readers[1]); !slices.Equal(watermarks, []int64{-5}) || len(times) != 500 || times[499] != 1 {
			t.Errorf("the sorted exchange had the watermarks %v and the times %v", watermarks, times)
		}
		_, err := r.Read(readers[2])
		r.WantErr(err, weir.ErrSchema, "boom")
	})
}

// recordedExchanges set every field of a live exchange between them, as its hash is in each frame.
func recordedExchanges() (plain, sorted, aborted broker.Exchange) {
	plain = broker.Exchange{Query: "q", ID: "plain", Producers: []string{"from"}, Consumers: []string{"to"}, Route: sinks.Hash("id")}
	plain.Route.Seed = new(uint64(7))
	sorted, aborted = plain, plain
	sorted.ID, sorted.Route, sorted.Order, sorted.Compression = "sorted", sinks.TimeBucket(time.Hour), arrowblock.Descending, broker.Zstd
	aborted.ID, aborted.Route, aborted.Via, aborted.NoLocal = "<é> & more", sinks.Range[int]("id"), "wire", true
	return plain, sorted, aborted
}
