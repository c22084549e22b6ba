package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestABadConfigIsRefused(t *testing.T) {
	for want, config := range map[string]broker.Config{
		"Name":             {},
		"negative":         {Name: "a", SendMemory: -1},
		"between 0 and 1":  {Name: "a", EndShare: 2},
		"nats://, tcp://":  {Name: "a", URL: "kafka://x"},
		"no scheme":        {Name: "a", URL: "somewhere"},
		"URL is malformed": {Name: "a", URL: "nats://me:secret@%"},
	} {
		if _, err := broker.Open(t.Context(), config); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARefusedSinkLeavesItsIDFree(t *testing.T) {
	node := testkit.Must(broker.Open(t.Context(), broker.Config{Name: "a"}))
	defer func() { testkit.Check(t, node.Close()) }()
	good := broker.Exchange{Query: "q", ID: "x", Producers: []string{"a"}, Consumers: []string{"a"}}
	for want, spoil := range map[string]func(*broker.Exchange){
		"needs an ID":          func(ex *broker.Exchange) { ex.ID = "" },
		"at least one":         func(ex *broker.Exchange) { ex.Consumers = nil },
		`belongs on node "b"`:  func(ex *broker.Exchange) { ex.Producers = []string{"b"} },
		"has no URL":           func(ex *broker.Exchange) { ex.Consumers = []string{"b"} },
		`choose from ["time"]`: func(ex *broker.Exchange) { ex.Route = sinks.Hash("device") },
		`no route "ring"`:      func(ex *broker.Exchange) { ex.Route.Kind = "ring" },
		"WithRouter":           func(ex *broker.Exchange) { ex.Route = sinks.Custom() },
	} {
		ex := good
		spoil(&ex)
		if _, err := node.Sink(ex, 0, arrowblock.Series()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := node.Source(good, 1); !strings.Contains(fmt.Sprint(err), "no partition 1") {
		t.Errorf("got %v", err)
	}
	testkit.Must(node.Sink(good, 0, arrowblock.Series())).Close()
}
