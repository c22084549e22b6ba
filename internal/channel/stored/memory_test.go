package stored_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// A server is a store in memory. It fails the test if it is ever left with a commit that
// cannot be read.
type server struct {
	t *testing.T
	// capable says whether its stores have the optional methods.
	capable bool

	mu       sync.Mutex
	rng      *rand.Rand
	capacity int // zero is no limit
	volumes  map[string]*volume
	serial   int // of the last entry
	calls    map[string]int
	swapped  chan struct{} // closed and replaced by each swap and delete
}

type volume struct {
	plugins.Volume
	// entries has those of all logs, and the records, in the order written.
	entries []entry
	cells   map[string]plugins.Cell
}

type entry struct {
	plugins.Frame
	serial int
	record bool
	writer *link
}

func newServer(t *testing.T, seed uint64, capable bool) *server {
	t.Helper()
	return &server{t: t, capable: capable, rng: rand.New(rand.NewPCG(seed, 1)), volumes: map[string]*volume{}, calls: map[string]int{}, swapped: make(chan struct{})}
}

func (s *server) used() (bytes int) {
	for _, v := range s.volumes {
		for _, e := range v.entries {
			bytes += len(e.Payload)
		}
	}
	return bytes
}

func (v *volume) recordOf(key string) []byte {
	if i := slices.IndexFunc(v.entries, func(e entry) bool { return e.record && e.Channel == key }); i >= 0 {
		return v.entries[i].Payload
	}
	return nil
}

// audit checks each commit of a volume against its logs.
func (s *server) audit(v *volume) {
	next := map[string]uint64{}
	for _, e := range v.entries {
		if wire.Get(e.Frame, "Seq") == strconv.FormatUint(next[e.Channel], 10) {
			next[e.Channel]++
		}
	}
	for _, e := range v.entries {
		var commit struct {
			Attempt string
			Frames  []uint64
		}
		if producer, ok := strings.CutPrefix(e.Channel, "commit."); ok && json.Unmarshal(e.Payload, &commit) == nil {
			for partition, frames := range commit.Frames {
				if log := fmt.Sprintf("data.%s.%s.%d", producer, commit.Attempt, partition); next[log] < frames {
					s.t.Errorf("%d frames of %s are committed, and %d can be read", frames, log, next[log])
				}
			}
		}
	}
}

// A link is one node's way to a server, with that node's faults.
type link struct {
	*server
	// These are guarded by the server's lock.
	faults    float64       // the chance of each kind, at each call
	distance  time.Duration // what each call takes at least
	stuck     string        // the method that waits for its context
	holes     int           // so many times frame 1 is not seen, as on a replica that lacks it
	dead      bool          // as its process was killed
	committed bool
	closed    bool
}

var errFault = errors.New("a passing fault")

func (l *link) Open(context.Context, plugins.Options) (plugins.Transport, error) {
	return nil, errors.ErrUnsupported
}

func (l *link) OpenStore(context.Context, plugins.Options) (plugins.Store, error) {
	if l.capable {
		return capableLink{l}, nil
	}
	return l, nil
}

// set changes the link, or its server.
func (l *link) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *link) happens() bool { return l.rng.Float64() < l.faults }

// rollBack loses the last frames that the link wrote, as a server does that restarts from an
// older copy. Nothing could save rows from that once they are committed.
func (l *link) rollBack() {
	since := l.serial - l.rng.IntN(12)
	for _, v := range l.volumes {
		v.entries = slices.DeleteFunc(v.entries, func(e entry) bool { return e.writer == l && !l.committed && !e.record && e.serial > since })
	}
}

// call runs a method among the link's faults: it may be slow, hang, fail, or lose its answer.
func (l *link) call(ctx context.Context, method string, act func() error) error {
	l.mu.Lock()
	l.calls[method]++
	if _, bounded := ctx.Deadline(); !bounded || l.closed {
		l.t.Errorf("%s was called with no deadline (%t), or after Close (%t)", method, !bounded, l.closed)
	}
	delay := l.distance + time.Duration(l.rng.IntN(3))*time.Millisecond
	if l.happens() {
		delay = time.Duration(l.rng.IntN(5000)) * time.Millisecond
	}
	if l.stuck == method || l.happens() && l.rng.IntN(8) == 0 {
		delay = 24 * time.Hour
	}
	l.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	restarted := l.happens() && l.rng.IntN(4) == 0
	if restarted {
		l.rollBack()
	}
	// A pool of connections hides a restart. One during the very call that commits cannot be hidden.
	if l.dead || l.happens() || restarted && method == "Claim" {
		return errFault
	}
	if err := act(); err != nil || !l.happens() {
		return err
	}
	return errFault
}

// on is call for a method that takes a volume.
func (l *link) on(ctx context.Context, method string, v plugins.Volume, act func(*volume) error) error {
	return l.call(ctx, method, func() error {
		if found := l.volumes[v.Name]; found != nil && found.Generation == v.Generation {
			return act(found)
		}
		return plugins.ErrNotFound
	})
}

