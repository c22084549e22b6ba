package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

// Save backs exchanges up. One that cannot be read is left out, as its Result says.
// Whatever fails, the folder holds either its earlier backup or the new one.
func (j *Job) Save(ctx context.Context) (results []Result, err error) {
	folder := j.folder()
	lock, err := folder.lockToWrite()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, folder.sweep(), lock.Unlock()) }()
	all, err := j.survey(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := j.earlier(all)
	if err != nil {
		return nil, err
	}
	if err := folder.sweep(); err != nil { // what a killed run left may take the room that this one needs
		return nil, err
	}

	var m manifest
	for _, info := range all {
		name := info.Exchange.Name()
		x, err := j.saveLatest(ctx, info)
		if err == nil {
			m.exchanges, results = append(m.exchanges, x), append(results, x.result(Saved))
			continue
		}
		if errors.As(err, new(*fs.PathError)) {
			return nil, err
		}
		if err := j.fatal(ctx, name, err); err != nil {
			return nil, err
		}
		results = append(results, j.leaveOut(&m, name, err, earlier))
	}
	return results, folder.commit(m)
}

// survey describes the exchanges to save. Those that cannot be read have their Err set.
func (j *Job) survey(ctx context.Context) (all []broker.Info, err error) {
	if len(j.Names) == 0 {
		all, err = j.Node.List(ctx)
		for i := range all {
			all[i] = withPending(all[i])
		}
		return all, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(j.Names))) {
		info, err := j.lookup(ctx, name)
		if err != nil {
			info = broker.Info{Exchange: broker.Exchange{ID: name}, Err: err}
		}
		if err := j.fatal(ctx, name, err); err != nil {
			return nil, err
		}
		all = append(all, info)
	}
	return all, nil
}

// earlier returns, by name, the exchanges of the backup that the folder holds.
// Unless forced, it refuses to lose any: a nightly backup of a store that has just
// been wiped would otherwise wipe the backup too.
func (j *Job) earlier(next []broker.Info) (map[string]exchange, error) {
	m, err := j.folder().readManifest()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !j.Force {
		return nil, fmt.Errorf("%w; pass --force to replace that backup, or choose another folder", err)
	}
	coming := map[string]bool{}
	for _, info := range next {
		coming[info.Exchange.Name()] = true
	}
	earlier := map[string]exchange{}
	var lost []string
	for _, x := range m.exchanges {
		if x.expired() {
			continue
		}
		earlier[x.name()] = x
		if !coming[x.name()] {
			lost = append(lost, x.name())
		}
	}
	if len(lost) == 0 || j.Force {
		return earlier, nil
	}
	what := fmt.Sprintf("exchange %q", lost[0])
	if len(lost) > 1 {
		what += fmt.Sprintf(" and %d more", len(lost)-1)
	}
	return nil, fmt.Errorf("the backup in %s has %s, which the new one would not; pass --force to replace it all the same, or choose another folder", j.Dir, what)
}

// leaveOut notes an exchange that could not be saved. Its earlier copy may now be
// the only good one, and so stays.
func (j *Job) leaveOut(m *manifest, name string, cause error, earlier map[string]exchange) Result {
	r, gone := failed(name, cause), errors.Is(cause, weir.ErrNotFound)
	if gone && len(j.Names) == 0 {
		r.State = Gone
	}
	if x, ok := earlier[name]; ok {
		kept := x.result(r.State)
		kept.Error, kept.KeptEarlier = r.Error, true
		m.exchanges = append(m.exchanges, x)
		return kept
	}
	if !gone {
		m.leftOut = append(m.leftOut, omission{name, r.Error})
	}
	return r
}

// saveLatest saves an exchange. It begins again if that is replaced meanwhile, or trimmed under it.
func (j *Job) saveLatest(ctx context.Context, info broker.Info) (exchange, error) {
	const tries = 3
	for range tries {
		if info.Err != nil {
			return exchange{}, info.Err
		} else if info.Exchange.Open {
			return exchange{}, errors.New("it is open, and can be saved once it has been sealed")
		}
		x, err := j.save(ctx, info)
		if err == nil {
			return x, nil
		}
		if x.Folder != "" {
			_ = os.RemoveAll(filepath.Join(j.Dir, x.Folder)) // for its room; the closing sweep tries again
		}
		if !errors.Is(err, weir.ErrNotFound) && !errors.Is(err, weir.ErrTrimmed) {
			return x, err
		}
		info, err = j.lookup(ctx, x.name())
		info.Err = err
	}
	if info.Err != nil {
		return exchange{}, info.Err
	}
	return exchange{}, fmt.Errorf("it was replaced or trimmed %d times while it was being saved", tries)
}

// save writes an exchange into a new subfolder.
func (j *Job) save(ctx context.Context, info broker.Info) (x exchange, err error) {
	folder, ex := j.folder(), info.Exchange
	x = exchange{
		Query: ex.Query, ID: ex.ID, Producers: len(ex.Producers), Partitions: len(ex.Consumers), Route: ex.Route, Order: ex.Order, SortBy: ex.SortBy,
		Expires: info.Expires, Continuous: feedOf(info), Pending: append([]int{}, info.Pending...), Saved: time.Now().UTC(), Channels: []channel{},
	}
	if x.Folder, err = folder.newSubfolder(); err != nil {
		return x, err
	}
	schema, err := folder.create(ctx, x.Folder, schemaFile, info.Schema)
	if err != nil {
		return x, err
	}
	if x.Schema, err = schema.finish(); err != nil {
		return x, err
	}

	var mu sync.Mutex // guards x.Channels
	err = eachChannel(ctx, j.Node, info, func(ctx context.Context, c storedChannel) error {
		saved, err := folder.saveChannel(ctx, x.Folder, info.Schema, c)
		if saved.Rows > 0 {
			mu.Lock()
			defer mu.Unlock()
			x.Channels = append(x.Channels, channel{c.producer, c.partition, saved})
		}
		return err
	})
	if err != nil {
		return x, err
	}
	slices.SortFunc(x.Channels, compareChannels)
	return x, syncDir(filepath.Join(j.Dir, x.Folder))
}

// saveChannel writes a channel's file. One with no rows gets none.
func (f folder) saveChannel(ctx context.Context, subfolder string, schema *arrow.Schema, c storedChannel) (file, error) {
	var w *fileWriter
	err := c.each(ctx, func(rec arrow.Record) (err error) {
		if w == nil {
			if w, err = f.create(ctx, subfolder, channelFile(c.producer, c.partition), schema); err != nil {
				return err
			}
		}
		return w.write(rec)
	})
	switch {
	case w == nil:
		return file{}, err
	case err != nil:
		w.abandon()
		return file{}, err
	default:
		return w.finish()
	}
}
