package cluster

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sinks"
)

// A worker is a running task.
type worker struct {
	*process
	stdin io.Closer
}

func startTask(t *testing.T, name string, k task) *worker {
	t.Helper()
	cmd := exec.Command(testkit.Must(os.Executable()))
	cmd.Env = append(os.Environ(), taskVariable+"="+string(testkit.Must(json.Marshal(k))))
	stdin := testkit.Must(cmd.StdinPipe())
	return &worker{spawn(t, name, cmd), stdin}
}

func (w *worker) report() (r report) {
	if line := w.stdout.lastLine(); len(line) > 0 {
		testkit.Check(w.t, json.Unmarshal(line, &r))
	}
	return r
}

// A job is a hash shuffle, with a process for each producer and each consumer.
type job struct {
	*testing.T
	task      // what all have in common
	urls      func(first int) string
	producers [producers]*worker
	consumers [partitions]*worker
}

// newJob has the default timeouts in a long run. A short one may share its machine,
// so there only a lost row or a hang fails it.
func newJob(t *testing.T, id string, stored bool, urls func(first int) string) *job {
	t.Helper()
	return &job{T: t, urls: urls, task: task{
		Exchange: broker.Exchange{
			ID: id, Stored: stored, Route: sinks.Hash("key"),
			Producers: []string{id + "-producer-0", id + "-producer-1"}, Consumers: []string{id + "-consumer-0", id + "-consumer-1"},
		},
		Follow: stored, Pace: scale(250*time.Millisecond, 64*time.Millisecond),
		PeerTimeout: scale(patience, 0), DeliveryTimeout: scale(patience, 0),
	}}
}

func (j *job) startTask(role role, index int, from report) *worker {
	j.Helper()
	k := j.task
	k.Role, k.Index, k.From, k.URL = role, index, from, j.urls(int(role)*producers+index)
	return startTask(j.T, k.name(), k)
}

func (j *job) startProducers() {
	j.Helper()
	for i := range j.producers {
		j.producers[i] = j.startTask(producing, i, report{})
	}
}

func (j *job) startConsumers() {
	j.Helper()
	for i := range j.consumers {
		j.consumers[i] = j.startTask(consuming, i, report{})
	}
}

// start returns once rows move.
func (j *job) start() *job {
	j.Helper()
	j.startProducers()
	j.startConsumers()
	j.awaitRowsFrom(time.Now())
	return j
}

// hasRowsFrom returns nil once every channel has carried a row that was made after a moment.
func (j *job) hasRowsFrom(moment time.Time) error {
	j.Helper()
	for _, w := range append(j.producers[:], j.consumers[:]...) {
		if w.hasEnded() {
			j.Fatalf("%s ended: %s", w.name, w.stderr.lastLine())
		}
	}
	for _, w := range j.consumers {
		for producer, seen := range w.report().Seen {
			if seen.Made <= moment.UnixNano() {
				return fmt.Errorf("%s gets no new rows from producer %d", w.name, producer)
			}
		}
	}
	return nil
}

func (j *job) awaitRowsFrom(moment time.Time) {
	j.Helper()
	eventually(j.T, func() error { return j.hasRowsFrom(moment) })
}

// endProducers lets them finish, and returns how many rows each sent.
func (j *job) endProducers() (sent [producers]int64) {
	j.Helper()
	for _, w := range j.producers {
		_ = w.stdin.Close()
	}
	for i, w := range j.producers {
		w.exits(0)
		sent[i] = w.report().Sent
	}
	return sent
}

// wantExact ends the job, and wants every row read once and in order.
func (j *job) wantExact() {
	j.Helper()
	sent := j.endProducers()
	var ledgers [partitions]ledger
	for i, w := range j.consumers {
		w.exits(0)
		ledgers[i] = w.report().Seen
	}
	testkit.Check(j.T, balance(sent, ledgers))
	j.Logf("%s: all %d rows were read exactly", j.Exchange.ID, sent[0]+sent[1])
}

// wantWhole reads a stored exchange again, with new processes.
func (j *job) wantWhole() {
	j.Helper()
	j.Follow = false
	j.startConsumers()
	j.wantExact()
}
