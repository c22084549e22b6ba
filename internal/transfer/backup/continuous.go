package backup

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/sinks"
	"github.com/weir/weir/sources"
)

// A feed is what the copy of a continuous exchange has beyond its rows.
type feed struct {
	RetainFor   time.Duration `json:"retain_ns,omitempty"`
	RetainBytes int64         `json:"retain_bytes,omitempty"`
	// Positions has that of each producer's last commit.
	Positions []string `json:"positions"`
	Readers   []reader `json:"readers"`
}

// A reader is a named one in one partition. A cursor means nothing in another store, so its place
// is kept as the rows that it had yet to read of each producer. Those beyond what was saved, it had missed.
type reader struct {
	Name      string  `json:"name"`
	Partition int     `json:"partition"`
	Unread    []int64 `json:"unread"`
}

// withPending gives a continuous exchange, as its Pending, the producers that have never committed.
func withPending(info broker.Info) broker.Info {
	for producer, commit := range info.Commits {
		if commit.Time.IsZero() {
			info.Pending = append(info.Pending, producer)
		}
	}
	return info
}

// feedOf returns nil unless the exchange is continuous.
func feedOf(info broker.Info) *feed {
	if !info.Exchange.Continuous {
		return nil
	}
	f := &feed{RetainFor: info.Exchange.RetainFor, RetainBytes: info.Exchange.RetainBytes, Readers: []reader{}}
	for _, commit := range info.Commits {
		f.Positions = append(f.Positions, commit.Position)
	}
	for _, r := range info.Readers {
		unread := info.End(r.Partition)
		for producer, read := range r.Rows {
			unread[producer] = max(0, unread[producer]-read)
		}
		f.Readers = append(f.Readers, reader{r.Name, r.Partition, unread})
	}
	return f
}

func (f *feed) suits(x exchange) bool {
	return len(f.Positions) == x.Producers && !slices.ContainsFunc(f.Readers, func(r reader) bool {
		return r.Partition < 0 || r.Partition >= x.Partitions || len(r.Unread) != x.Producers || slices.Min(r.Unread) < 0
	})
}

// isAt reports whether each producer that has committed in the store is at the position of its copy.
func (f *feed) isAt(info broker.Info) bool {
	for producer, commit := range info.Commits {
		if !commit.Time.IsZero() && commit.Position != f.Positions[producer] {
			return false
		}
	}
	return true
}

// checkFirstRun returns weir.ErrSuperseded if the producer of a continuous exchange has committed since it
// was found missing. Its sink would add the rows once more, where a plain stored one refuses by itself.
func (j *Job) checkFirstRun(ctx context.Context, x exchange, sink *sinks.Shuffle, producer int) error {
	if x.Continuous == nil {
		return nil
	} else if _, err := sink.Position(ctx); err != nil { // from here on nobody else can
		return err
	}
	info, err := j.lookup(ctx, x.name())
	if err == nil && !has(info.Pending, producer) {
		return weir.ErrSuperseded
	}
	return err
}

// restoreReaders adds the named readers that a restored exchange lacks, and reports whether there were any.
func (j *Job) restoreReaders(ctx context.Context, x exchange, info broker.Info) (added bool, err error) {
	if x.Continuous == nil {
		return false, nil
	}
	for _, r := range x.Continuous.Readers {
		if slices.ContainsFunc(info.Readers, func(had broker.NamedReader) bool { return had.Name == r.Name && had.Partition == r.Partition }) {
			continue
		}
		read := info.End(r.Partition)
		for producer, unread := range r.Unread {
			read[producer] -= unread
		}
		if err := j.Node.SaveCursor(ctx, x.name(), r.Name, sources.Cursor(wiring.CursorAtRows(x.name(), r.Partition, read))); err != nil {
			return added, err
		}
		added = true
	}
	return added, nil
}
