package channeltest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sinks"
)

// cellChecks has the clauses of [plugins.CellStore], and then a whole continuous exchange.
var cellChecks = []check{
	{"one Swap wins, and stores its frames", onCells(checkSwaps)},
	{"cells are listed, removed and not kept twice", onCells(checkCellKeys)},
	{"Watch tells of each cell and each change", onCells(checkWatch)},
	{"a continuous exchange is followed across runs", onCells(checkContinuous)},
}

// A cellShelf is a shelf whose store has cells.
type cellShelf struct {
	*shelf
	cells plugins.CellStore
}

func onCells(run func(cellShelf) error) func(*trial) error {
	return onVolume(func(s *shelf) error {
		if cells, ok := s.Store.(plugins.CellStore); ok {
			return run(cellShelf{s, cells})
		}
		return skip{errors.New("the store has no cells, and so cannot hold continuous exchanges")}
	})
}

func (s cellShelf) swap(was plugins.Cell, value string, frames ...plugins.Frame) (plugins.Cell, error) {
	was.Value = []byte(value)
	return try(s.shelf, "Swap", func() (plugins.Cell, error) { return s.cells.Swap(s.ctx, s.volume, was, frames) })
}

func (s cellShelf) load(key string) (plugins.Cell, error) {
	return try(s.shelf, "Load", func() (plugins.Cell, error) { return s.cells.Load(s.ctx, s.volume, key) })
}

// set gives a cell a value, whichever it has.
func (s cellShelf) set(key, value string) error {
	cell, err := s.load(key)
	if err == nil {
		cell.Key = key
		cell, err = s.swap(cell, value)
	}
	if err == nil && string(cell.Value) != value {
		err = fmt.Errorf("a Swap of the cell %s, with the version that Load returned, did not give it its value", key)
	}
	return err
}

func checkSwaps(s cellShelf) error {
	was, err := s.load("head.0")
	if err != nil || len(was.Value) > 0 || was.Version != "" {
		return errors.Join(errors.New("a cell that was never written has a value or a version"), err)
	}
	was.Key = "head.0"
	var versions []string
	for round := range 10 {
		frames := newFrames(fmt.Sprint("rows.", round), false, 3, 500)
		winner, err := race("Swap", func(racer string) (string, error) {
			now, err := s.swap(was, fmt.Sprint("\x00\xff", round, racer), frames...)
			return string(now.Value), err
		})
		if err != nil {
			return err
		}
		now, err := s.load(was.Key)
		if string(now.Value) != winner || bytes.Equal(now.Value, was.Value) || slices.Contains(versions, now.Version) {
			return errors.Join(fmt.Errorf("%q won a Swap, and Load returns %q with the version %q, after %q", winner, now.Value, now.Version, versions), err)
		}
		if _, err := s.wantLog(frames[0].Channel, "", frames); err != nil {
			return fmt.Errorf("after a Swap with frames: %w", err)
		}
		if late, err := s.swap(was, "late"); string(late.Value) != winner {
			return errors.Join(fmt.Errorf("a Swap with an old version returns %q, not the cell's value %q", late.Value, winner), err)
		}
		was.Value, was.Version, versions = now.Value, now.Version, append(versions, now.Version)
	}
	return nil
}

