package jetstream

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

func TestALateAnswerIsNotTakenForThatOfTheNextCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &connection{spare: make(chan mailbox, 1)}
		box := mailbox{&nats.Subscription{Subject: "inbox.*"}, make(chan *nats.Msg, 2)}
		c.spare <- box
		first, _ := c.expect(2)
		first.close()
		second, _ := c.expect(2)
		box.messages <- &nats.Msg{Subject: first.prefix + "0", Data: []byte("late")}
		box.messages <- &nats.Msg{Subject: second.prefix + "0", Data: []byte("own")}
		if m, err := second.next(t.Context(), time.Second); err != nil || string(m.Data) != "own" {
			t.Errorf("got %+v, %v", m, err)
		}

		// The answers to a call that gave up could fill the mailbox.
		_, err := second.next(t.Context(), time.Second)
		if second.close(); !errors.Is(err, errSilent) || len(c.spare) > 0 {
			t.Errorf("after %v, %d mailboxes are kept", err, len(c.spare))
		}
	})
}
