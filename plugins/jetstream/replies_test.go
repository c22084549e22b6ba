package jetstream

import (
	"testing"

	"github.com/nats-io/nats.go"
)

func TestAnAnswerReachesOnlyItsOwnCall(t *testing.T) {
	b := &switchboard{prefix: "inbox."}
	var calls []replies
	for range 12 {
		calls = append(calls, b.expect(2))
	}
	calls[1].close()
	for _, subject := range []string{calls[0].subject + "1", calls[1].subject + "1", calls[10].subject, "inbox.1"} {
		b.deliver(&nats.Msg{Subject: subject})
	}
	for i, call := range calls {
		if want := map[int]int{0: 1, 10: 1}[i]; len(call.messages) != want {
			t.Errorf("call %d got %d answers, want %d", i, len(call.messages), want)
		}
	}
}