func checkCellKeys(s cellShelf) error {
	err := cmp.Or(
		s.set("reader.a.0", "1"), s.set("reader.a.1", "2"), s.set("reader.a.2", "3"), s.set("reader.ab.0", "4"), s.set("reader.A.0", "5"),
		s.set("reader.a.2", ""), s.do("Drop", func() error { return s.Drop(s.ctx, s.volume, "reader") }),
	)
	if err != nil {
		return err
	}
	keys, err := try(s.shelf, "Keys", func() ([]string, error) { return s.cells.Keys(s.ctx, s.volume, "reader.a") })
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == "reader.a.2" })
	if slices.Sort(keys); !slices.Equal(keys, []string{"reader.a.0", "reader.a.1"}) {
		return errors.Join(fmt.Errorf("the Keys under reader.a are %q, want reader.a.0 and reader.a.1", keys), err)
	}
	if removed, err := s.load("reader.a.2"); len(removed.Value) > 0 || err != nil {
		return errors.Join(errors.New("a cell that was given an empty value still has one"), err)
	}

	const swaps, size = 200, 2000
	for i := range swaps {
		if err := s.set("reader.a.2", fmt.Sprintf("%0*d", size, i)); err != nil {
			return err
		}
	}
	found, err := try(s.shelf, "Find", func() (plugins.Volume, error) { return s.Find(s.ctx, s.volume.Name) })
	if found.Bytes > swaps*size/2 {
		return fmt.Errorf("after %d values of %d bytes in one cell the volume holds %d bytes, so it keeps the old ones", swaps, size, found.Bytes)
	}
	return err
}

func checkWatch(s cellShelf) error {
	if err := cmp.Or(s.set("head.0", "old"), s.set("head.0", "first"), s.set("heads.0", "other")); err != nil {
		return err
	}
	var mu sync.Mutex
	heard := map[string]string{}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		ended <- s.do("Watch", func() error {
			err := s.cells.Watch(ctx, s.volume, "head", func(cell plugins.Cell) {
				mu.Lock()
				defer mu.Unlock()
				heard[cell.Key] = string(cell.Value)
			})
			if len(heard) > 0 || ctx.Err() != nil { // it had begun, so it is not called again
				return plugins.Permanent(err)
			}
			return err
		})
	}()
	hears := func(key, value string) error {
		if s.until(func() (bool, error) {
			mu.Lock()
			defer mu.Unlock()
			return heard[key] == value, nil
		}) != nil {
			return fmt.Errorf("the cell %s has the value %q, and Watch did not tell of it", key, value)
		}
		return nil
	}
	if err := hears("head.0", "first"); err != nil {
		return err
	}
	for i := range 20 {
		key, value := fmt.Sprint("head.", i%3), fmt.Sprint(i)
		if err := cmp.Or(s.set("heads.0", value), s.set(key, value), hears(key, value)); err != nil {
			return err
		}
	}
	if err := s.do("Delete", func() error { return s.Delete(s.ctx, s.volume) }); err != nil {
		return err
	}
	return within(s.Patience, "Watch of a deleted volume", func() error {
		if <-ended == nil || len(heard) != 3 {
			return fmt.Errorf("Watch returned no error, or told of cells under another prefix: %q", heard)
		}
		return nil
	})
}

func checkContinuous(s cellShelf) error {
	c, err := s.cluster(s.Driver, smallBudget)
	if err != nil {
		return err
	}
	const blocks, rows = 5, 200
	ex, tb := c.exchange(1, 1), newTable(1, 100)
	ex.Continuous = true
	follower, err := c.nodes[1].Source(ex, 0, broker.Follow(), broker.Until([]int64{3 * blocks * rows}))
	if err != nil {
		return err
	}
	follower.Ready() // begins to read
	var earlier *sinks.Shuffle
	for run := range 3 {
		sink, err := c.nodes[0].Sink(ex, 0, tb.schema)
		if err != nil {
			return err
		}
		if position, err := sink.Position(s.ctx); err != nil || run > 0 && position != fmt.Sprint(run-1) {
			return errors.Join(fmt.Errorf("run %d of a producer was given the position %q", run, position), err)
		}
		if run > 0 && !errors.Is(earlier.Commit(s.ctx, "late"), weir.ErrSuperseded) {
			return errors.New("a run of a producer could commit after a later one had begun")
		}
		err = cmp.Or(tb.send(s.ctx, sink, run*blocks*rows, blocks, rows), sink.Commit(s.ctx, fmt.Sprint(run)), tb.send(s.ctx, sink, -rows, 1, rows))
		if err != nil {
			return err
		}
		sink.Flush()
		earlier = sink
	}
	ids, err := tb.read(s.ctx, follower)
	if err != nil {
		return err
	}
	return wantAll([][]int64{ids}, 1, 3*blocks*rows)
}
