package sinks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/framing"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/testkit"
)

// A recorder is a channel that notes what it is given: the rows of each message, and the rest by name.
type recorder struct {
	channel.Writer
	busy bool
	got  []string
}

func (r *recorder) Push(m channel.Message) {
	r.got, r.busy = append(r.got, fmt.Sprint(m.Rows)), true
	m.Release()
}

func (r *recorder) Held() int64 {
	if r.busy {
		return 1
	}
	return 0
}

type (
	remoteRecorder struct{ *recorder }
	storedRecorder struct{ *recorder }
)

func (r remoteRecorder) FrameSize() int           { return 0 }
func (r remoteRecorder) PushWatermark(time int64) { r.got = append(r.got, fmt.Sprint("@", time)) }
func (r storedRecorder) Hurry()                   { r.got = append(r.got, "hurry") }

func TestWhenRemoteAndStoredOutletsPassRowsOn(t *testing.T) {
	// A number puts a block of so many rows, and from 5000 on that is big enough to go uncopied.
	for _, c := range []struct{ steps, remote, stored string }{
		{"1 2 3", "1", "1"},
		{"1 2 3 acknowledged", "1 5", "1"},
		{"1 2 overdue", "1", "1 2"},
		{"1 2 5000 5001 3 flush", "1 2 10001 3", "1 10006"},
		{"watermark 1 2 watermark flush", "0 @7 3 @7", "1 2"},
		{"close", "0", "0"},
		{"1 2 full close", "1 2", "1 hurry 2"},
		{"1 20000 flush", "1 20000", "1 20000"},
		{"1 crowded 20000 flush", "1 15872 4128", "1 20000"},
	} {
		for kind, want := range map[string]string{"remote": c.remote, "stored": c.stored} {
			account, r := budget.New(64<<20), new(recorder)
			var end channel.Writer = remoteRecorder{r}
			if kind == "stored" {
				end = storedRecorder{r}
			}
			s := &Shuffle{memory: framing.NewMemory(onlyTimes, account, testkit.Allocator(t), 1)}
			o := s.newOutlet(end, testkit.Must(framing.NewEncoder(s.memory, "", 1<<20)), 1)
			o.add(end)
			for step := range strings.FieldsSeq(c.steps) {
				var rows int
				if _, err := fmt.Sscan(step, &rows); err == nil {
					o.put(blockAt(make([]arrow.Timestamp, rows)...))
				} else if step == "watermark" {
					o.put(arrowblock.NewWatermark(onlyTimes, 7))
				} else {
					r.busy = r.busy && step != "acknowledged"
					o.handle(map[string]event{"acknowledged": drained, "overdue": overdue, "flush": mustFlush, "close": closing, "full": hurry, "crowded": crowded}[step])
				}
			}
			o.remove(end)
			s.memory.UpdateAccount()
			if got := strings.Join(r.got, " "); got != want || account.Close() != 0 {
				t.Errorf("%s, after %q: got %q, want %q and no memory left", kind, c.steps, got, want)
			}
		}
	}
}
