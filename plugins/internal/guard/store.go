package guard

import (
	"context"

	"github.com/weir/weir/plugins"
)

// A store is one that a Guard watches.
type store struct {
	g     *Guard
	inner plugins.Store
}

// UnwrapStore returns the driver's own, for the optional methods that work only compiled in.
func UnwrapStore(s plugins.Store) plugins.Store {
	if cells, ok := s.(cellStore); ok {
		return cells.inner
	}
	return s.(store).inner
}

func (s store) MaxFrame() int { return s.inner.MaxFrame() }
func (s store) Close() error  { return s.g.Close(s.inner) }

func (s store) Create(ctx context.Context, v plugins.Volume) (plugins.Volume, error) {
	return Call(ctx, s.g, "Create", func(ctx context.Context) (plugins.Volume, error) { return s.inner.Create(ctx, v) })
}

func (s store) Find(ctx context.Context, name string) (plugins.Volume, error) {
	return Call(ctx, s.g, "Find", func(ctx context.Context) (plugins.Volume, error) { return s.inner.Find(ctx, name) })
}

func (s store) List(ctx context.Context) ([]plugins.Volume, error) {
	return Call(ctx, s.g, "List", s.inner.List)
}

func (s store) Delete(ctx context.Context, v plugins.Volume) error {
	return s.g.Do(ctx, "Delete", func(ctx context.Context) error { return s.inner.Delete(ctx, v) })
}

func (s store) Shrink(ctx context.Context, v plugins.Volume) error {
	return s.g.Do(ctx, "Shrink", func(ctx context.Context) error { return s.inner.Shrink(ctx, v) })
}

func (s store) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return s.g.Do(ctx, "Append", func(ctx context.Context) error {
		return s.g.lend("Append", frames, func(lent []plugins.Frame) error { return s.inner.Append(ctx, v, lent) })
	})
}

func (s store) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return Call(ctx, s.g, "Read", func(ctx context.Context) ([]plugins.Entry, error) {
		entries, err := s.inner.Read(ctx, v, log, after, maxBytes)
		for _, entry := range entries {
			s.g.keep("Read", entry.Payload)
		}
		return entries, err
	})
}

func (s store) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return s.g.Do(ctx, "Drop", func(ctx context.Context) error { return s.inner.Drop(ctx, v, prefix) })
}

func (s store) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	return Call(ctx, s.g, "Claim", func(ctx context.Context) ([]byte, error) { return s.inner.Claim(ctx, v, key, value) })
}

func (s store) Get(ctx context.Context, v plugins.Volume, key string) ([]byte, error) {
	return Call(ctx, s.g, "Get", func(ctx context.Context) ([]byte, error) { return s.inner.Get(ctx, v, key) })
}

type cellStore struct {
	store
	cells plugins.CellStore
}

func (s cellStore) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (plugins.Cell, error) {
	return Call(ctx, s.g, "Swap", func(ctx context.Context) (now plugins.Cell, err error) {
		err = s.g.lend("Swap", frames, func(lent []plugins.Frame) (err error) {
			now, err = s.cells.Swap(ctx, v, next, lent)
			return err
		})
		return now, err
	})
}

func (s cellStore) Load(ctx context.Context, v plugins.Volume, key string) (plugins.Cell, error) {
	return Call(ctx, s.g, "Load", func(ctx context.Context) (plugins.Cell, error) { return s.cells.Load(ctx, v, key) })
}

func (s cellStore) Keys(ctx context.Context, v plugins.Volume, prefix string) ([]string, error) {
	return Call(ctx, s.g, "Keys", func(ctx context.Context) ([]string, error) { return s.cells.Keys(ctx, v, prefix) })
}

func (s cellStore) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	return s.g.Do(ctx, "Watch", func(ctx context.Context) error {
		return s.cells.Watch(ctx, v, prefix, func(cell plugins.Cell) {
			s.g.keep("Watch", cell.Value)
			changed(cell)
		})
	})
}
