package gateway

import (
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
)

// storedDetail joins what the store says of an exchange with who is at work on it.
type storedDetail struct {
	storedLine
	PartitionRows []int64        `json:"partition_rows"`
	Writers       []producerLine `json:"writers"`
	Readers       []readerLine   `json:"readers"`
}

// A producerLine is for the producers from First to Last, which have the same state. Those at work have a line each.
type producerLine struct {
	First int `json:"first"`
	Last  int `json:"last"`
	// State is "committed", "writing", "silent" or "not running".
	State string `json:"state"`
	// Rows are those of the attempt under way.
	Rows *int64 `json:"rows,omitempty"`
	monitor.Silence
}

// A readerLine is a source at work.
type readerLine struct {
	Partition int   `json:"partition"`
	Rows      int64 `json:"rows"`
	// Lag is the committed rows that it has not read. It is less for one that began at a cursor.
	Lag int64 `json:"lag"`
	monitor.Silence
}

func detailOf(info broker.Info, tasks []monitor.Task) *storedDetail {
	d := &storedDetail{storedLine: lineOf(info), PartitionRows: append([]int64{}, info.Rows...), Writers: []producerLine{}, Readers: []readerLine{}}
	attempts := map[int]monitor.Task{}
	producers := len(info.Exchange.Producers)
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
		attempt, atWork := attempts[p]
		_, pending := slices.BinarySearch(info.Pending, p)
		line := producerLine{First: p, Last: p, State: "not running"}
		switch {
		case !pending && !info.Exchange.Open:
			line.State = "committed"
		case atWork && attempt.Silent > 0:
			line.State, line.Rows, line.Silence = "silent", &attempt.Rows, attempt.Silence
		case atWork:
			line.State, line.Rows = "writing", &attempt.Rows
		}
		if n := len(d.Writers); n > 0 && line.Rows == nil && d.Writers[n-1].State == line.State {
			d.Writers[n-1].Last = p
		} else {
			d.Writers = append(d.Writers, line)
		}
	}
	return d
}
