//go:build unix

package rpc_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// startNATS is for the nats plugin, which is the JetStream driver, unchanged.
func startNATS(t *testing.T) string {
	t.Helper()
	server := testkit.Must(embedded.Start(t.Context(), embedded.Config{Listen: "127.0.0.1:0", Dir: t.TempDir()}))
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	return server.URL()
}

func (r *rig) node(name, url string) *broker.Node {
	r.t.Helper()
	node, err := broker.Open(r.t.Context(), broker.Config{
		Name: name, URL: url, Drivers: map[string]plugins.Driver{"nats": r.Plugin},
		SendMemory: 2 << 20, ReceiveMemory: 2 << 20, Logger: options(r).Logger,
	})
	testkit.Check(r.t, err)
	r.t.Cleanup(func() { testkit.Check(r.t, node.Close()) })
	return node
}

const blockRows, allRows = 1000, 120_000

// produce sends the numbers below allRows, and calls before with each block's first.
func produce(ctx context.Context, node *broker.Node, ex broker.Exchange, before func(row int)) error {
	schema := arrowblock.Series(
		arrowblock.Column{Name: "n", Type: arrowblock.Int64}, arrowblock.Column{Name: "filler", Type: arrowblock.Text})
	builder := testkit.Must(arrowblock.NewBuilder(schema, arrowblock.BuilderConfig{}))
	defer builder.Release()
	sink, err := node.Sink(ex, 0, schema)
	if err != nil {
		return err
	}
	defer sink.Close()
	filler := strings.Repeat("x", 100)
	for first := 0; first < allRows; first += blockRows {
		before(first)
		for n := first; n < first+blockRows; n++ {
			err = errors.Join(err, builder.Append(n, n, filler))
		}
		block := builder.Build()
		err = errors.Join(err, sink.Send(ctx, block))
		if block.Release(); err != nil {
			return err
		}
	}
	return sink.Finish(ctx)
}

func TestRowsAreExactThoughThePluginsAreKilledFiveTimes(t *testing.T) {
	testkit.Slow(t, "starts processes")
	for name, stored := range map[string]bool{"live": false, "stored": true} {
		t.Run(name, func(t *testing.T) {
			url := startNATS(t)
			rigs := []*rig{install(t, "nats"), install(t, "nats")}
			producer, consumer := rigs[0].node("a", url), rigs[1].node("b", url)
			ex := broker.Exchange{Query: "q", ID: "x", Producers: []string{"a"}, Consumers: []string{"b"}, Stored: stored}
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			group, ctx := errgroup.WithContext(ctx)
			kills := 0
			group.Go(func() error {
				return produce(ctx, producer, ex, func(row int) {
					// The budgets hold far fewer rows than lie between kills.
					if row > 0 && row%(allRows/6) == 0 && rigs[kills%2].signal(syscall.SIGKILL) > 0 {
						kills++
					}
				})
			})
			source := testkit.Must(consumer.Source(ex, 0))
			defer source.Close()
			var rows int64
			group.Go(func() error {
				for block, err := range source.All(ctx) {
					if err != nil {
						return err
					}
					for _, n := range block.Column(1).(*array.Int64).Int64Values() {
						if n != rows {
							return errors.New("a row is out of place")
						}
						rows++
					}
				}
				return nil
			})
			if err := group.Wait(); err != nil || rows != allRows || kills != 5 {
				t.Errorf("%d rows after %d kills: %v", rows, kills, err)
			}
		})
	}
}

func TestEveryMethodOfAStoreCrosses(t *testing.T) {
	r, ctx := install(t, "nats"), t.Context()
	o := options(r)
	o.URL = startNATS(t)
	store := testkit.Must(r.OpenStore(ctx, o))
	defer func() { testkit.Check(t, store.Close()) }()
	same := func(got, want any) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}

	volume := testkit.Must(store.Create(ctx, plugins.Volume{Name: "v", Generation: "g", Label: "é"}))
	same(volume, plugins.Volume{Name: "v", Generation: "g", Label: "é", Replicas: 1})
	found := testkit.Must(store.Find(ctx, "v"))
	same(found.Bytes > 0, true) // the stream holds a copy of the label
	volume.Bytes = found.Bytes
	same(found, volume)
	same(testkit.Must(store.List(ctx)), []plugins.Volume{volume})

	same(testkit.Must(store.Get(ctx, volume, "k")), []byte(nil))
	same(testkit.Must(store.Claim(ctx, volume, "k", []byte("first"))), []byte("first"))
	same(testkit.Must(store.Claim(ctx, volume, "k", []byte("second"))), []byte("first"))
	same(testkit.Must(store.Get(ctx, volume, "k")), []byte("first"))

	frames := make([]plugins.Frame, 12) // over 4 MiB in one call
	for i := range frames {
		frames[i] = plugins.Frame{Channel: "a.b.0.0", Payload: make([]byte, 512<<10+i)}
	}
	testkit.Check(t, store.Append(ctx, volume, frames))
	testkit.Check(t, store.Shrink(ctx, volume))
	first := testkit.Must(store.Read(ctx, volume, "a.b.0.0", "", 1))
	same(len(first), 1)
	same(len(testkit.Must(store.Read(ctx, volume, "a.b.0.0", first[0].Position, 8<<20))[0].Payload), 512<<10+1)
	same(testkit.Must(store.Find(ctx, "v")).Bytes > 6<<20, true)
	testkit.Check(t, store.Drop(ctx, volume, "a.b"))
	same(len(testkit.Must(store.Read(ctx, volume, "a.b.0.0", "", 1))), 0)

	testkit.Check(t, store.Delete(ctx, volume))
	if _, err := store.Find(ctx, "v"); !errors.Is(err, plugins.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
