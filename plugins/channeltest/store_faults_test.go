package channeltest_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugins"
)

// like is SQL's LIKE for the names under a prefix, in which '_' is any character.
func like(name, prefix string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(prefix+"."), "_", ".")).MatchString(name)
}

func dropping(goes func(log, prefix string) bool) func(*store, store) {
	return func(s *store, _ store) {
		s.drop = func(_ ctx, v vol, prefix string) error {
			return s.backEnd.dropIf(v, func(log string) bool { return goes(log, prefix) })
		}
	}
}

// inTurn makes a call that looks and then writes, under a lock that only its own store has.
func inTurn[T any](turn chan struct{}, look func() (T, bool), write func() (T, error)) (T, error) {
	turn <- struct{}{}
	defer func() { <-turn }()
	if found, ok := look(); ok {
		return found, nil
	}
	time.Sleep(time.Millisecond)
	return write()
}

// remembering returns a call's first answer for each key for ever, as a cache or a stale replica does.
func remembering[T any](cache *sync.Map, key string, call func() (T, error)) (T, error) {
	answer, _ := cache.LoadOrStore(key, sync.OnceValues(call))
	return answer.(func() (T, error))()
}

// latest is a store that goes by a volume's name alone.
func latest(c ctx, sound store, v vol) vol {
	if found, err := sound.find(c, v.Name); err == nil {
		return found
	}
	return v
}

const (
	creates     = "one Create wins, and its volume is found"
	generations = "a deleted volume cannot reach the next"
	logs        = "a log keeps its order and its positions"
	logShapes   = "a log keeps frames of every shape"
	drops       = "Drop removes only its logs"
	records     = "records of every shape are kept apart"
	removals    = "a removal is a Swap like any other"
	watches     = "Watch tells of each cell and each change"
)

// oneProcessClaims has a lock that the whole process shares, so only separate processes can show the fault.
var oneProcessClaims = claimingInTurn("Claim is atomic only within one process", sync.OnceValue(newLock))

func newLock() chan struct{} { return make(chan struct{}, 1) }

func claimingInTurn(name string, lock func() chan struct{}) fault {
	return fault{name: name, check: "one Claim wins", says: "different winners", store: func(s *store, sound store) {
		turn := lock()
		s.claim = func(c ctx, v vol, key string, value []byte) ([]byte, error) {
			return inTurn(turn, func() ([]byte, bool) {
				record, _ := sound.get(c, v, key)
				return record, record != nil
			}, func() ([]byte, error) {
				_, err := sound.claim(c, v, key, value)
				return value, err
			})
		}
	}}
}

