package jetstream

import (
	"context"
	"errors"

	"github.com/weir/weir/plugins"
)

// mending is the store as the core gets it. A lone server that restarts may have passed over the
// stream of a producer or reader that is still running: see store_repair.go. So before a call on a
// volume says that it is gone, the volume is looked up, which brings such a stream back.
type mending struct{ *store }

var (
	_ plugins.CellStore      = mending{}
	_ plugins.LogCounter     = mending{}
	_ plugins.RecordScanner  = mending{}
	_ plugins.StatusReporter = mending{}
)

var errRecovered = errors.New("the server had passed over the exchange's stream")

// unlessRecovered returns err, or an error that asks for another try.
func (m mending) unlessRecovered(ctx context.Context, v plugins.Volume, err error) error {
	if !errors.Is(err, plugins.ErrNotFound) {
		return err
	}
	switch found, findErr := m.Find(ctx, v.Name); {
	case isPassing(findErr):
		return findErr
	case findErr != nil || found.Generation != v.Generation:
		return err
	case found.Fault != "":
		return plugins.Permanent(errors.New(found.Fault))
	default:
		return errRecovered
	}
}

func (m mending) Append(ctx context.Context, v plugins.Volume, frames []plugins.Frame) error {
	return m.unlessRecovered(ctx, v, m.store.Append(ctx, v, frames))
}

func (m mending) Drop(ctx context.Context, v plugins.Volume, prefix string) error {
	return m.unlessRecovered(ctx, v, m.store.Drop(ctx, v, prefix))
}

func (m mending) Shrink(ctx context.Context, v plugins.Volume) error {
	return m.unlessRecovered(ctx, v, m.store.Shrink(ctx, v))
}

func (m mending) Claim(ctx context.Context, v plugins.Volume, key string, value []byte) ([]byte, error) {
	record, err := m.store.Claim(ctx, v, key, value)
	return record, m.unlessRecovered(ctx, v, err)
}

func (m mending) Get(ctx context.Context, v plugins.Volume, key string) ([]byte, error) {
	record, err := m.store.Get(ctx, v, key)
	return record, m.unlessRecovered(ctx, v, err)
}

func (m mending) Read(ctx context.Context, v plugins.Volume, log, after string, maxBytes int) ([]plugins.Entry, error) {
	entries, err := m.store.Read(ctx, v, log, after, maxBytes)
	return entries, m.unlessRecovered(ctx, v, err)
}

func (m mending) Scan(ctx context.Context, v plugins.Volume, prefix, after string, maxBytes int) ([]plugins.Entry, error) {
	entries, err := m.store.Scan(ctx, v, prefix, after, maxBytes)
	return entries, m.unlessRecovered(ctx, v, err)
}

func (m mending) Count(ctx context.Context, v plugins.Volume, prefix string) (map[string]uint64, error) {
	counts, err := m.store.Count(ctx, v, prefix)
	return counts, m.unlessRecovered(ctx, v, err)
}

func (m mending) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (plugins.Cell, error) {
	cell, err := m.store.Swap(ctx, v, next, frames)
	return cell, m.unlessRecovered(ctx, v, err)
}

func (m mending) Load(ctx context.Context, v plugins.Volume, key string) (plugins.Cell, error) {
	cell, err := m.store.Load(ctx, v, key)
	return cell, m.unlessRecovered(ctx, v, err)
}

func (m mending) Keys(ctx context.Context, v plugins.Volume, prefix string) ([]string, error) {
	keys, err := m.store.Keys(ctx, v, prefix)
	return keys, m.unlessRecovered(ctx, v, err)
}

func (m mending) Watch(ctx context.Context, v plugins.Volume, prefix string, changed func(plugins.Cell)) error {
	return m.unlessRecovered(ctx, v, m.store.Watch(ctx, v, prefix, changed))
}
