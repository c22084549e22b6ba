package channeltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
)

// volumeChecks has the clauses of [plugins.Store] that are about whole volumes.
var volumeChecks = []check{
	{"one Create wins, and its volume is found", "Store.Create makes a volume unless one has the name. Of several calls at once, all return the same generation. Find returns it, or ErrNotFound.", onVolume(checkVolumes)},
	{"volumes with like names are apart", "Store: no character of a name is a wildcard, and case matters.", onVolume(checkVolumeNames)},
	{"a long label is kept", "Volume.Label is UTF-8 text of up to 64 KiB, which the store keeps unchanged.", onVolume(checkLabel)},
	{"List has every volume", "Store.List returns all volumes, however many.", onVolume(checkList)},
	{"a deleted volume cannot reach the next", "Store: a method acts on its Volume's generation only. If that is gone it returns ErrNotFound, or acts as on an empty volume if it writes nothing.", onVolume(checkGenerations)},
	{"what is stored outlasts its store", "Store.Append returns once all frames are durable. Stores that were opened at one URL are the same store.", onVolume(checkDurable)},
}

// rounds is how often a race is run, since a fault shows only if two calls meet.
const rounds = 20

func checkVolumes(s *shelf) {
	rivals := s.rivals()
	for round := range rounds / 2 {
		name := fmt.Sprint(s.prefix, "raced", round)
		for _, rival := range rivals[:3] { // which a store must not remember
			_, err := rival.find(name)
			s.want(errors.Is(err, plugins.ErrNotFound), "called Find for a name that was never created", "plugins.ErrNotFound", "%v", err)
		}
		s.race(rivals, "Create", func(rival *shelf, mark string) string {
			v := rival.create(name, mark).volume
			return v.Generation + " " + v.Label
		})
		late := s.create(name, "late").volume
		s.want(late.Name == name && late.Generation != "" && strings.Contains(late.Label, "rival"), "called Create for a name that a volume has", "that volume, with its label", "%+v", late)
		for _, rival := range rivals[:3] {
			rival.on(late).wantFound("created a volume")
		}
	}
}

func checkVolumeNames(s *shelf) {
	var all []*shelf
	var logs [][]plugins.Frame
	for _, name := range alike(s.prefix) {
		_, err := s.find(name)
		s.want(errors.Is(err, plugins.ErrNotFound), "called Find for "+name+", beside volumes with like names", "plugins.ErrNotFound", "a volume, or the error %v", err)
		one := s.create(name, "same") // so that only the name tells them apart
		s.want(one.volume.Name == name, "called Create for "+name, "a volume of that name", "%s", one.volume.Name)
		one.claim("key", name)
		all, logs = append(all, one), append(logs, one.append(logFrames("data.0", 1, 20)...))
	}
	for i, one := range all {
		did := fmt.Sprintf("filled volumes with like names, deleted %d of them, turned to %s", i, one.volume.Name)
		one.wantFound(did)
		one.wantRecord(did, "key", one.volume.Name)
		entries := one.wantLog(did, "data.0", "", logs[i])
		s.want(!slices.ContainsFunc(entries, func(e plugins.Entry) bool { return !same(e.Frame, logs[i][0]) }), did, "only its own frames", "another volume's too")
		one.drop("data")
		one.delete()
	}
}

func checkLabel(s *shelf) {
	v := plugins.Volume{Name: s.prefix + "long", Generation: "first", Label: `{"z": 1.0,  "a": "` + strings.Repeat("é", 32<<10-10) + `"}`}
	created := succeed(s, "called Create with a label of 64 KiB", func() (plugins.Volume, error) { return s.store.Create(s.ctx, v) })
	found, _ := s.find(v.Name)
	var listed plugins.Volume
	for _, l := range s.list() {
		if l.Name == v.Name {
			listed = l
		}
	}
	for method, got := range map[string]plugins.Volume{"Create": created, "Find": found, "List": listed} {
		s.want(got.Label == v.Label, "created a volume with a label of 64 KiB", fmt.Sprintf("all %d bytes of it from %s", len(v.Label), method), "%d bytes: %.40q", len(got.Label), got.Label)
	}
}

