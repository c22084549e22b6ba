package stored

import (
	"context"
	"time"
)

// A Commit is the last of a producer in a continuous exchange. Package broker explains its fields.
type Commit struct {
	Position string
	Time     time.Time
	Rows     []int64
	Running  bool
}

// A NamedReader is a saved cursor of one partition. Package broker explains its fields.
type NamedReader struct {
	Name        string
	Partition   int
	Saved       time.Time
	Rows        []int64
	Lag, Missed int64
}

// summarizeContinuous also trims, so that a retention holds though no producer runs.
func (c *Client) summarizeContinuous(ctx context.Context, s Summary) (Summary, error) {
	if err := c.CheckContinuous(); err != nil {
		return s, err
	}
	cursors, err := c.savedCursors(ctx, s.Exchange) // first, so that none is past the commits
	if err != nil {
		return s, err
	}
	all, _, err := c.trim(ctx, s.Exchange)
	if all == nil {
		return s, err
	} else if err != nil { // as for a node that may only read
		c.logger.Debug("an exchange was not trimmed", "exchange", s.Name, "error", err)
	}

	s.Rows = make([]int64, s.Partitions)
	for _, one := range all {
		commit := Commit{Position: one.head.Position, Time: one.head.Committed, Rows: make([]int64, s.Partitions), Running: one.head.Run != ""}
		for p, rows := range one.head.Rows {
			commit.Rows[p] = int64(rows)
			s.Rows[p] += int64(rows - one.floor.Rows[p])
		}
		s.Commits = append(s.Commits, commit)
	}
	for _, cursor := range cursors {
		s.Readers = append(s.Readers, cursor.describe(all))
	}
	return s, nil
}

func (s savedCursor) describe(all []series) NamedReader {
	r := NamedReader{Name: s.Reader, Partition: s.Partition, Saved: s.Saved}
	for _, one := range all {
		r.Rows = append(r.Rows, int64(one.floor.Rows[s.Partition]))
	}
	for _, m := range s.Bookmarks {
		if m.Segment > 0 {
			r.Rows[m.Producer] = int64(rowsBefore(m)) - int64(m.Missed)
			r.Missed += int64(missedBy(m, all[m.Producer].floor))
		}
	}
	for producer, one := range all {
		r.Lag += max(0, int64(one.head.Rows[s.Partition])-r.Rows[producer])
	}
	r.Lag = max(0, r.Lag-r.Missed)
	return r
}