func (l *link) add(v *volume, f plugins.Frame, record bool) error {
	if l.capacity > 0 && l.used()+len(f.Payload) > l.capacity {
		return plugins.ErrStoreFull
	}
	l.serial++
	f.Payload, f.Headers = slices.Clone(f.Payload), slices.Clone(f.Headers)
	v.entries = append(v.entries, entry{f, l.serial, record, l})
	return nil
}

func (l *link) Create(ctx context.Context, v plugins.Volume) (found plugins.Volume, err error) {
	err = l.call(ctx, "Create", func() error {
		l.volumes[v.Name] = cmp.Or(l.volumes[v.Name], &volume{Volume: v, cells: map[string]plugins.Cell{}})
		found = l.volumes[v.Name].Volume
		return nil
	})
	return found, err
}

func (l *link) Find(ctx context.Context, name string) (found plugins.Volume, err error) {
	err = l.call(ctx, "Find", func() error {
		if l.volumes[name] == nil {
			return plugins.ErrNotFound
		}
		found = l.volumes[name].Volume
		return nil
	})
	return found, err
}

func (l *link) List(ctx context.Context) (all []plugins.Volume, err error) {
	err = l.call(ctx, "List", func() error {
		for v := range maps.Values(l.volumes) {
			all = append(all, v.Volume)
		}
		return nil
	})
	return all, err
}

func (l *link) Delete(ctx context.Context, v plugins.Volume) error {
	return l.on(ctx, "Delete", v, func(*volume) error {
		delete(l.volumes, v.Name)
		l.ring()
		return nil
	})
}

func (l *link) Shrink(ctx context.Context, v plugins.Volume) error {
	return l.on(ctx, "Shrink", v, func(*volume) error { return nil })
}

func (l *link) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return l.on(ctx, "Append", v, func(v *volume) error {
		for _, f := range frames {
			if l.happens() && l.rng.IntN(4) == 0 {
				return errFault // halfway
			} else if l.happens() && l.rng.IntN(16) == 0 && strings.HasPrefix(f.Channel, "data.") {
				continue // acknowledged, and forgotten
			} else if err := l.add(v, f, false); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *link) read(ctx context.Context, method string, v plugins.Volume, after string, maxBytes int, wanted func(entry) bool) (entries []plugins.Entry, err error) {
	last, _ := strconv.Atoi(after)
	err = l.on(ctx, method, v, func(v *volume) error {
		for _, e := range v.entries {
			if e.serial > last && wanted(e) && (maxBytes > 0 || entries == nil) {
				e.Payload = slices.Clone(e.Payload)
				entries, maxBytes = append(entries, plugins.Entry{Frame: e.Frame, Position: strconv.Itoa(e.serial)}), maxBytes-len(e.Payload)
			}
		}
		return nil
	})
	return entries, err
}

func (l *link) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return l.read(ctx, "Read", v, after, min(maxBytes, 16<<10), func(e entry) bool {
		if e.Channel == log && l.holes > 0 && wire.Get(e.Frame, "Seq") == "1" && (strings.HasPrefix(log, "data.") || strings.HasPrefix(log, "rows.")) {
			l.holes--
			return false
		}
		return !e.record && e.Channel == log
	})
}

func (l *link) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return l.on(ctx, "Drop", v, func(v *volume) error {
		v.entries = slices.DeleteFunc(v.entries, func(e entry) bool { return !e.record && strings.HasPrefix(e.Channel, prefix+".") })
		l.audit(v)
		return nil
	})
}

func (l *link) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) (record []byte, err error) {
	err = l.on(ctx, "Claim", v, func(v *volume) (err error) {
		if l.capacity > 0 && l.used() > l.capacity { // as a NATS server does, before it looks at the key
			return plugins.ErrStoreFull
		} else if v.recordOf(key) == nil {
			err = l.add(v, plugins.Frame{Channel: key, Payload: value}, true)
			l.committed = l.committed || err == nil && strings.HasPrefix(key, "commit.")
			l.audit(v)
		}
		record = v.recordOf(key)
		return err
	})
	return record, err
}

func (l *link) Get(ctx context.Context, v plugins.Volume, key string) (record []byte, err error) {
	err = l.on(ctx, "Get", v, func(v *volume) error {
		record = v.recordOf(key)
		return nil
	})
	return record, err
}

func (l *link) MaxFrame() int { return plugins.MinFrame }

func (l *link) Close() error {
	l.set(func() { l.closed = true })
	return nil
}

// A capableLink has the optional methods.
type capableLink struct{ *link }

func (l capableLink) Count(ctx context.Context, v plugins.Volume, prefix string) (map[string]uint64, error) {
	counts := map[string]uint64{}
	return counts, l.on(ctx, "Count", v, func(v *volume) error {
		for _, e := range v.entries {
			if !e.record && strings.HasPrefix(e.Channel, prefix+".") {
				counts[e.Channel]++
			}
		}
		return nil
	})
}

func (l capableLink) Scan(ctx context.Context, v plugins.Volume, prefix, after string, maxBytes int) ([]plugins.Entry, error) {
	return l.read(ctx, "Scan", v, after, maxBytes, func(e entry) bool { return e.record && strings.HasPrefix(e.Channel, prefix+".") })
}
