package stored_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

var _ plugins.CellStore = capableLink{}

func (s *server) ring() {
	close(s.swapped)
	s.swapped = make(chan struct{})
}

// auditHead checks that the last frame of each channel can be read, if a head has just committed it.
func (s *server) auditHead(v *volume, was, now plugins.Cell) {
	var before, head struct {
		Segment int
		ID      string
		Frames  []uint64
	}
	producer, isHead := strings.CutPrefix(now.Key, "head.")
	if !isHead || json.Unmarshal(was.Value, &before) != nil || json.Unmarshal(now.Value, &head) != nil {
		return
	}
	for partition, frames := range head.Frames {
		log, next := fmt.Sprintf("rows.%s.%d.%s.%d", producer, head.Segment, head.ID, partition), before.Frames[partition]
		for _, e := range v.entries {
			if e.Channel == log && wire.Get(e.Frame, "Seq") == strconv.FormatUint(next, 10) {
				next++
			}
		}
		if next < frames {
			s.t.Errorf("%d frames of %s are committed, and %d can be read", frames, log, next)
		}
	}
}

// Swap adds frames before it looks at the version, as JetStream does.
func (l capableLink) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (now plugins.Cell, err error) {
	err = l.on(ctx, "Swap", v, func(v *volume) error {
		for _, f := range frames {
			if l.happens() && l.rng.IntN(4) == 0 {
				return errFault // halfway
			} else if err := l.add(v, f, false); err != nil {
				return err
			}
		}
		if l.capacity > 0 && l.used()+len(next.Value) > l.capacity {
			return plugins.ErrStoreFull
		}
		if now = v.cells[next.Key]; now.Version != next.Version {
			return nil
		}
		l.auditHead(v, now, next)
		l.serial++
		l.committed = true // what a swap has confirmed is rolled back only together with the cell
		now = plugins.Cell{Key: next.Key, Value: slices.Clone(next.Value), Version: strconv.Itoa(l.serial)}
		if v.cells[now.Key] = now; len(now.Value) == 0 {
			delete(v.cells, now.Key)
		}
		l.ring()
		return nil
	})
	return now, err
}

func (l capableLink) Load(ctx context.Context, v plugins.Volume, key string) (cell plugins.Cell, err error) {
	err = l.on(ctx, "Load", v, func(v *volume) error {
		cell = v.cells[key]
		return nil
	})
	cell.Key = key
	return cell, err
}

func (l capableLink) Keys(ctx context.Context, v plugins.Volume, prefix string) (keys []string, err error) {
	err = l.on(ctx, "Keys", v, func(v *volume) error {
		keys = slices.DeleteFunc(slices.Sorted(maps.Keys(v.cells)), func(key string) bool { return !strings.HasPrefix(key, prefix+".") })
		return nil
	})
	return keys, err
}

func (l capableLink) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	for seen := map[string]string{}; ; {
		var swapped chan struct{}
		var cells []plugins.Cell
		limited, cancel := context.WithTimeout(ctx, watchPatience)
		err := l.on(limited, "Watch", v, func(v *volume) error {
			swapped, cells = l.swapped, slices.Collect(maps.Values(v.cells))
			return nil
		})
		if cancel(); err != nil {
			return err
		}
		for _, cell := range cells {
			if strings.HasPrefix(cell.Key, prefix+".") && seen[cell.Key] != cell.Version {
				seen[cell.Key] = cell.Version
				changed(cell)
			}
		}
		select {
		case <-swapped:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

const watchPatience = 3 * time.Second

// snapshot returns what puts the server back to its present state, as a restart from a copy does.
func (s *server) snapshot() (goBack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	copies := map[string]*volume{}
	for name, v := range s.volumes {
		copies[name] = &volume{v.Volume, slices.Clone(v.entries), maps.Clone(v.cells)}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.volumes = copies
		s.ring()
	}
}

// objects returns how many logs, records and cells the server has.
func (s *server) objects() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.volumes {
		names := map[string]bool{}
		for _, e := range v.entries {
			names[e.Channel] = true
		}
		n += len(names) + len(v.cells)
	}
	return n
}

// callsDuring counts the calls that the server gets while act runs.
func (s *server) callsDuring(act func()) (n int) {
	s.mu.Lock()
	clear(s.calls)
	s.mu.Unlock()
	act()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, calls := range s.calls {
		n += calls
	}
	return n
}

func (s *server) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used()
}