var storeFaults = []fault{
	{name: "Create is atomic only within one store", check: creates, says: "different winners", store: func(s *store, sound store) {
		turn := newLock()
		s.create = func(c ctx, v vol) (vol, error) {
			return inTurn(turn, func() (vol, bool) {
				found, err := sound.find(c, v.Name)
				return found, err == nil
			}, func() (vol, error) {
				_, err := sound.create(c, v)
				return v, err
			})
		}
	}},
	{name: "Find remembers that a volume was missing", check: creates, says: "no such volume", store: func(s *store, sound store) {
		var cache sync.Map
		s.find = func(c ctx, name string) (vol, error) {
			return remembering(&cache, name, func() (vol, error) { return sound.find(c, name) })
		}
	}},
	{name: "a missing volume is an error of the back end's own", check: creates, says: "no rows in result set", store: func(s *store, sound store) {
		s.find = func(c ctx, name string) (vol, error) {
			if v, err := sound.find(c, name); err == nil {
				return v, nil
			}
			return vol{}, errors.New("no rows in result set")
		}
	}},
	{name: "Find ignores case", check: "volumes with like names are apart", says: "N_1", store: func(s *store, sound store) {
		s.find = func(c ctx, name string) (vol, error) { return sound.find(c, strings.ToLower(name)) }
	}},
	{name: "Delete takes a name for a prefix", check: "volumes with like names are apart", says: "no such volume", store: func(s *store, sound store) {
		s.delete = func(c ctx, v vol) error {
			all, err := sound.list(c)
			for _, other := range all {
				if strings.HasPrefix(other.Name, v.Name) {
					_ = sound.delete(c, other)
				}
			}
			return err
		}
	}},
	{name: "a label is cut", check: "a long label is kept", says: "4096 bytes", store: func(s *store, sound store) {
		s.create = func(c ctx, v vol) (vol, error) {
			v.Label = v.Label[:min(len(v.Label), 4096)]
			return sound.create(c, v)
		}
	}},
	{name: "List gives only its first 100", check: "List has every volume", says: "160 are missing", store: func(s *store, sound store) {
		s.list = func(c ctx) ([]vol, error) {
			all, err := sound.list(c)
			return all[:min(len(all), 100)], err
		}
	}},
	{name: "Append ignores the generation", check: generations, says: "called Append for the deleted generation", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error { return sound.append(c, latest(c, sound, v), fs) }
	}},
	{name: "Get ignores the generation", check: generations, says: "called Get for the deleted generation", store: func(s *store, sound store) {
		s.get = func(c ctx, v vol, key string) ([]byte, error) { return sound.get(c, latest(c, sound, v), key) }
	}},
	{name: "Drop ignores the generation", check: generations, says: "missing", store: func(s *store, sound store) {
		s.drop = func(c ctx, v vol, prefix string) error { return sound.drop(c, latest(c, sound, v), prefix) }
	}},
	{name: "Delete ignores the generation", check: generations, says: "no such volume", store: func(s *store, sound store) {
		s.delete = func(c ctx, v vol) error { return sound.delete(c, latest(c, sound, v)) }
	}},
	{name: "Create gives every volume one generation", check: generations, says: "another generation", store: func(s *store, sound store) {
		s.create = func(c ctx, v vol) (vol, error) {
			v.Generation = "only"
			return sound.create(c, v)
		}
	}},
	{name: "Close removes what its store wrote", check: "what is stored outlasts its store", says: "no such volume", store: func(s *store, sound store) {
		var made []vol
		s.create = func(c ctx, v vol) (vol, error) {
			made = append(made, v)
			return sound.create(c, v)
		}
		s.close = func() error {
			for _, v := range made {
				_ = sound.delete(s.life, v)
			}
			return nil
		}
	}},
	{name: "Read ignores maxBytes", check: logs, says: "went on after", store: func(s *store, sound store) {
		s.read = func(c ctx, v vol, log, after string, _ int) ([]plugins.Entry, error) {
			return sound.read(c, v, log, after, 1<<30)
		}
	}},
	{name: "Read returns no entry that is over maxBytes", check: logs, says: "missing", store: func(s *store, sound store) {
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			entries, err := sound.read(c, v, log, after, maxBytes)
			return slices.DeleteFunc(entries, func(e plugins.Entry) bool { return len(e.Payload) > maxBytes }), err
		}
	}},
	{name: "positions are sorted as text", check: logs, says: "out of order", store: func(s *store, sound store) {
		s.read = func(c ctx, v vol, log, after string, _ int) ([]plugins.Entry, error) {
			all, err := sound.read(c, v, log, "", 1<<30)
			slices.SortFunc(all, func(a, b plugins.Entry) int { return strings.Compare(a.Position, b.Position) })
			all = slices.DeleteFunc(all, func(e plugins.Entry) bool { return e.Position <= after })
			return all[:min(len(all), 1)], err
		}
	}},
	{name: "Read begins at its position, not after it", check: logs, says: "came again", store: func(s *store, sound store) {
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			n, _ := strconv.Atoi(after)
			return sound.read(c, v, log, strconv.Itoa(n-1), maxBytes)
		}
	}},
	{name: "a position is good only in its own store", check: logs, says: "unknown cursor", store: func(s *store, sound store) {
		var known sync.Map
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			if _, ok := known.Load(after); !ok && after != "" {
				return nil, errors.New("unknown cursor")
			}
			entries, err := sound.read(c, v, log, after, maxBytes)
			for _, e := range entries {
				known.Store(e.Position, true)
			}
			return entries, err
		}
	}},
	{name: "Read waits for more", check: logs, says: "does not wait", store: func(s *store, sound store) {
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			entries, err := sound.read(c, v, log, after, maxBytes)
			if len(entries) == 0 {
				time.Sleep(time.Second)
			}
			return entries, err
		}
	}},
	{name: "Read reuses its buffer", check: logs, says: "Read reuses memory", isHidden: true, store: func(s *store, sound store) {
		buffer := make([]byte, 1<<20)
		s.read = func(c ctx, v vol, log, after string, _ int) ([]plugins.Entry, error) {
			entries, err := sound.read(c, v, log, after, 1)
			for i := range entries {
				entries[i].Payload = buffer[:copy(buffer, entries[i].Payload)]
			}
			return entries, err
		}
	}},
	{name: "a log keeps no headers", check: logShapes, says: "not frame 0", store: appending(func(f *frame) { f.Headers = nil })},
	{name: "a log is a column of text", check: logShapes, says: "another payload", store: appending(func(f *frame) { f.Payload = bytes.ReplaceAll(f.Payload, []byte{0}, nil) })},
	{name: "all frames of a call go to the first one's log", check: logShapes, says: "mixed.", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error {
			return sound.append(c, v, changed(fs, func(f *frame) { f.Channel = fs[0].Channel }))
		}
	}},
	{name: "an equal frame is taken for a repeat", check: logShapes, says: "not frame 3", store: func(s *store, sound store) {
		seen := map[string]bool{}
		s.append = func(c ctx, v vol, fs frames) error {
			return sound.append(c, v, slices.DeleteFunc(slices.Clone(fs), func(f frame) bool {
				defer func() { seen[fmt.Sprint(f.Headers)] = true }()
				return seen[fmt.Sprint(f.Headers)]
			}))
		}
	}},
	{name: "the store's MaxFrame is more than it takes", check: logShapes, says: "value too long", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error {
			if slices.ContainsFunc(fs, func(f frame) bool { return f.Size() >= s.maxFrame }) {
				return errors.New("value too long")
			}
			return sound.append(c, v, fs)
		}
	}},
	{name: "Append changes the caller's frames", check: logShapes, says: "have been changed", isHidden: true, store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error {
			defer slices.Reverse(fs)
			return sound.append(c, v, fs)
		}
	}},
	{name: "Append keeps the caller's memory", check: logShapes, says: "keeps the frames' memory", store: func(s *store, _ store) {
		s.append = func(_ ctx, v vol, fs frames) error {
			return s.backEnd.with(v, func(v *volume) {
				for _, f := range fs {
					v.logs[f.Channel] = append(v.logs[f.Channel], plugins.Entry{Frame: f, Position: s.backEnd.entry(frame{}).Position})
				}
			})
		}
	}},
	{name: "a call takes only its first 1,000 frames", check: "a long log loses nothing", says: "not frame 1000", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error { return sound.append(c, v, fs[:min(len(fs), 1000)]) }
	}},
	{name: "a log keeps its last 1,000 frames", check: "a long log loses nothing", says: "not frame 0", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error {
			return errors.Join(sound.append(c, v, fs), s.backEnd.with(v, func(v *volume) {
				log := v.logs[fs[0].Channel]
				v.logs[fs[0].Channel] = log[max(0, len(log)-1000):]
			}))
		}
	}},
	renamingLogs("names of logs are folded to lower case", strings.ToLower),
	renamingLogs("a dot in a log's name becomes '_'", func(log string) string { return strings.ReplaceAll(log, ".", "_") }),
	{name: "Read asks a replica that lags", check: "an Append is read at once elsewhere", says: "missing", store: func(s *store, sound store) {
		var cache sync.Map
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			moment := fmt.Sprint(log, after, time.Now().UnixMilli()/20)
			return remembering(&cache, moment, func() ([]plugins.Entry, error) { return sound.read(c, v, log, after, maxBytes) })
		}
	}},
	{name: "Append reads a log and writes it back", check: "appends to one log may overlap", says: "missing", store: func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error {
			var before []plugins.Entry
			_ = s.backEnd.with(v, func(v *volume) { before = slices.Clone(v.logs[fs[0].Channel]) })
			time.Sleep(time.Millisecond)
			_ = s.backEnd.with(v, func(v *volume) { v.logs[fs[0].Channel] = before })
			return sound.append(c, v, fs)
		}
	}},
	{name: "Drop takes '_' for a wildcard", check: drops, says: "data.nx1.0", store: dropping(like)},
	{name: "Drop leaves out the dot", check: drops, says: "missing", store: dropping(strings.HasPrefix)},
	{name: "Drop ignores case", check: drops, says: "data.N_1.0", store: dropping(func(log, prefix string) bool { return isUnder(strings.ToLower(log), prefix) })},
	{name: "Drop goes only one level down", check: drops, says: "deep.er", store: dropping(func(log, prefix string) bool {
		return isUnder(log, prefix) && !strings.Contains(log[len(prefix)+1:], ".")
	})},
	{name: "Drop stops after a page", check: drops, says: "expected: nothing", store: func(s *store, _ store) {
		s.drop = func(_ ctx, v vol, prefix string) error {
			left := 1000
			return s.backEnd.dropIf(v, func(log string) bool {
				left--
				return left >= 0 && isUnder(log, prefix)
			})
		}
	}},
	{name: "Drop reaches into every volume", check: drops, says: "in another volume", store: func(s *store, sound store) {
		s.drop = func(c ctx, _ vol, prefix string) error {
			all, err := sound.list(c)
			for _, v := range all {
				_ = sound.drop(c, v, prefix)
			}
			return err
		}
	}},
	{name: "Shrink makes a volume read-only", check: "Shrink takes nothing away", says: "no room", store: func(s *store, _ store) {
		s.shrink = func(ctx, vol) error {
			s.append = func(ctx, vol, frames) error { return plugins.ErrStoreFull }
			return nil
		}
	}},
	{name: "Shrink moves the positions", check: "Shrink takes nothing away", says: "had before", store: func(s *store, _ store) {
		s.shrink = func(_ ctx, v vol) error {
			return s.backEnd.with(v, func(v *volume) {
				for _, log := range v.logs {
					for i := range log {
						log[i].Position = strconv.Itoa(i + 1)
					}
				}
			})
		}
	}},
	claimingInTurn("Claim is atomic only within one store", newLock),
	{name: "a Claim that loses is told nothing", check: "one Claim wins", says: "different winners", store: func(s *store, sound store) {
		s.claim = func(c ctx, v vol, key string, value []byte) ([]byte, error) {
			if record, err := sound.claim(c, v, key, value); bytes.Equal(record, value) {
				return record, err
			}
			return nil, nil
		}
	}},
	{name: "Get remembers that a record was missing", check: "a Claim is seen at once elsewhere", says: "got: 0 bytes", store: func(s *store, sound store) {
		var cache sync.Map
		s.get = func(c ctx, v vol, key string) ([]byte, error) {
			return remembering(&cache, key, func() ([]byte, error) { return sound.get(c, v, key) })
		}
	}},
	{name: "a missing record is a missing volume", check: "a Claim is seen at once elsewhere", says: "no such volume", store: func(s *store, sound store) {
		s.get = func(c ctx, v vol, key string) ([]byte, error) {
			if record, err := sound.get(c, v, key); record != nil {
				return record, err
			}
			return nil, plugins.ErrNotFound
		}
	}},
	{name: "keys are folded to lower case", check: records, says: "beside like ones", store: func(s *store, sound store) {
		s.claim = func(c ctx, v vol, key string, value []byte) ([]byte, error) {
			return sound.claim(c, v, strings.ToLower(key), value)
		}
	}},
	{name: "a large record is cut", check: records, says: "large", store: func(s *store, sound store) {
		s.claim = func(c ctx, v vol, key string, value []byte) ([]byte, error) {
			return sound.claim(c, v, key, value[:min(len(value), 8000)])
		}
	}},
	{name: "the store's Close leaks a goroutine", check: "what is stored outlasts its store", says: "goroutines outlast Close", isHidden: true, store: func(s *store, _ store) {
		go func() { <-s.life.Done() }()
	}},

	{name: "Swap is atomic only within one store", check: "one Swap wins", says: "different winners", store: func(s *store, sound store) {
		turn := newLock()
		s.swap = func(c ctx, v vol, next cell, fs frames) (cell, error) {
			return inTurn(turn, func() (cell, bool) {
				now, _ := sound.load(c, v, next.Key)
				return now, now.Version != next.Version
			}, func() (cell, error) {
				_, err := sound.swap(c, v, next, fs)
				return next, err
			})
		}
	}},
	{name: "an empty version matches any", check: "one Swap wins", store: func(s *store, sound store) {
		s.swap = func(c ctx, v vol, next cell, fs frames) (cell, error) {
			if now, _ := sound.load(c, v, next.Key); next.Version == "" {
				next.Version = now.Version
			}
			return sound.swap(c, v, next, fs)
		}
	}},
	{name: "an equal value keeps its version", check: "one Swap wins", says: "a version that it never had", store: func(s *store, sound store) {
		s.swap = func(c ctx, v vol, next cell, fs frames) (cell, error) {
			if now, err := sound.load(c, v, next.Key); bytes.Equal(now.Value, next.Value) {
				return now, err
			}
			return sound.swap(c, v, next, fs)
		}
	}},
	{name: "a removal ignores the version", check: removals, says: "no value and the old version", store: func(s *store, sound store) {
		s.swap = func(c ctx, v vol, next cell, fs frames) (cell, error) {
			if now, _ := sound.load(c, v, next.Key); len(next.Value) == 0 {
				next.Version = now.Version
			}
			return sound.swap(c, v, next, fs)
		}
	}},
	{name: "versions begin again after a removal", check: removals, says: "a version that it never had", store: func(s *store, _ store) {
		var only cell
		s.load = func(ctx, vol, string) (cell, error) { return only, nil }
		s.swap = func(_ ctx, _ vol, next cell, _ frames) (cell, error) {
			if next.Version == only.Version && len(next.Value) == 0 {
				only = cell{}
			} else if next.Version == only.Version {
				only = cell{Key: next.Key, Value: bytes.Clone(next.Value), Version: only.Version + "I"}
			}
			return only, nil
		}
	}},
	{name: "Swap leaves out its frames", check: "a Swap stores its frames", says: "missing", store: func(s *store, sound store) {
		s.swap = func(c ctx, v vol, next cell, _ frames) (cell, error) { return sound.swap(c, v, next, nil) }
	}},
	{name: "Keys gives only its first 1,000", check: "cells are listed and removed", says: "got: 1000", store: func(s *store, sound store) {
		s.keys = func(c ctx, v vol, prefix string) ([]string, error) {
			keys, err := sound.keys(c, v, prefix)
			return keys[:min(len(keys), 1000)], err
		}
	}},
	{name: "a cell keeps all its values", check: "a cell's old values take no room", says: "few of them", store: func(s *store, sound store) {
		s.swap = func(c ctx, v vol, next cell, fs frames) (cell, error) {
			return sound.swap(c, v, next, append(slices.Clip(fs), frame{Channel: "history", Payload: next.Value}))
		}
	}},
	{name: "Watch tells only of changes", check: watches, says: "there already", store: func(s *store, sound store) {
		s.watch = func(c ctx, v vol, prefix string, changed func(cell)) error {
			first, _ := sound.load(c, v, prefix+".0")
			return sound.watch(c, v, prefix, func(now cell) {
				if now.Version != first.Version {
					changed(now)
				}
			})
		}
	}},
	{name: "Watch hears only its own store", check: watches, says: "in another store", store: func(s *store, sound store) {
		s.watch = func(c ctx, v vol, prefix string, changed func(cell)) error {
			var once sync.Once
			return sound.watch(c, v, prefix, func(now cell) { once.Do(func() { changed(now) }) })
		}
	}},
	{name: "Watch outlasts its volume", check: watches, says: "deleted a volume", store: func(s *store, sound store) {
		s.watch = func(c ctx, v vol, prefix string, changed func(cell)) error {
			_ = sound.watch(c, v, prefix, changed)
			<-c.Done()
			return c.Err()
		}
	}},
	{name: "Count gives only a page of logs", check: "Count is exact", says: "got: 0", store: func(s *store, sound store) {
		s.count = func(c ctx, v vol, prefix string) (map[string]uint64, error) {
			counts, err := sound.count(c, v, prefix)
			for _, log := range slices.Sorted(maps.Keys(counts))[min(len(counts), 256):] {
				delete(counts, log)
			}
			return counts, err
		}
	}},
	{name: "Scan goes in the order of the keys", check: "Scan has every record in order", store: func(s *store, sound store) {
		s.scan = func(c ctx, v vol, prefix, after string, _ int) ([]plugins.Entry, error) {
			all, err := sound.scan(c, v, prefix, "", 1<<30)
			for i := range all {
				all[i].Position = all[i].Channel
			}
			slices.SortFunc(all, func(a, b plugins.Entry) int { return strings.Compare(a.Position, b.Position) })
			return slices.DeleteFunc(all, func(e plugins.Entry) bool { return e.Position <= after }), err
		}
	}},
	{name: "Status misses the only server", check: "Status is that of a store that works", store: func(s *store, _ store) {
		s.status = func(ctx) (plugins.StoreStatus, error) {
			return plugins.StoreStatus{Servers: 1, Missing: []string{"db"}}, nil
		}
	}},
}

// renamingLogs is a back end that changes every log's name, and changes it back.
func renamingLogs(name string, rename func(string) string) fault {
	return fault{name: name, check: "logs with like names are apart", says: "only its own frames", store: func(s *store, sound store) {
		appending(func(f *frame) { f.Channel = rename(f.Channel) })(s, sound)
		s.read = func(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
			entries, err := sound.read(c, v, rename(log), after, maxBytes)
			for i := range entries {
				entries[i].Channel = log
			}
			return entries, err
		}
	}}
}
