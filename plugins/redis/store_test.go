package redis_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

func create(t *testing.T, s plugins.Store, name, generation string) plugins.Volume {
	t.Helper()
	v, err := s.Create(t.Context(), plugins.Volume{Name: name, Generation: generation, Label: "étiquette " + generation, Bytes: 7})
	testkit.Check(t, err)
	return v
}

func read(t *testing.T, s plugins.Store, v plugins.Volume, log, after string, maxBytes int) []plugins.Entry {
	t.Helper()
	entries, err := s.Read(t.Context(), v, log, after, maxBytes)
	testkit.Check(t, err)
	return entries
}

func TestRacingCreatesAndClaimsAgree(t *testing.T) {
	s, ctx := openStore(t, testkit.Redis(t)), t.Context()
	generations, values := make([]string, 40), make([]string, 40)
	var racing sync.WaitGroup
	for i := range generations {
		racing.Go(func() {
			v := testkit.Must(s.Create(ctx, plugins.Volume{Name: "v", Generation: fmt.Sprint("g", i)}))
			generations[i], values[i] = v.Generation, string(testkit.Must(s.Claim(ctx, v, "commit.0", []byte{0, byte(i), 255})))
		})
	}
	racing.Wait()
	v := testkit.Must(s.Find(ctx, "v"))
	record := string(testkit.Must(s.Get(ctx, v, "commit.0")))
	if !slices.Equal(slices.Compact(generations), []string{v.Generation}) || !slices.Equal(slices.Compact(values), []string{record}) {
		t.Errorf("generations %q, values %q", generations, values)
	}
	if record, err := s.Get(ctx, v, "commit.1"); record != nil || err != nil || v.Bytes != 3 {
		t.Errorf("an unclaimed key has %q, %v; the volume has %d bytes", record, err, v.Bytes)
	}
}

