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
