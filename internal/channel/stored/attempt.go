package stored

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// An attempt is one run of a producer, as the store sees it. One goroutine uses it.
//
// Beside its rows it writes a ticket: a log with an empty frame for each stage that it reaches.
// It commits only while the ticket is whole. So it cannot commit to a store that has gone back
// in time, and a later attempt can stop it by dropping the ticket.
type attempt struct {
	client   *Client
	producer int
	id       string
	x        Exchange // set by begin

	announced bool // it has begun to write, and so has something to withdraw
	// mayHaveWon says that its commit was sent and not refused. Readers may then be using its rows.
	mayHaveWon bool
	beatAt     time.Time
	// repeated has the logs to which a frame was sent twice, so that their length proves nothing.
	repeated map[string]bool
	evicted  map[string]bool // the attempts that have given way to this one
}

// The stages of an attempt, which are the sequence numbers in its ticket.
const (
	stageBegun      = iota
	stageWritten    // the store has acknowledged all its rows
	stageCommitting // and also its Committing beat
	stages
)

func newAttempt(c *Client, producer int) *attempt {
	return &attempt{client: c, producer: producer, id: newID(), repeated: map[string]bool{}, evicted: map[string]bool{}}
}

func (a *attempt) prefix(kind string) string { return logPrefix(kind, a.producer, a.id) }

// begin creates the exchange or checks it, and announces the attempt.
func (a *attempt) begin(ctx context.Context, output Output) error {
	if err := a.client.join(ctx, &a.x, output, a.withRoom); err != nil {
		return err
	}
	if err := a.withinSeal(ctx); err != nil {
		return err
	}
	if err := a.stillNeeded(ctx); err != nil {
		return err
	}
	// The ticket is there before anybody can hear of the attempt, and so before anybody drops it.
	a.announced = true
	if err := a.stampTicket(ctx, stageBegun); err != nil {
		return err
	}
	return a.withRoom(ctx, func() error { return a.beat(ctx, beat{Ticket: true}) })
}

// stillNeeded spares an attempt that cannot win any more its work.
func (a *attempt) stillNeeded(ctx context.Context) error {
	commit, err := a.client.get(ctx, a.x, commitKey(a.producer))
	if commit != nil {
		return weir.ErrSuperseded
	} else if a.x.expired() {
		return weir.ErrNotFound
	}
	return err
}

func (a *attempt) append(ctx context.Context, frames ...plugins.Frame) error {
	return a.client.retry(ctx, func(ctx context.Context) error {
		err := a.client.store.Append(ctx, a.x.Volume, frames)
		if err != nil {
			for _, f := range frames {
				a.repeated[f.Channel] = true
			}
		}
		return err
	})
}

// write stores the next frames of some channels.
func (a *attempt) write(ctx context.Context, frames []plugins.Frame) error {
	wasFull := false
	return a.withRoom(ctx, func() (err error) {
		if wasFull && len(a.evicted) > 0 { // there may be no room for a second copy of those that got in
			if frames, err = a.withoutStored(ctx, frames); err != nil {
				return err
			}
		}
		wasFull = true
		return a.append(ctx, frames...)
	})
}

func (a *attempt) stampTicket(ctx context.Context, stage uint64) error {
	f := plugins.Frame{Channel: logName(a.prefix(ticketLogs), 0)}
	wire.AddNumber(&f, "Seq", stage)
	wire.Seal(&f)
	return a.withRoom(ctx, func() error { return a.append(ctx, f) })
}

func (a *attempt) beat(ctx context.Context, b beat) error {
	b.Attempt, a.beatAt = a.id, time.Now()
	if b.Failure == "" {
		b.Timeout = a.client.timeouts.Peer
	}
	f := plugins.Frame{Channel: statusLog(a.producer), Payload: encode(b)}
	wire.Seal(&f)
	return a.append(ctx, f)
}

// keepAlive tells followers that the attempt lives, unless it cannot win any more.
func (a *attempt) keepAlive(ctx context.Context) error {
	if err := a.stillNeeded(ctx); err != nil {
		return err
	}
	// Another producer may have filled the store for a moment. Only rows are worth failing for.
	if err := a.beat(ctx, beat{}); !errors.Is(err, weir.ErrStoreFull) {
		return err
	}
	return nil
}

// explain looks for what lies behind the failure of an attempt.
func (a *attempt) explain(ctx context.Context, err error) error {
	if errors.Is(err, errLost) && !a.mayHaveWon {
		// A winner drops the rows of the others, and so does a delete.
		for _, cause := range []error{a.client.stillThere(ctx, a.x), a.stillNeeded(ctx)} {
			if errors.Is(cause, weir.ErrNotFound) || errors.Is(cause, weir.ErrSuperseded) {
				err = cause
				break
			}
		}
	}
	if errors.Is(err, weir.ErrNotFound) {
		return errGone
	}
	return err
}

// drop removes the logs of one kind of one of the producer's attempts.
func (a *attempt) drop(ctx context.Context, kind, attempt string) error {
	return a.client.drop(ctx, a.x, logPrefix(kind, a.producer, attempt))
}

// dropLosers removes the producer's other attempts, which may have crashed.
func (a *attempt) dropLosers(ctx context.Context) error {
	losers := map[string]bool{}
	_, err := a.client.beats(ctx, a.x, a.producer, "", func(b beat) { losers[b.Attempt] = true })
	delete(losers, a.id)
	for loser := range losers {
		err = errors.Join(err, a.drop(ctx, dataLogs, loser))
	}
	return errors.Join(err, a.client.shrink(ctx, a.x))
}

// withdraw tells followers why the attempt stopped, and removes its rows.
func (a *attempt) withdraw(ctx context.Context, cause error) error {
	if !a.announced || a.mayHaveWon {
		return nil
	}
	text := cause.Error()
	last := beat{Failure: strings.ToValidUTF8(text[max(0, len(text)-512):], "")}
	dropped := a.drop(ctx, dataLogs, a.id) // first, as the store may be full
	return errors.Join(dropped, a.beat(ctx, last), a.client.shrink(ctx, a.x))
}
