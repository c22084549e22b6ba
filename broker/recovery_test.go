package broker_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func wantCode(r *rig.Rig, err error, want weir.CodeError) {
	r.Helper()
	if got, ok := errors.AsType[*weir.CodeError](err); !ok || *got != want {
		r.Errorf("%.300v has the code %.300v, want %.300v", err, got, &want)
	}
}

// hidingError wraps an error without quoting it.
type hidingError struct{ error }

func (hidingError) Error() string   { return "it failed" }
func (e hidingError) Unwrap() error { return e.error }

func TestACausesCodeIsFoundWhereverTheTasksRun(t *testing.T) {
	rig.Everywhere(t, broker.Config{}, func(r *rig.Rig) {
		long := strings.Repeat("é", 5000)
		for _, c := range []struct {
			code weir.CodeError
			wrap func(error) error
		}{
			{weir.CodeError{}, func(err error) error { return err }},
			{weir.CodeError{Code: -7, Detail: "split 3\x00\xff"}, func(err error) error { return hidingError{err} }},
			{weir.CodeError{Code: 1 << 30, Detail: long[:1024]}, func(err error) error { return fmt.Errorf("%s: %w (%[1]s)", long, err) }},
			{weir.CodeError{Code: 2, Detail: "eof"}, func(err error) error { return errors.Join(err, io.EOF) }},
		} {
			// From one reader back to the producer, and on to the other reader.
			ex := r.Exchange(1, 2, sinks.RoundRobin())
			sink, readers := r.Sink(ex, 0), r.Sources(ex)
			readers[0].Abort(c.wrap(&c.code))
			_, err := r.Read(readers[1])
			r.WantErr(err, weir.ErrAborted)
			wantCode(r, err, c.code)
			wantCode(r, sink.Err(), c.code)
		}
		sink, source := r.Pipe()
		sink.Abort(rig.ErrBoom)
		_, err := r.Read(source)
		if got, ok := errors.AsType[*weir.CodeError](err); ok {
			r.Errorf("a plain cause has the code %v", got)
		}
	})
}

func TestEvictFailsAPeersChannelsAtOnceAndLetsItComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wire := new(testkit.Wire)
		r := rig.OnWire(t, broker.Config{}, wire)
		third := r.Node("third")
		between := func(from, to *broker.Node) broker.Exchange {
			ex := r.Exchange(1, 1, sinks.Direct())
			ex.Producers, ex.Consumers = []string{from.Name()}, []string{to.Name()}
			return ex
		}
		running, reading := r.Pipe()
		whole, complete := r.Pipe()
		r.Check(r.Send(whole, 0, 5, 1))
		whole.CloseSend()
		unmatched := testkit.Must(r.To.Sink(between(r.To, r.From), 0, rig.Schema))
		ex := between(third, r.To)
		bystander, unharmed := testkit.Must(third.Sink(ex, 0, rig.Schema)), r.Source(ex, 0)
		time.Sleep(time.Second)

		wire.Fail(rig.ErrBoom) // nothing more gets through
		start, cause := time.Now(), weir.CodeError{Code: 9, Detail: "killed"}
		r.To.Evict("nobody", nil)
		r.To.Evict("from", &cause)
		_, err := r.Read(reading)
		for _, err := range []error{err, unmatched.Finish(r.Ctx)} {
			r.WantErr(err, weir.ErrPeerLost, `"from" was evicted`)
			wantCode(r, err, cause)
		}
		r.WantRun(testkit.Must(r.Read(complete)), 5)
		if waited := time.Since(start); waited != 0 {
			t.Errorf("it took %s", waited)
		}

		// The node was alive after all. Its old channel fails, and new ones work.
		wire.Fail(nil)
		r.WantErr(r.Produce(running, 0, 1, 1, 1), weir.ErrPeerLost)
		again, source := r.Pipe()
		r.Check(errors.Join(r.Send(again, 0, 1, 1), r.Send(bystander, 0, 1, 1)))
		r.WantRun(r.Next(source), 1)
		r.WantRun(r.Next(unharmed), 1)
	})
}
