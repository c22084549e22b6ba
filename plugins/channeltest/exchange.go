package channeltest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/plugins"
)

const smallBudget = 1 << 20

// exchangeChecks run Weir's core over the transport.
var exchangeChecks = []check{
	{"rows arrive once and in order", underExchanges, onCluster("shuffled rows between two nodes, in both directions and from each to itself", checkOrder)},
	{"a slow reader holds its producer back", underExchanges, onCluster("sent rows that were read only once the producer had to wait", checkBackpressure)},
	{"a row may be bigger than a frame", underExchanges, onCluster("sent rows of 3 MiB", checkOversize)},
	{"1,000 columns pass in frames of 4 KiB", underExchanges, checkWide},
	{"a reader may close early", underExchanges, onCluster("closed a source after its first block", checkEarlyClose)},
	{"an abort carries its cause", underExchanges, onCluster("aborted each end of a channel", checkAbort)},
}

const underExchanges = "A channel type may lose, repeat, reorder, delay or damage frames, but lets enough through for Weir's exchanges to work."

func onCluster(did string, run func(*cluster) error) func(*trial) {
	return func(t *trial) { t.runExchanges(t.driver, smallBudget, did, run) }
}

func (t *trial) runExchanges(driver plugins.Driver, budget int64, did string, run func(*cluster) error) {
	if c, err := t.cluster(driver, budget); t.wantNoError("opened two nodes", err) {
		err := run(c)
		t.want(err == nil, did, "the same as over any other channel type", "%v", err)
	}
}

// checkOrder has channels in both directions, and from each node to itself.
func checkOrder(c *cluster) error {
	ex := c.exchange(2, 3)
	ex.Producers[1], ex.Consumers[0], ex.NoLocal = c.nodes[1].Name(), c.nodes[0].Name(), true
	return c.shuffle(ex, newTable(1, 50), 20, 500)
}

func checkBackpressure(c *cluster) error {
	const blocks, rows = 40, 100
	tb := newTable(1, 1000)
	sink, source, err := c.ends(c.exchange(1, 1), tb)
	if err != nil {
		return err
	}
	source.Ready() // begins to read, and takes nothing
	var producer errgroup.Group
	producer.Go(func() error { return errors.Join(tb.send(c.ctx, sink, 0, blocks, rows), sink.Finish(c.ctx)) })
	blocked := c.until(func() bool {
		return sink.Stats().Channels[0].Blocked > 300*time.Millisecond && source.Stats().Channels[0].Held > 0
	})
	if sent := sink.Stats().Channels[0].Rows; !blocked || sent*1000 > smallBudget {
		sink.Close()
		return errors.Join(fmt.Errorf("the producer did not stop at its budget: it sent %d rows", sent), producer.Wait())
	}
	ids, err := tb.read(c.ctx, source)
	if err := errors.Join(err, producer.Wait()); err != nil {
		return err
	}
	return wantAll([][]int64{ids}, 1, blocks*rows)
}

func checkOversize(c *cluster) error { return c.shuffle(c.exchange(1, 1), newTable(1, 3<<20), 2, 1) }

// narrowed is a driver with the smallest frames allowed.
type narrowed struct{ plugins.Driver }

type narrowTransport struct{ plugins.Transport }

func (n narrowed) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	transport, err := n.Driver.Open(ctx, options)
	return narrowTransport{transport}, err
}

func (narrowTransport) MaxFrame() int { return plugins.MinFrame }

func checkWide(t *trial) {
	t.runExchanges(narrowed{t.driver}, 16*smallBudget, "sent rows of 1,000 columns in the smallest frames", func(c *cluster) error {
		return c.shuffle(c.exchange(1, 2), newTable(999, 3), 4, 20)
	})
}

func checkEarlyClose(c *cluster) error {
	tb := newTable(1, 100)
	sink, source, err := c.ends(c.exchange(1, 1), tb)
	if err != nil {
		return err
	}
	var producer errgroup.Group
	producer.Go(func() (err error) {
		for err == nil && !sink.State().Terminal() {
			err = tb.send(c.ctx, sink, 0, 1, 100)
		}
		return errors.Join(err, sink.Err())
	})
	block, err := source.Next(c.ctx)
	block.Release()
	source.Close()
	return errors.Join(err, producer.Wait())
}

func checkAbort(c *cluster) error {
	tb, cause := newTable(1, 10), errors.New("the cause")
	for _, side := range []string{"producer", "reader"} {
		ex := c.exchange(1, 1)
		ex.Query = side
		sink, source, err := c.ends(ex, tb)
		if err == nil {
			err = tb.send(c.ctx, sink, 0, 1, 10)
		}
		if err != nil {
			return err
		}
		if side == "producer" {
			sink.Abort(cause)
			_, err = tb.read(c.ctx, source)
		} else {
			source.Abort(cause)
			err = sink.Finish(c.ctx)
		}
		if !errors.Is(err, weir.ErrAborted) || !strings.Contains(err.Error(), cause.Error()) {
			return errors.Join(fmt.Errorf("the %s aborted, and the other end did not get its cause", side), err)
		}
	}
	return nil
}
