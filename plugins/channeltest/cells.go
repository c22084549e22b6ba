package channeltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// cellChecks has the clauses of [plugins.CellStore], and then a whole continuous exchange.
var cellChecks = []check{
	{"one Swap wins", "CellStore.Swap changes a cell only if it still has the Version, and returns it as it then is. Each value has a new Version. Load sees every Swap.", onCells(checkSwaps)},
	{"a removal is a Swap like any other", "CellStore.Swap with an empty Value removes a cell only if it still has the Version. No Version comes back after that.", onCells(checkRemovals)},
	{"a Swap stores its frames", "CellStore.Swap appends frames as Append does. The cell must not change unless the store has them.", onCells(checkSwapFrames)},
	{"cells are listed and removed", "CellStore.Keys returns those that begin with prefix and a dot. An empty Value removes a cell, as does Delete, and Drop does not.", onCells(checkCellKeys)},
	{"a cell's old values take no room", "CellStore: the room of a cell's earlier values must come back.", onCells(checkCellRoom)},
	{"Watch tells of each cell and each change", "CellStore.Watch passes the cells under a prefix as they are, and after each Swap from whichever process. It returns an error once the volume is gone.", onCells(checkWatch)},
	{"a continuous exchange is followed across runs", "A CellStore can hold continuous exchanges.", onCells(withNodes("followed three runs of a producer, each of which left rows uncommitted", checkContinuous))},
}

func onCells(run func(*shelf)) func(*trial) {
	return onVolume(func(s *shelf) {
		if _, ok := s.store.(plugins.CellStore); ok {
			run(s)
		} else {
			s.skip("the store has no cells, and so cannot hold continuous exchanges")
		}
	})
}

func (s *shelf) cells() plugins.CellStore { return s.store.(plugins.CellStore) }

// swap gives the cell that was a value.
func (s *shelf) swap(was plugins.Cell, value string, frames ...plugins.Frame) plugins.Cell {
	was.Value = []byte(value)
	now := succeed(s, "called Swap for "+was.Key, func() (plugins.Cell, error) { return s.cells().Swap(s.ctx, s.volume, was, frames) })
	now.Key = was.Key
	return now
}

func (s *shelf) load(key string) plugins.Cell {
	cell := succeed(s, "called Load for "+key, func() (plugins.Cell, error) { return s.cells().Load(s.ctx, s.volume, key) })
	cell.Key = key
	return cell
}

// set gives a cell a value, whichever it has.
func (s *shelf) set(key, value string, frames ...plugins.Frame) {
	now := s.swap(s.load(key), value, frames...)
	s.want(string(now.Value) == value, "called Swap for "+key+", with the version that Load had returned", fmt.Sprintf("the value %.40q", value), "%.40q", now.Value)
}

func (s *shelf) wantCell(did, key, value string) plugins.Cell {
	got := s.load(key)
	s.want(string(got.Value) == value, did+", and called Load for "+key, fmt.Sprintf("%.40q", value), "%.40q", got.Value)
	return got
}

func checkSwaps(s *shelf) {
	rivals := s.rivals()
	was := s.wantCell("wrote no cell", "head.0", "")
	s.want(was.Version == "", "called Load for a cell that was never written", "no version", "%q", was.Version)
	versions := []string{""}
	for round := range rounds {
		winner := s.race(rivals, "Swap", func(rival *shelf, name string) string {
			return string(rival.swap(was, fmt.Sprint("\x00\xff", name, round)).Value)
		})
		s.want(strings.HasSuffix(winner, fmt.Sprint(round)) && winner != string(was.Value), "called Swap with a cell's version", "one of the new values", "%q", winner)
		now := rivals[round%3].wantCell("swapped a cell, turned at once to another store", was.Key, winner)
		for _, old := range []string{was.Version, ""} {
			late := s.swap(plugins.Cell{Key: was.Key, Version: old}, "late")
			s.want(string(late.Value) == winner && late.Version == now.Version, fmt.Sprintf("called Swap with the old version %q", old), "the cell as it is, with its version", "%q, with %q", late.Value, late.Version)
		}
		// The same value once more must have a version of its own, which is the one that Swap returns.
		versions = append(versions, now.Version)
		was = s.swap(now, winner)
		s.want(!slices.Contains(versions, was.Version) && s.load(was.Key).Version == was.Version, "gave a cell the value that it had", "a version that it never had, also from Load", "%q, after %q", was.Version, versions)
		versions = append(versions, was.Version)
	}
}

func checkRemovals(s *shelf) {
	const key = "reader.r.0"
	versions := []string{""}
	for range 3 {
		for _, value := range []string{"first", "second"} {
			s.set(key, value)
			now := s.load(key)
			s.want(!slices.Contains(versions, now.Version), "wrote a cell, removed it, and wrote it again", "a version that it never had", "%q, after %q", now.Version, versions)
			for _, old := range versions {
				s.swap(plugins.Cell{Key: key, Version: old}, "")
				s.wantCell(fmt.Sprintf("called Swap with no value and the old version %q", old), key, value)
			}
			versions = append(versions, now.Version)
		}
		s.set(key, "")
	}
}

