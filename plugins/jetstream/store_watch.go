package jetstream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

const (
	// watchBeat is how often the server tells an idle watch that it lives.
	watchBeat = time.Second
	// watchBacklog is how many changes may wait for the watch. It ends if there are more.
	watchBacklog = 1024
)

// passingRefusals of a consumer come from a server that is stopping, or whose limit on consumers
// is taken up by watches that have ended and are about to be removed.
var passingRefusals = []natsjs.ErrorCode{natsjs.JSErrCodeConsumerCreate, natsjs.JSErrCodeMaximumConsumersLimit, codeStreamClosed}

var errMissed = errors.New("changes of a cell were lost on their way")

// Watch has the server push each change, through a consumer of its own. That lives in memory, and
// the server removes it once nobody listens. If anything goes wrong it is not mended, but made anew
// by the next call.
func (s *store) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	inbox := s.conn.NewInbox()
	return classify(s.conn.watch(ctx, inbox, func(ctx context.Context) error {
		changes, err := subscribe(s.conn.Conn, inbox, watchBacklog)
		if err != nil {
			return err
		}
		defer changes.close()
		if err := s.createWatcher(ctx, v, prefix, inbox); err != nil {
			return err
		}
		for delivered := uint64(0); ; {
			m, err := changes.next(ctx, 3*watchBeat)
			if err != nil {
				return err
			}
			about, err := m.Metadata()
			switch isBeat := err != nil; {
			case isBeat && m.Header.Get("Nats-Last-Consumer") == strconv.FormatUint(delivered, 10):
			case isBeat || about.Sequence.Consumer != delivered+1:
				return errMissed
			default:
				delivered++
				changed(toCell(strings.TrimPrefix(m.Subject, s.cellSubject(v, "")), about.Sequence.Stream, m.Header, m.Data))
			}
		}
	}))
}

func (s *store) createWatcher(ctx context.Context, v plugins.Volume, prefix, inbox string) error {
	name := "watch-" + rand.Text()[:16]
	request, _ := json.Marshal(consumerRequest{s.streamOf(v), natsjs.ConsumerConfig{ // its policies are valid
		Name: name, FilterSubject: s.cellSubject(v, prefix+".>"), DeliverSubject: inbox,
		DeliverPolicy: natsjs.DeliverLastPerSubjectPolicy, AckPolicy: natsjs.AckNonePolicy,
		IdleHeartbeat: watchBeat, InactiveThreshold: 2 * watchBeat, MemoryStorage: true, Replicas: 1,
	}})
	// The client library would put the filter in the request's subject, which takes a wider permission.
	_, err := query[struct{}](ctx, s.conn, "CONSUMER.CREATE."+s.streamOf(v)+"."+name, request)
	if slices.Contains(passingRefusals, codeOf(err)) {
		return fmt.Errorf("cannot watch for now: %s", err.Error()) // wrapped, it would count as permanent
	}
	return err
}

type consumerRequest struct {
	Stream string                `json:"stream_name"`
	Config natsjs.ConsumerConfig `json:"config"`
}
