package channeltest_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// A memory is a sound channel type with every ability of a store. It needs no clock or socket.
type memory struct {
	testkit.Wire

	mu      sync.Mutex
	volumes map[string]*volume
	serial  int           // of the last write
	swapped chan struct{} // closed and replaced by each swap and delete
}

type volume struct {
	plugins.Volume
	logs    map[string][]plugins.Entry
	records []plugins.Entry
	cells   map[string]plugins.Cell
}

func newMemory() *memory {
	return &memory{Wire: testkit.Wire{Frame: 16 << 10}, volumes: map[string]*volume{}, swapped: make(chan struct{})}
}

func (m *memory) OpenStore(context.Context, plugins.Options) (plugins.Store, error) { return m, nil }

func (m *memory) MaxFrame() int { return 16 << 10 }
func (m *memory) Close() error  { return nil }

func (m *memory) ring() {
	close(m.swapped)
	m.swapped = make(chan struct{})
}

func (m *memory) with(v plugins.Volume, act func(*volume)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.volumes[v.Name]
	if found == nil || found.Generation != v.Generation {
		return plugins.ErrNotFound
	}
	act(found)
	return nil
}

func (m *memory) entry(f plugins.Frame) plugins.Entry {
	m.serial++
	f.Headers, f.Payload = slices.Clone(f.Headers), slices.Clone(f.Payload)
	return plugins.Entry{Frame: f, Position: strconv.Itoa(m.serial)}
}

func (m *memory) Create(_ context.Context, v plugins.Volume) (plugins.Volume, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.volumes[v.Name] == nil {
		m.volumes[v.Name] = &volume{Volume: v, logs: map[string][]plugins.Entry{}, cells: map[string]plugins.Cell{}}
	}
	return m.volumes[v.Name].Volume, nil
}

func (m *memory) Find(_ context.Context, name string) (plugins.Volume, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v := m.volumes[name]; v != nil {
		return v.Volume, nil
	}
	return plugins.Volume{}, plugins.ErrNotFound
}

func (m *memory) List(context.Context) (all []plugins.Volume, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.volumes)) {
		all = append(all, m.volumes[name].Volume)
	}
	return all, nil
}

func (m *memory) Delete(_ context.Context, v plugins.Volume) error {
	return m.with(v, func(*volume) {
		delete(m.volumes, v.Name)
		m.ring()
	})
}

func (m *memory) Shrink(_ context.Context, v plugins.Volume) error {
	return m.with(v, func(*volume) {})
}

func (m *memory) add(v *volume, frames []plugins.Frame) {
	for _, f := range frames {
		v.logs[f.Channel], v.Bytes = append(v.logs[f.Channel], m.entry(f)), v.Bytes+int64(f.Size())
	}
}

func (m *memory) Append(_ context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return m.with(v, func(v *volume) { m.add(v, frames) })
}

func page(all []plugins.Entry, after string, maxBytes int) (entries []plugins.Entry) {
	number := func(position string) int {
		n, _ := strconv.Atoi(position)
		return n
	}
	first, _ := slices.BinarySearchFunc(all, number(after)+1, func(e plugins.Entry, n int) int { return number(e.Position) - n })
	for _, e := range all[first:] {
		e.Payload = slices.Clone(e.Payload)
		if entries, maxBytes = append(entries, e), maxBytes-len(e.Payload); maxBytes <= 0 {
			break
		}
	}
	return entries
}

func (m *memory) Read(_ context.Context, v plugins.Volume, log, after string, maxBytes int) (entries []plugins.Entry, _ error) {
	err := m.with(v, func(v *volume) { entries = page(v.logs[log], after, maxBytes) })
	return entries, err
}

func isUnder(name, prefix string) bool { return strings.HasPrefix(name, prefix+".") }

func (m *memory) dropIf(v plugins.Volume, goes func(log string) bool) error {
	return m.with(v, func(v *volume) {
		maps.DeleteFunc(v.logs, func(log string, _ []plugins.Entry) bool { return goes(log) })
	})
}

func (m *memory) Drop(_ context.Context, v plugins.Volume, prefix string) error {
	return m.dropIf(v, func(log string) bool { return isUnder(log, prefix) })
}

func (v *volume) record(key string) []byte {
	if i := slices.IndexFunc(v.records, func(e plugins.Entry) bool { return e.Channel == key }); i >= 0 {
		return v.records[i].Payload
	}
	return nil
}

func (m *memory) Claim(_ context.Context, v plugins.Volume, key string, value []byte) (record []byte, _ error) {
	err := m.with(v, func(v *volume) {
		if v.record(key) == nil {
			v.records = append(v.records, m.entry(plugins.Frame{Channel: key, Payload: value}))
		}
		record = v.record(key)
	})
	return record, err
}

func (m *memory) Get(_ context.Context, v plugins.Volume, key string) (record []byte, _ error) {
	err := m.with(v, func(v *volume) { record = v.record(key) })
	return record, err
}

func (m *memory) Swap(_ context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (now plugins.Cell, _ error) {
	err := m.with(v, func(v *volume) {
		if now = v.cells[next.Key]; now.Version == next.Version {
			m.add(v, frames)
			m.serial++
			v.Bytes += int64(len(next.Value) - len(now.Value))
			now = plugins.Cell{Key: next.Key, Value: slices.Clone(next.Value), Version: strconv.Itoa(m.serial)}
			v.cells[now.Key] = now
			m.ring()
		}
	})
	return now, err
}

func (m *memory) Load(_ context.Context, v plugins.Volume, key string) (cell plugins.Cell, _ error) {
	err := m.with(v, func(v *volume) { cell = v.cells[key] })
	return cell, err
}

func (m *memory) Keys(_ context.Context, v plugins.Volume, prefix string) (keys []string, _ error) {
	err := m.with(v, func(v *volume) {
		keys = slices.DeleteFunc(slices.Sorted(maps.Keys(v.cells)), func(key string) bool { return !isUnder(key, prefix) })
	})
	return keys, err
}

func (m *memory) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	for seen := map[string]string{}; ; {
		var cells map[string]plugins.Cell
		var swapped chan struct{}
		if err := m.with(v, func(v *volume) { cells, swapped = maps.Clone(v.cells), m.swapped }); err != nil {
			return err
		}
		for key, cell := range cells {
			if isUnder(key, prefix) && seen[key] != cell.Version {
				seen[key] = cell.Version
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

func (m *memory) Count(_ context.Context, v plugins.Volume, prefix string) (map[string]uint64, error) {
	counts := map[string]uint64{}
	return counts, m.with(v, func(v *volume) {
		for log, entries := range v.logs {
			if isUnder(log, prefix) {
				counts[log] = uint64(len(entries))
			}
		}
	})
}

func (m *memory) Scan(_ context.Context, v plugins.Volume, prefix, after string, maxBytes int) (entries []plugins.Entry, _ error) {
	err := m.with(v, func(v *volume) {
		entries = page(slices.DeleteFunc(slices.Clone(v.records), func(e plugins.Entry) bool { return !isUnder(e.Channel, prefix) }), after, maxBytes)
	})
	return entries, err
}

func (m *memory) Status(context.Context) (plugins.StoreStatus, error) {
	return plugins.StoreStatus{}, nil
}
