package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/sinks"
)

// maxLateProducers bounds the producers of an open exchange that is live. Each source has a bit for each.
const maxLateProducers = 1 << 20

// producerLimit returns the first number that no producer can have.
func (ex Exchange) producerLimit() int {
	switch {
	case !ex.Open:
		return len(ex.Producers)
	case ex.Stored:
		return MaxPartitions
	default:
		return maxLateProducers
	}
}

// A live seal is a producer with no rows, whose number is negative and tells the total. So it
// reaches every partition as any channel does. sealNumber turns each of the two into the other.
func sealNumber(n int) int { return -n - 1 }

// Seal says how many producers an open exchange has in all. They have the numbers from 0 up to that,
// and need not have finished, or begun. Any one node may call it, once.
//
// It waits until every partition's source has heard, or the store has. Those fail with
// [weir.ErrMismatch] if there is a producer with a higher number.
func (n *Node) Seal(ctx context.Context, ex Exchange, producers int) error {
	p, err := n.plans.check(ex)
	switch {
	case err != nil:
		return err
	case !ex.Open:
		return ex.wrap(errors.New("only an open exchange is sealed"))
	case producers < 0 || producers > ex.producerLimit() || ex.Stored && producers == 0:
		return ex.wrap(fmt.Errorf("it cannot have %d producers; the limit is %d, and a stored one needs a producer for its schema", producers, ex.producerLimit()))
	case ex.Stored:
		store, err := n.store(ex.Via)
		if err == nil {
			err = store.Seal(ctx, ex.definition(), ex.Replicas, producers)
		}
		return ex.wrap(err)
	}
	p.Route = sinks.Direct() // as the seal has none of the route's columns
	seal, err := n.openSink(p, sealNumber(producers), framing.NoColumns, nil)
	if err != nil {
		return err
	}
	defer seal.Close()
	select { // It has no end of its own: each source closes its channel, or aborts it.
	case <-seal.Done():
		return seal.Err()
	case <-ctx.Done():
		return ex.wrap(fmt.Errorf("waiting for its sources to hear of the seal: %w", ctx.Err()))
	}
}

// admit gives a live source of an open exchange a producer, or its seal.
func admit(roster wiring.Roster, id weir.ChannelID, peer string, connect wiring.Connect) {
	if id.Producer >= 0 {
		roster.Join(peer, connect, id.Producer)
		return
	}
	seal, _ := connect(id)
	err := seal.Status().Err
	if errors.Is(err, weir.ErrMismatch) {
		roster.Fail(err)
	} else if err := roster.Seal(sealNumber(id.Producer)); err != nil { // its number holds even if its caller gave up
		seal.Abort(err)
	}
	seal.Close()
}

// joinStored gives a stored source of an open exchange all its producers, once that is sealed.
func joinStored(ctx context.Context, store *stored.Client, ex Exchange, reading stored.Reading, w wiring.Source, roster wiring.Roster) {
	sealed, err := store.AwaitSeal(ctx, ex.definition())
	if err != nil {
		roster.Fail(ex.wrap(err))
		return
	}
	producers := make([]int, sealed.Producers)
	for i := range producers {
		producers[i] = i
	}
	roster.Join("", storedConnect(store.NewReader(sealed, reading, w.Account)), producers...)
	_ = roster.Seal(sealed.Producers) // which fails only if the source has
}
