package stored

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

const (
	// ledgerChannels is how many channels a ledger has the totals of, which makes 4 MiB.
	ledgerChannels = 4 << 20 / 24
	keptLedgers    = 8
	// trustFor is how long a ledger is given to new readers after it last learned anything.
	// A commit never changes, but a store that was rolled back may have lost it.
	trustFor = 10 * time.Second
)

// A ledger is what a node knows of the commits of one exchange.
//
// A commit lists every partition. If the reader of each fetched it for itself, reading
// them all would take the square of their number. So they share a ledger, and also the
// looks at the store that find new commits.
type ledger struct {
	client *Client
	x      Exchange
	// It keeps the totals of the partitions from first up to end.
	first, end int

	looking *line // for one at a time
	// The position that the looks have reached, and when they began at the start. Only they use these.
	scanned      string
	scannedSince time.Time
	reading      *line // for the readers' own calls

	mu          sync.Mutex
	commits     []committed // by producer
	pending     int         // how many of them have no attempt yet
	rows        []int64     // of every partition
	begun, done uint64      // the numbers of the last look to begin, and to succeed
	learnedAt   time.Time
}

// committed is a producer's commit, cut down to a ledger's partitions.
type committed struct {
	attempt string
	totals  []totals
}

// totals are the size of one channel.
type totals struct{ frames, rows, bytes uint64 }

func (t totals) minus(u totals) totals {
	return totals{t.frames - u.frames, t.rows - u.rows, t.bytes - u.bytes}
}

// ledgers are those that a node has used lately, the latest last.
type ledgers struct {
	mu   sync.Mutex
	kept []*ledger
}

// ledgerOf returns a ledger that has the totals of a partition.
func (c *Client) ledgerOf(x Exchange, partition int) *ledger {
	width := max(1, ledgerChannels/x.Producers)
	first := partition - partition%width
	serves := func(l *ledger) bool {
		return l.x.Volume.Name == x.Volume.Name && l.x.Volume.Generation == x.Volume.Generation && l.first == first
	}

	all := &c.ledgers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.kept = slices.DeleteFunc(all.kept, (*ledger).isStale)
	var l *ledger
	if i := slices.IndexFunc(all.kept, serves); i >= 0 {
		l = all.kept[i]
		all.kept = slices.Delete(all.kept, i, i+1)
	} else {
		l = &ledger{
			client: c, x: x, first: first, end: min(first+width, x.Partitions), looking: newLine(1), reading: newLine(16),
			commits: make([]committed, x.Producers), pending: x.Producers, rows: make([]int64, x.Partitions), learnedAt: time.Now(),
		}
	}
	if len(all.kept) == keptLedgers {
		all.kept = slices.Delete(all.kept, 0, 1)
	}
	all.kept = append(all.kept, l)
	return l
}

func (l *ledger) isStale() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.learnedAt) > trustFor
}

// distrust has the next reader ask the store afresh.
func (l *ledger) distrust() {
	all := &l.client.ledgers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.kept = slices.DeleteFunc(all.kept, func(other *ledger) bool { return other == l })
}

// lastBegun is the argument with which update finds every commit made before now.
func (l *ledger) lastBegun() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.begun
}

// update returns the number of a successful look that came after the one given. It looks
// itself only if nobody else has, and there is anything left to find.
func (l *ledger) update(ctx context.Context, after uint64) (uint64, error) {
	err := l.looking.do(ctx, func() error {
		if !l.beginLook(after) {
			return nil
		} else if err := l.look(ctx); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.done = l.begun
		return nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.done, err
}

// beginLook reports whether one is needed.
func (l *ledger) beginLook(after uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done > after || l.pending == 0 {
		return false
	}
	l.begun++
	return true
}

func (l *ledger) look(ctx context.Context) error {
	if scanner, ok := l.client.store.(plugins.RecordScanner); ok {
		return l.scan(ctx, scanner)
	}
	_, pending := l.summary()
	return sideBySide(ctx, len(pending), func(ctx context.Context, i int) error {
		value, err := l.client.get(ctx, l.x, commitKey(pending[i]))
		if value == nil || err != nil {
			return err
		}
		return l.enter(pending[i], value)
	})
}

func (l *ledger) scan(ctx context.Context, scanner plugins.RecordScanner) error {
	// A store that was rolled back uses positions again, so a commit may lie before the last.
	if time.Since(l.scannedSince) > time.Minute {
		l.scanned, l.scannedSince = "", time.Now()
	}
	for !l.isComplete() {
		entries, err := l.client.commitsAfter(ctx, scanner, l.x, l.scanned)
		if len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			if producer, ok := producerOf(entry.Channel); ok && producer < l.x.Producers {
				if err := l.enter(producer, entry.Payload); err != nil {
					return err
				}
			}
			l.scanned = entry.Position
		}
	}
	return nil
}

// enter adds a producer's commit, unless it has one.
func (l *ledger) enter(producer int, value []byte) error {
	c, err := parseCommit(value, l.x.Partitions)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commits[producer].attempt != "" {
		return nil
	} else if err != nil {
		return fmt.Errorf("producer %d: %w", producer, err)
	}
	entry := committed{c.Attempt, make([]totals, 0, l.end-l.first)}
	for p := l.first; p < l.end; p++ {
		entry.totals = append(entry.totals, totals{c.Frames[p], c.Rows[p], c.Bytes[p]})
	}
	for p, rows := range c.Rows {
		l.rows[p] += int64(rows)
	}
	l.commits[producer], l.learnedAt = entry, time.Now()
	l.pending--
	return nil
}

// channel returns the attempt that a producer has committed, or "", and what it wrote to a partition.
func (l *ledger) channel(producer, partition int) (attempt string, size totals) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.commits[producer]; c.attempt != "" {
		return c.attempt, c.totals[partition-l.first]
	}
	return "", totals{}
}

// summary returns the committed rows of each partition, and the producers with no commit.
func (l *ledger) summary() (rows []int64, pending []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for producer, c := range l.commits {
		if c.attempt == "" {
			pending = append(pending, producer)
		}
	}
	return slices.Clone(l.rows), pending
}

func (l *ledger) isComplete() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pending == 0
}

func (c *Client) commitsAfter(ctx context.Context, scanner plugins.RecordScanner, x Exchange, position string) ([]plugins.Entry, error) {
	return c.next(ctx, position, func(ctx context.Context) ([]plugins.Entry, error) {
		return scanner.Scan(ctx, x.Volume, commitKeys, position, runBytes)
	})
}

// producerOf is the inverse of commitKey. It reports false for any other key.
func producerOf(key string) (int, bool) {
	producer, err := strconv.Atoi(strings.TrimPrefix(key, commitKeys+"."))
	return producer, err == nil && producer >= 0 && key == commitKey(producer)
}