func TestVolumesAreListedAsCreated(t *testing.T) {
	s := openStore(t, testkit.Redis(t))
	if none, err := s.List(t.Context()); len(none) > 0 || err != nil {
		t.Errorf("got %v, %v", none, err)
	}
	want := []plugins.Volume{{Name: "a", Generation: "1", Label: "étiquette 1", Replicas: 1}, create(t, s, "b", "2")}
	create(t, s, "a", "1")
	got := testkit.Must(s.List(t.Context()))
	slices.SortFunc(got, func(a, b plugins.Volume) int { return strings.Compare(a.Name, b.Name) })
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestReadFetchesOnlyWhatReachesMaxBytes(t *testing.T) {
	url := testkit.Redis(t)
	s, server := openStore(t, url), admin(t, url)
	v := create(t, s, "v", "g")
	var want, got []plugins.Frame
	for i := range 60 { // several scripts' worth, of very uneven sizes
		want = append(want, frame("log.0", byte(i), []int{1, 13, 300_000}[i%3]))
	}
	testkit.Check(t, s.Append(t.Context(), v, append(slices.Clone(want), frame("log.1", 0, 8))))
	testkit.Check(t, s.Shrink(t.Context(), v))

	sent := func() int {
		return testkit.Must(strconv.Atoi(server.InfoMap(t.Context(), "stats").Item("Stats", "total_net_output_bytes")))
	}
	before, two := sent(), want[0].Size()+want[1].Size()
	if n, fetched := len(read(t, s, v, "log.0", "", two)), sent()-before; n != 2 || fetched > 50_000 {
		t.Errorf("got %d entries, for %d bytes from the server", n, fetched)
	}
	for maxBytes, n := range map[int]int{0: 1, 1: 1, two + 1: 3, 1 << 30: 60} {
		if entries := read(t, s, v, "log.0", "", maxBytes); len(entries) != n {
			t.Errorf("%d bytes gave %d entries, not %d", maxBytes, len(entries), n)
		}
	}
	for entries := read(t, s, v, "log.0", "", 1); len(entries) > 0; entries = read(t, s, v, "log.0", entries[len(entries)-1].Position, 400_000) {
		for _, entry := range entries {
			if got = append(got, entry.Frame); !aligned(entry.Payload) {
				t.Error("a payload is not aligned")
			}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("read back %d frames, which differ from the %d written", len(got), len(want))
	}
	if _, err := s.Read(t.Context(), v, "log.0", "nonsense", 1); !errors.Is(err, plugins.ErrPermanent) {
		t.Errorf("a bad position: %v", err)
	}
}

func TestDropTakesWholePartsAndTheirBytes(t *testing.T) {
	s := openStore(t, testkit.Redis(t))
	v, kept := create(t, s, "v", "g"), int64(0)
	logs := map[string]int{"data.1.0": 0, "data.1.1": 0, "data.10.0": 1, "data.1": 1}
	for log, stays := range logs {
		f := frame(log, 1, 100)
		testkit.Check(t, s.Append(t.Context(), v, []plugins.Frame{f}))
		kept += int64(stays * f.Size())
	}
	testkit.Check(t, s.Drop(t.Context(), v, "data.1"))
	for log, stays := range logs {
		if n := len(read(t, s, v, log, "", 1000)); n != stays {
			t.Errorf("%s has %d entries", log, n)
		}
	}
	if v = testkit.Must(s.Find(t.Context(), "v")); v.Bytes != kept {
		t.Errorf("%d bytes, not %d", v.Bytes, kept)
	}
}

func TestADeletedGenerationLeavesNothingAndTakesNothing(t *testing.T) {
	url, ctx := testkit.Redis(t), t.Context()
	s := openStore(t, url)
	write := func(v plugins.Volume) (appended, claimed error) {
		_, err := s.Claim(ctx, v, "key", []byte("value"))
		return s.Append(ctx, v, []plugins.Frame{frame("data.0", 1, 8)}), err
	}
	old := create(t, s, "v", "old")
	testkit.Check(t, errors.Join(write(old)))
	testkit.Check(t, s.Delete(ctx, old))
	refused := func() {
		appended, claimed := write(old)
		for i, err := range []error{appended, claimed, s.Drop(ctx, old, "data"), s.Delete(ctx, old)} {
			if !errors.Is(err, plugins.ErrNotFound) {
				t.Errorf("write %d: %v", i, err)
			}
		}
		if len(read(t, s, old, "data.0", "", 100)) > 0 || testkit.Must(s.Get(ctx, old, "key")) != nil {
			t.Error("the old generation has content")
		}
	}
	refused()
	if _, err := s.Find(ctx, "v"); !errors.Is(err, plugins.ErrNotFound) || len(keys(t, admin(t, url))) > 0 {
		t.Errorf("got %v, with the keys %q", err, keys(t, admin(t, url)))
	}
	successor := create(t, s, "v", "new")
	testkit.Check(t, errors.Join(write(successor)))
	refused()
	if n := len(read(t, s, successor, "data.0", "", 100)); n != 1 {
		t.Errorf("the successor has %d entries", n)
	}
}

func TestAFullStoreRefusesWritesAndKeepsWhatItHas(t *testing.T) {
	url, ctx := testkit.Redis(t, "--maxmemory", "16mb", "--maxmemory-policy", "volatile-lru"), t.Context()
	s := openStore(t, url)
	v, frames := create(t, s, "v", "g"), []plugins.Frame{frame("data.0", 1, 500_000)}
	testkit.Must(s.Claim(ctx, v, "key", []byte("first")))
	stored, err := 0, s.Append(ctx, v, frames)
	for ; err == nil && stored < 100; stored++ {
		err = s.Append(ctx, v, frames)
	}
	if n := len(read(t, s, v, "data.0", "", 1<<30)); !errors.Is(err, plugins.ErrStoreFull) || n != stored || n == 0 {
		t.Fatalf("got %v, with %d of %d frames", err, n, stored)
	}

	limit := func(size string) { testkit.Check(t, admin(t, url).ConfigSet(ctx, "maxmemory", size).Err()) }
	limit("1") // so that the smallest write is refused
	_, claimed := s.Claim(ctx, v, "other", []byte("value"))
	_, created := s.Create(ctx, plugins.Volume{Name: "w", Generation: "g"})
	if !errors.Is(claimed, plugins.ErrStoreFull) || !errors.Is(created, plugins.ErrStoreFull) {
		t.Errorf("got %v and %v", claimed, created)
	}
	if record := testkit.Must(s.Claim(ctx, v, "key", []byte("second"))); string(record) != "first" || create(t, s, "v", "h").Generation != "g" {
		t.Errorf("what exists was not returned: %q", record)
	}
	testkit.Check(t, errors.Join(s.Drop(ctx, v, "data"), s.Delete(ctx, v)))
	limit("16mb")
	testkit.Check(t, s.Append(ctx, create(t, s, "w", "g"), frames))
}

func TestWhatCannotBeKeptIsRefused(t *testing.T) {
	url := testkit.Redis(t, "--maxmemory-policy", "allkeys-lru")
	s := openStore(t, url)
	for replicas, want := range map[int]string{1: "maxmemory-policy is allkeys-lru", 3: "one copy"} {
		_, err := s.Create(t.Context(), plugins.Volume{Name: "v", Generation: "g", Replicas: replicas})
		if !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(err.Error(), want) {
			t.Errorf("%d replicas: %v", replicas, err)
		}
	}
	if left := keys(t, admin(t, url)); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}