func checkList(s *shelf) {
	const many = 260 // beyond the usual pages of 100, 128, 250 and 256
	volumes := make([]plugins.Volume, many)
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range volumes {
		creating.Go(func() (err error) {
			v := plugins.Volume{Name: fmt.Sprint(s.prefix, "many", i), Generation: "first", Label: labelOf("first")}
			volumes[i], err = attempt(s, func() (plugins.Volume, error) { return s.store.Create(s.ctx, v) })
			return err
		})
	}
	if err := creating.Wait(); errors.Is(err, plugins.ErrStoreFull) {
		s.skip(fmt.Sprintf("the store has no room for %d volumes", many))
	} else {
		s.wantNoError(fmt.Sprintf("created %d volumes", many), err)
	}
	s.delete()
	listed := s.elsewhere().list()
	missing := slices.DeleteFunc(volumes, func(v plugins.Volume) bool { return slices.ContainsFunc(listed, s.on(v).isVolume) })
	s.want(len(missing) == 0, fmt.Sprintf("created %d volumes, and called List", many), "all of them, each with its generation and label", "%d are missing or changed", len(missing))
	s.want(!slices.ContainsFunc(listed, s.isVolume), "deleted a volume, and called List", "that it is not there", "it is")
}

func checkGenerations(old *shelf) {
	other := old.elsewhere()
	old.claim("key", "old")
	old.append(logFrames("data.0", 1, 20)...)
	other.wantFound("created a volume") // which a store must not remember
	other.wantRecord("claimed a key", "key", "old")
	other.append(logFrames("data.0", 1, 20)...)
	old.delete()
	_, err := other.find(old.volume.Name)
	old.want(errors.Is(err, plugins.ErrNotFound), "deleted a volume, and called Find", "plugins.ErrNotFound", "the volume, or the error %v", err)
	other.wantGone("deleted a volume")

	const did = "replaced a deleted volume with one of the same name"
	s := old.create(old.volume.Name, "second")
	s.want(s.volume.Generation != old.volume.Generation, did, "another generation", "%s again", s.volume.Generation)
	other.on(s.volume).wantRecord(did, "key", "")
	s.wantLog(did, "data.0", "", nil)
	s.claim("key", "new")
	frames := s.append(logFrames("data.0", 1, 20)...)
	other.wantGone(did)
	_ = other.attemptTo(func() error { return other.store.Drop(s.ctx, old.volume, "data") }) // these may say that it is gone
	_ = other.attemptTo(func() error { return other.store.Delete(s.ctx, old.volume) })

	const thenOld = did + ", wrote to, dropped from and deleted the old generation"
	s.wantFound(thenOld)
	s.wantRecord(thenOld, "key", "new")
	s.wantRecord(thenOld, "late", "")
	s.wantLog(thenOld, "data.0", "", frames)
	s.wantLog(thenOld, "data.1", "", nil)
}

// wantGone checks that the shelf's volume takes no writes, and has nothing to read.
func (s *shelf) wantGone(did string) {
	const onOld = ", and called %s for the deleted generation"
	_, err := attempt(s, func() ([]byte, error) { return s.store.Claim(s.ctx, s.volume, "late", []byte("late")) })
	s.want(errors.Is(err, plugins.ErrNotFound), did+fmt.Sprintf(onOld, "Claim"), "plugins.ErrNotFound", "%v", err)
	err = s.attemptTo(func() error { return s.store.Append(s.ctx, s.volume, logFrames("data.1", 1, 20)) })
	s.want(errors.Is(err, plugins.ErrNotFound), did+fmt.Sprintf(onOld, "Append"), "plugins.ErrNotFound", "%v", err)
	value, err := attempt(s, func() ([]byte, error) { return s.store.Get(s.ctx, s.volume, "key") })
	s.want(errors.Is(err, plugins.ErrNotFound) || err == nil && value == nil, did+fmt.Sprintf(onOld, "Get"), "nil, or plugins.ErrNotFound", "%q, and the error %v", value, err)
	entries, err := attempt(s, func() ([]plugins.Entry, error) { return s.store.Read(s.ctx, s.volume, "data.0", "", 1000) })
	s.want(errors.Is(err, plugins.ErrNotFound) || err == nil && len(entries) == 0, did+fmt.Sprintf(onOld, "Read"), "nothing, or plugins.ErrNotFound", "%d entries, and the error %v", len(entries), err)
}

func checkDurable(s *shelf) {
	const did = "wrote to a new volume, closed its store, opened another"
	writer := s.elsewhere().create(s.prefix+"durable", "first")
	writer.claim("key", "value")
	frames := writer.append(logFrames("data.0", 3, 100)...)
	s.wantNoError("called Close", writer.close())
	reader := s.elsewhere().on(writer.volume)
	reader.wantFound(did)
	reader.wantRecord(did, "key", "value")
	reader.wantLog(did, "data.0", "", frames)
}
