package gateway

import (
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/transfer/describing"
)

// storedDetail joins what the store says of an exchange with who is at work on it.
type storedDetail struct {
	storedLine
	PartitionRows []int64             `json:"partition_rows"`
	Writers       []producerLine      `json:"writers"`
	Readers       []readerLine        `json:"readers"`
	NamedReaders  []describing.Reader `json:"named_readers,omitempty"`
}

// A producerLine is for the producers from First to Last, of which there is no more to say than their State.
// Others have a line each.
type producerLine struct {
	First int `json:"first"`
	Last  int `json:"last"`
	// State is "committed", "writing", "silent" or "not running".
	State string `json:"state"`
	// Rows are those of the attempt under way, and Commit is the last in a continuous exchange.
	Rows   *int64             `json:"rows,omitempty"`
	Commit *describing.Commit `json:"commit,omitempty"`
	monitor.Silence
}

// A readerLine is a source at work.
type readerLine struct {
	Partition int   `json:"partition"`
	Rows      int64 `json:"rows"`
	// Lag is the committed rows that it has not read, if it began at the first.
	Lag int64 `json:"lag"`
	monitor.Silence
}

func detailOf(info broker.Info, tasks []monitor.Task) *storedDetail {
	r := describing.New(info)
	d := &storedDetail{storedLine: lineOf(r), PartitionRows: r.PartitionRows, Writers: []producerLine{}, Readers: []readerLine{}, NamedReaders: r.Readers}
	attempts, producers := map[int]monitor.Task{}, r.Producers
	for _, t := range tasks {
		if t.Role == weir.RoleSource {
			line := readerLine{Partition: t.Index, Rows: t.Rows, Silence: t.Silence}
			if t.Index < len(info.Rows) {
				line.Lag = max(0, info.Rows[t.Index]-t.Rows)
			}
			d.Readers = append(d.Readers, line)
		} else if other, ok := attempts[t.Index]; !ok || other.Silent > 0 {
			attempts[t.Index] = t
			if info.Exchange.Open {
				producers = max(producers, t.Index+1)
			}
		}
	}
	for p := range producers {
		line := producerLine{First: p, Last: p, State: stateInStore(info, p)}
		if p < len(r.Commits) {
			line.Commit = &r.Commits[p]
		}
		// Only the first attempt to commit counts, but a continuous exchange takes run after run.
		if attempt, ok := attempts[p]; ok && (line.State != "committed" || info.Exchange.Continuous) {
			line.State, line.Rows, line.Silence = "writing", &attempt.Rows, attempt.Silence
			if attempt.Silent > 0 {
				line.State = "silent"
			}
		}
		if n := len(d.Writers); n > 0 && line.Rows == nil && line.Commit == nil && d.Writers[n-1].State == line.State {
			d.Writers[n-1].Last = p
		} else {
			d.Writers = append(d.Writers, line)
		}
	}
	return d
}

// stateInStore is that of a producer that no survey has found.
func stateInStore(info broker.Info, producer int) string {
	_, pending := slices.BinarySearch(info.Pending, producer)
	switch {
	case producer < len(info.Commits) && info.Commits[producer].Running:
		return "silent"
	case producer < len(info.Commits) && info.Commits[producer].Time.IsZero(), pending, info.Exchange.Open:
		return "not running"
	default:
		return "committed"
	}
}
