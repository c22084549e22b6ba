package integration

import (
	"errors"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

func openStored(r *rig.Rig) broker.Exchange {
	ex := storedExchange(r, 0, 2, sinks.Hash("id"))
	ex.Open = true
	return ex
}

func TestAnOpenStoredExchangeIsReadOnceItIsSealed(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := openStored(r)
	produce := func(producer int) error { return r.Produce(r.Sink(ex, producer), 100*producer, 2, 50, 5) }
	got := r.ReadAll(r.Sources(ex), func() error {
		r.Check(errors.Join(produce(1), produce(0)))
		if info := lookUp(r, ex); !info.Exchange.Open {
			t.Errorf("before the seal it is %+v", info)
		}
		r.WantErr(r.To.Seal(r.Ctx, ex, 1), weir.ErrMismatch, "producer 1")
		r.Check(errors.Join(r.To.Seal(r.Ctx, ex, 3), r.From.Seal(r.Ctx, ex, 3)))
		r.WantErr(r.To.Seal(r.Ctx, ex, 4), weir.ErrMismatch, "sealed with 3")
		r.WantErr(produce(3), weir.ErrMismatch, "producer 3")
		if info := lookUp(r, ex); info.Exchange.Open || !slices.Equal(info.Pending, []int{2}) || info.TotalRows() != 200 {
			t.Errorf("after the seal it is %+v", info)
		}
		return produce(2)
	})
	r.WantRun(slices.Sorted(slices.Values(slices.Concat(got...))), 300)

	// It is now also an exchange of three producers, and cursors work with either description.
	source := r.Source(lookUp(r, ex).Exchange, 0)
	first := r.Next(source)
	source.Close()
	unread := testkit.Must(r.To.Source(ex, 0, broker.From(source.Cursor())))
	unread.Close()
	for _, cursor := range []sources.Cursor{source.Cursor(), unread.Cursor()} {
		if rest := testkit.Must(readStored(r, ex, 0, broker.From(cursor))); len(first)+len(rest) != len(got[0]) {
			t.Errorf("%d rows came, and then %d, of %d", len(first), len(rest), len(got[0]))
		}
	}
	r.WantIdle()
}

func TestAReaderThatWaitsForASealHearsOfADelete(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := openStored(r)
	r.Check(r.Produce(r.Sink(ex, 0), 0, 1, 1, 1))
	source := r.Source(ex, 0)
	ex.Consumers = ex.Consumers[:1]
	_, err := r.Read(r.Source(ex, 0))
	r.WantErr(err, weir.ErrMismatch, "partitions=2")
	r.Check(r.To.Delete(r.Ctx, ex.Name()))
	_, err = r.Read(source)
	r.WantErr(err, weir.ErrNotFound)
}

func TestAStoredSealSeesAProducerBeyondAGap(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := openStored(r)
	r.Check(errors.Join(r.Produce(r.Sink(ex, 0), 0, 1, 1, 1), r.Produce(r.Sink(ex, 2), 1, 1, 1, 1)))
	r.WantErr(r.To.Seal(r.Ctx, ex, 1), weir.ErrMismatch, "producer 2")
}

func TestAReaderOfAnOpenExchangeThatIsReplacedByAWiderOneFails(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		r := natsRig(t, rig.Small)
		ex := openStored(r)
		r.Check(errors.Join(r.Produce(r.Sink(ex, 0), 0, 1, 50, 1), r.To.Seal(r.Ctx, ex, 1)))
		source := r.Source(ex, 0)
		r.Eventually("it has its producer", func() bool {
			return slices.ContainsFunc(source.Stats().Channels, func(c weir.ChannelStats) bool { return c.Producer == 0 })
		})
		r.Check(r.To.Delete(r.Ctx, ex.Name()))
		r.Check(errors.Join(r.Produce(r.Sink(ex, 0), 0, 1, 50, 1), r.Produce(r.Sink(ex, 1), 50, 1, 50, 1)))
		if sealed {
			r.Check(r.To.Seal(r.Ctx, ex, 2))
		}
		_, err := r.Read(source)
		r.WantErr(err, weir.ErrMismatch, "producers=1")
	}
}

// A restore makes such an exchange of a sealed one.
func TestAnExchangeOfFixedProducersCanBeReadAsAnOpenOne(t *testing.T) {
	r := natsRig(t, rig.Small)
	ex := storedExchange(r, 1, 1, sinks.Direct())
	r.Check(r.Produce(r.Sink(ex, 0), 0, 1, 50, 1))
	ex.Open, ex.Producers = true, nil
	r.WantRun(testkit.Must(readStored(r, ex, 0)), 50)
}

func TestACursorCoversAnOpenExchangeThatWasNotSealedYet(t *testing.T) {
	r := natsRig(t, rig.Small)
	fixed, open := storedExchange(r, 1, 1, sinks.Direct()), storedExchange(r, 0, 1, sinks.Direct())
	open.Open = true
	r.Check(errors.Join(r.Produce(r.Sink(fixed, 0), 0, 1, 50, 1), r.Produce(r.Sink(open, 0), 0, 1, 50, 1)))
	both := sources.Gather(r.Source(fixed, 0), r.Source(open, 0))
	r.Next(both)
	both.Close()
	r.Check(r.To.Seal(r.Ctx, open, 1))
	r.WantRun(testkit.Must(readStored(r, open, 0, broker.From(both.Cursor()))), 50)
}