func checkSwapFrames(s *shelf) {
	other, size := s.elsewhere(), min(s.store.MaxFrame(), 1<<20)-200
	for round := range 3 {
		small, large := logFrames(fmt.Sprint("small.", round), 3, 100), logFrames(fmt.Sprint("large.", round), 3, size)
		s.set("head.0", fmt.Sprint(round), slices.Concat(small, large)...)
		other.wantLog("called Swap with frames, turned at once to another store", small[0].Channel, "", small)
		other.wantLog("called Swap with frames, turned at once to another store", large[0].Channel, "", large)
	}
	value := string(newFrame("", false, size-wire.MaxHead).Payload)
	s.set("head.0", value)
	other.wantCell("swapped in a large value", "head.0", value)
}

func checkCellKeys(s *shelf) {
	const prefix = "reader.n_1"
	var want []string
	for i := range overAPage {
		want = append(want, fmt.Sprint(prefix, ".", i))
	}
	others := []string{prefix, prefix + "0.0", "reader.N_1.0", "reader.nx1.0", prefix + ".gone"}
	batches := slices.Collect(slices.Chunk(slices.Concat(want, others), overAPage/8))
	together(len(batches), func(i int) {
		for _, key := range batches[i] {
			s.swap(plugins.Cell{Key: key}, key)
		}
	})
	s.set(prefix+".gone", "")
	s.wantCell("swapped in an empty value", prefix+".gone", "")
	s.claim(prefix+".record", "a record")
	s.wantRecord("wrote a cell of the same name", want[0], "")
	s.drop("reader")
	s.wantCell("dropped logs with the prefix of a cell", want[0], want[0])

	keys := succeed(s, "called Keys", func() ([]string, error) { return s.cells().Keys(s.ctx, s.volume, prefix) })
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == prefix+".gone" })
	stray := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(want, key) })
	s.want(len(stray) == 0 && len(keys) == len(want), "called Keys for "+prefix, fmt.Sprint(len(want), " keys"), "%d, of which these are not under it: %.200q", len(keys), stray)
	s.set(prefix+".gone", "back")

	s.delete()
	next := s.create(s.volume.Name, "second")
	next.wantCell("replaced a deleted volume", want[0], "")
	_, err := attempt(s, func() (plugins.Cell, error) {
		return s.cells().Swap(s.ctx, s.volume, plugins.Cell{Key: "head.0", Value: []byte("late")}, nil)
	})
	s.want(errors.Is(err, plugins.ErrNotFound), "called Swap for a deleted generation", "plugins.ErrNotFound", "%v", err)
	next.wantCell("called Swap for a deleted generation", "head.0", "")
}

func checkCellRoom(s *shelf) {
	const swaps, size = 200, 2000
	cell := s.load("head.0")
	for i := range swaps {
		cell = s.swap(cell, fmt.Sprintf("%0*d", size, i))
	}
	found, _ := s.find(s.volume.Name)
	if found.Bytes == 0 {
		s.skip("the store does not tell the size of its cells")
	}
	s.want(found.Bytes < swaps*size/2, fmt.Sprintf("gave one cell %d values of %d bytes", swaps, size), "a volume that holds few of them", "one of %d bytes", found.Bytes)
}

func checkWatch(s *shelf) {
	other := s.elsewhere()
	other.set("head.0", "old")
	other.set("head.0", "first")
	other.set("heads.0", "another prefix")
	var mu sync.Mutex
	latest := map[string]plugins.Cell{}
	heard := func() map[string]plugins.Cell {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(latest)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	ended := make(chan error, 1)
	watching.Go(func() {
		var err error
		s.until(func() bool { // it may fail in passing, until it has begun
			err = s.cells().Watch(ctx, s.volume, "head", func(cell plugins.Cell) {
				mu.Lock()
				defer mu.Unlock()
				latest[cell.Key] = cell
			})
			return len(heard()) > 0 || ctx.Err() != nil
		})
		ended <- err
	})
	wantHeard := func(did, key string) {
		want := other.load(key)
		isHeard := s.until(func() bool {
			return string(heard()[key].Value) == string(want.Value) && heard()[key].Version == want.Version
		})
		s.want(isHeard, did, fmt.Sprintf("that Watch passes %s with the value %q and the version %q", key, want.Value, want.Version), "%q with %q", heard()[key].Value, heard()[key].Version)
	}
	wantHeard("called Watch for cells that are there already", "head.0")
	for i := range rounds {
		key := fmt.Sprint("head.", i%3)
		other.set("heads.0", fmt.Sprint(i))
		for j := range 1 + i%4 {
			other.set(key, fmt.Sprint(i, j))
		}
		wantHeard(fmt.Sprintf("swapped a cell in another store, as soon as Watch had passed the one before (round %d)", i), key)
	}
	s.want(len(heard()) == 3, "watched the prefix head", "only its three cells", "%q", slices.Sorted(maps.Keys(heard())))
	other.delete()
	s.until(func() bool { return len(ended) > 0 })
	s.want(len(ended) > 0 && <-ended != nil, "deleted a volume that was being watched", "that Watch returns an error within seconds", "it did not")
}
