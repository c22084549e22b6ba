package backup

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/embedded"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/plugins/redis"
	"github.com/weir/weir/sinks"
)

// A store is a server of a test's own, and a node on it.
type store struct {
	*testing.T
	config broker.Config
	node   *broker.Node
}

func natsStore(t *testing.T) *store {
	t.Helper()
	server, err := embedded.Start(t.Context(), embedded.Config{MaxStore: 1 << 30})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	return openStore(t, broker.Config{URL: server.URL(), Drivers: server.Drivers()})
}

func redisStore(t *testing.T) *store {
	t.Helper()
	return openStore(t, broker.Config{URL: testkit.Redis(t), Drivers: map[string]plugins.Driver{"redis": redis.Driver{}}})
}

func openStore(t *testing.T, config broker.Config) *store {
	t.Helper()
	node, err := broker.Open(t.Context(), config)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, node.Close()) })
	return &store{t, config, node}
}

// A hook runs before each read of rows and each commit, whose log or key it is
// given. Its error takes the place of the call.
type hook func(name string) error

// hooked returns another node on the same NATS server.
func (s *store) hooked(before hook) *store {
	config := s.config
	config.Drivers = map[string]plugins.Driver{"nats": hookedDriver{config.Drivers["nats"].(plugins.StoreDriver), before}}
	return openStore(s.T, config)
}

type hookedDriver struct {
	plugins.StoreDriver
	before hook
}

func (d hookedDriver) OpenStore(ctx context.Context, options plugins.Options) (plugins.Store, error) {
	store, err := d.StoreDriver.OpenStore(ctx, options)
	return hookedStore{store, d.before}, err
}

type hookedStore struct {
	plugins.Store
	before hook
}

func (s hookedStore) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	if strings.HasPrefix(log, "data.") {
		if err := s.before(log); err != nil {
			return nil, err
		}
	}
	return s.Store.Read(ctx, v, log, after, maxBytes)
}

func (s hookedStore) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	if strings.HasPrefix(key, "commit.") {
		if err := s.before(key); err != nil {
			return nil, err
		}
	}
	return s.Store.Claim(ctx, v, key, value)
}

// table has a time, a key, and a dictionary that differs from block to block.
var table = arrow.NewSchema([]arrow.Field{
	{Name: "time", Type: arrowblock.Int64, Nullable: true},
	{Name: "key", Type: arrowblock.Int32, Nullable: true},
	{Name: "word", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowblock.Text}, Nullable: true},
}, new(arrow.NewMetadata([]string{arrowblock.TimeKey}, []string{"time"})))

func define(name string, producers, partitions int, route sinks.Route) broker.Exchange {
	return broker.Exchange{ID: name, Stored: true, Producers: make([]string, producers), Consumers: make([]string, partitions), Route: route}
}

// begin sends a producer's rows, which depend on the seed, and does not commit them.
func (s *store) begin(ex broker.Exchange, schema *arrow.Schema, producer int, seed uint64) *sinks.Shuffle {
	s.Helper()
	const blocks, rows = 5, 40
	var options []sinks.Option
	if ex.Route.Kind == sinks.KindCustom {
		options = append(options, sinks.WithRouter(func(_ arrowblock.Block, partitions []int32) error {
			for i := range partitions {
				partitions[i] = int32(i % 2)
			}
			return nil
		}))
	}
	sink := testkit.Must(s.node.Sink(ex, producer, schema, options...))
	s.Cleanup(sink.Close)
	rng := rand.New(rand.NewPCG(seed, uint64(producer)))
	for b := range blocks {
		times := make([]int64, rows)
		for i := range times {
			times[i] = int64(b*rows+i) * 1000
			if ex.Order == arrowblock.Descending {
				times[i] = -times[i]
			}
		}
		block := arrowblock.New(testkit.WithColumn(testkit.Random(memory.DefaultAllocator, schema, rows, rng), times))
		send := sink.Send
		if ex.Route.Kind == sinks.KindDirect {
			send = sink.Channel(len(ex.Consumers) - 1 - b%min(2, len(ex.Consumers))).Send
		}
		testkit.Check(s, send(s.Context(), block))
	}
	return sink
}

func (s *store) commit(ex broker.Exchange, seed uint64, producers ...int) {
	s.Helper()
	for _, producer := range producers {
		testkit.Check(s, s.begin(ex, table, producer, seed).Finish(s.Context()))
	}
}

// contents is all of an exchange that a backup keeps, but for its expiry.
type contents struct {
	Exchange broker.Exchange
	Schema   string
	Pending  []int
	Rows     map[[2]int][]string // by producer and partition
}

func (s *store) contents(name string) contents {
	s.Helper()
	info, err := s.node.Lookup(s.Context(), name)
	testkit.Check(s, err)
	c := contents{info.Exchange, fmt.Sprint(info.Schema), info.Pending, map[[2]int][]string{}}
	c.Exchange.TTL, c.Exchange.Replicas = 0, 0
	for partition := range info.Rows {
		for producer, source := range testkit.Must(s.node.Sources(info.Exchange, partition)) {
			if !slices.Contains(info.Pending, producer) {
				for block, err := range source.All(s.Context()) {
					testkit.Check(s, err)
					if at := [2]int{producer, partition}; block.Len() > 0 {
						c.Rows[at] = append(c.Rows[at], testkit.Rows(block.Record())...)
					}
				}
			}
			source.Close()
		}
	}
	return c
}

func (s *store) wantContents(name string, want contents) {
	s.Helper()
	if got := s.contents(name); !reflect.DeepEqual(got, want) {
		s.Errorf("exchange %q holds\n%.600s\nwant\n%.600s", name, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *store) names() (names []string) {
	for _, info := range testkit.Must(s.node.List(s.Context())) {
		names = append(names, info.Exchange.Name())
	}
	return names
}

// save and restore run a job, and want a state for each exchange.
func (s *store) save(j *Job, want ...State) []Result {
	s.Helper()
	return s.run(j, j.Save, want)
}

func (s *store) restore(j *Job, want ...State) []Result {
	s.Helper()
	return s.run(j, j.Restore, want)
}

func (s *store) run(j *Job, work func(context.Context) ([]Result, error), want []State) []Result {
	s.Helper()
	j.Node = s.node
	results, err := work(s.Context())
	testkit.Check(s, err)
	if !slices.EqualFunc(results, want, func(r Result, state State) bool { return r.State == state }) {
		s.Fatalf("the results are %+v, want %v", results, want)
	}
	return results
}

func wantText(t *testing.T, got any, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(got), text) {
			t.Errorf("%v does not say %q", got, text)
		}
	}
}

func glob(dir, pattern string) []string {
	return testkit.Must(filepath.Glob(filepath.Join(dir, pattern)))
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := t.TempDir()
	testkit.Check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}
