//go:build unix && !race

package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
)

// A client is a node in the test's own process.
type client struct {
	*broker.Node
	t *testing.T
}

func connect(t *testing.T, url string) client {
	t.Helper()
	node, err := broker.Open(t.Context(), broker.Config{URL: url, DeliveryTimeout: patience})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, node.Close()) })
	return client{node, t}
}

func storedExchange(id string, producers int) broker.Exchange {
	return broker.Exchange{ID: id, Stored: true, Producers: make([]string, producers), Consumers: make([]string, 1)}
}

// produce runs one attempt, which sends blocks of about 50 KiB.
func (c client) produce(ex broker.Exchange, producer, blocks int) error {
	sink, err := c.Sink(ex, producer, schema)
	if err != nil {
		return err
	}
	defer sink.Close()
	if err := c.send(sink, ex, producer, blocks); err != nil {
		return err
	}
	return sink.Finish(c.t.Context())
}

func (c client) send(sink sinks.Sink, ex broker.Exchange, producer, blocks int) error {
	for i := range blocks {
		block := makeBlock(ex.ID, int64(producer), int64(i)*blockRows, blockRows)
		err := sink.Send(c.t.Context(), block)
		if block.Release(); err != nil {
			return err
		}
	}
	return nil
}

// holds returns nil if a producer's rows are exactly those of produce.
func (c client) holds(ex broker.Exchange, producer, blocks int) error {
	all, err := c.Sources(ex, 0)
	if err != nil {
		return err
	}
	for _, source := range all {
		defer source.Close()
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	var seen ledger
	for block, err := range all[producer].All(ctx) {
		if err == nil {
			err = seen.enter(ex.ID, block)
		}
		if err != nil {
			return err
		}
	}
	return wantEqual(fmt.Sprint("the rows of producer ", producer), seen[producer].Past, int64(blocks)*blockRows)
}

// states returns the name and the state of all that weir ls lists.
func states(t *testing.T, url string) string {
	t.Helper()
	var listed []struct{ Name, State string }
	out, _ := runWeir(t, url, 0, "ls", "--json")
	testkit.Check(t, json.Unmarshal([]byte(out), &listed))
	return fmt.Sprint(listed)
}
