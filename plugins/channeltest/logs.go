package channeltest

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/plugins"
)

// logChecks has the clauses of [plugins.Store] that are about logs.
var logChecks = []check{
	{"a log keeps its order and its positions", "Store.Read returns the entries that follow a position, up to the one that reaches maxBytes. It does not wait. A position stays valid.", onVolume(checkLogs)},
	{"a log keeps frames of every shape", "Store.Append adds each frame to the log that its Channel names, and keeps none of their memory. MaxFrame returns the largest Size that it takes.", onVolume(checkLogShapes)},
	{"a long log loses nothing", "Store.Append: a log has the frames of each successful call in their order. A store never evicts.", onVolume(checkLongLog)},
	{"logs with like names are apart", "Store: no character of a name is a wildcard, and case matters.", onVolume(checkLogNames)},
	{"an Append is read at once elsewhere", "Store.Read returns none only if no earlier Append left any, in whichever process.", onVolume(checkFreshLogs)},
	{"appends to one log may overlap", "Store.Append: calls for one log may overlap, also from several processes. A later Read has all their frames.", onVolume(checkSharedLog)},
	{"Drop removes only its logs", "Store.Drop removes the logs whose names begin with prefix and a dot.", onVolume(checkDrop)},
	{"Shrink takes nothing away", "Store.Shrink gives back room that was set aside. Writing must still work afterwards, and positions stay valid.", onVolume(checkShrink)},
}

func checkLogs(s *shelf) {
	const log, did = "data.1", "appended frames in three calls"
	frames := slices.Concat(s.append(logFrames(log, 12, 2000)...), s.append(logFrames(log, 1, 100)...))
	first := s.wantLog(did, log, "", frames)
	frames = append(frames, s.append(logFrames(log, 7, 2000)...)...)
	for _, maxBytes := range []int{0, 1, 5000} { // a reader with no memory to spare asks for 0
		s.wantFrames(fmt.Sprintf("%s, and read the log %d bytes at a time", did, maxBytes), s.read(log, "", maxBytes), frames)
	}
	s.append(logFrames("gone.1", 2, 100)...)
	s.drop("gone")
	s.elsewhere().wantPositions(did+", turned to another store", first, frames)
	if all := s.read(log, "", 64<<10); len(all) > 0 {
		start := time.Now()
		for range 5 {
			s.wantLog(did+", took the position of the last", log, all[len(all)-1].Position, nil)
			s.wantLog("appended nothing", "data.2", "", nil)
		}
		s.want(time.Since(start) < s.Patience/2, "read at the end of a log ten times", "that Read does not wait", "it took %s", time.Since(start))
	}
}

// wantPositions checks that entries which were read earlier still mark their places among a log's frames.
func (s *shelf) wantPositions(did string, earlier []plugins.Entry, frames []plugins.Frame) {
	for i, entry := range earlier {
		if i+1 >= len(frames) || !same(entry.Frame, frames[i]) { // a repeat, after which the places are not known
			return
		}
		did := fmt.Sprintf("%s, took the position that entry %d had before", did, i)
		rest := s.wantLog(did, entry.Channel, entry.Position, frames[i+1:])
		isRepeated := i+1 < len(earlier) && !same(earlier[i+1].Frame, frames[i+1])
		s.want(len(rest) == 0 || isRepeated || same(rest[0].Frame, frames[i+1]), did, "the entries that follow it", "that entry again, or one before it")
	}
}

func checkLogShapes(s *shelf) {
	limit := s.store.MaxFrame()
	if !s.want(limit >= plugins.MinFrame, "called MaxFrame", fmt.Sprint("at least ", plugins.MinFrame), "%d", limit) {
		return
	}
	const log, did = "data.65535.ABCDEFGHIJKLMNOP.65535", "appended frames that are empty, have many headers, are equal, or have the size of MaxFrame"
	plain := logFrames(log, 4, 0)
	frames := s.append(plain[0], wordy(plain[1]), plain[2], plain[2])
	frames = append(frames, s.append(plain[2], filled(wordy(plain[3]), min(limit, 8<<20)))...)
	s.wantLog(did, log, "", frames)

	// The core puts the frames of many partitions in one call.
	var mixed []plugins.Frame
	byLog := map[string][]plugins.Frame{}
	for i := range 60 {
		f := logFrames(fmt.Sprint("mixed.", i%20), 1, 100)[0]
		mixed, byLog[f.Channel] = append(mixed, f), append(byLog[f.Channel], f)
	}
	s.append(mixed...)
	for log, frames := range byLog {
		s.wantLog("appended the frames of 20 logs in one call", log, "", frames)
	}
}

func checkLongLog(s *shelf) {
	small := slices.Concat(s.append(logFrames("small", 1100, 10)...), s.append(logFrames("small", 100, 10)...))
	// That is the most that the core writes at once.
	size := min(s.store.MaxFrame(), 1<<20) - 200
	large := s.append(logFrames("large", min(16<<20/size, 1000), size)...)
	s.wantFrames("appended up to 16 MiB in one call, and read it", s.read("large", "", 8<<20), large)
	s.wantLog("appended 1,200 small frames, and then up to 16 MiB to another log", "small", "", small)
}

func checkLogNames(s *shelf) {
	logs := map[string][]plugins.Frame{}
	for _, part := range alike("") {
		for _, log := range []string{"data." + part, "data." + part + ".0", "data-" + part[:1], "data_" + part[:1], part} {
			logs[log] = append(logs[log], s.append(logFrames(log, 1, 20)...)...)
		}
	}
	for log, frames := range logs {
		s.wantLog("appended to logs with like names", log, "", frames)
	}
}

func checkFreshLogs(s *shelf) {
	other, after := s.elsewhere(), ""
	for round := range rounds {
		log := fmt.Sprint("new.", round)
		other.wantLog("appended nothing", log, "", nil) // which a store must not remember
		frames := slices.Concat(logFrames(log, 1, 20), logFrames("old", 1, 20))
		s.append(frames...)
		other.wantLog("appended a frame, turned at once to another store", log, "", frames[:1])
		if entries := other.wantLog("appended one more frame, turned at once to another store", "old", after, frames[1:]); len(entries) > 0 {
			after = entries[len(entries)-1].Position
		}
		s, other = other, s
	}
}

func checkSharedLog(s *shelf) {
	rivals := s.rivals()
	appended := make([][]plugins.Frame, len(rivals))
	together(len(rivals), func(i int) {
		for range rounds {
			appended[i] = append(appended[i], rivals[i].append(logFrames("status.0", 2, 50)...)...)
		}
	})
	entries := s.read("status.0", "", 1000)
	for _, frames := range appended {
		s.wantFrames("appended to one log from several stores at once, and looked for the frames of one", entries, frames)
	}
}

// overAPage is more names than the usual back ends list at once. S3's page has 1,000.
const overAPage = 1010

func checkDrop(s *shelf) {
	const prefix = "data.n_1"
	var dropped []plugins.Frame
	for i := range overAPage {
		dropped = append(dropped, logFrames(fmt.Sprint(prefix, ".", i), 1, 20)...)
	}
	dropped = append(dropped, logFrames(prefix+".deep.er", 1, 20)...)
	var kept []plugins.Frame
	for _, log := range []string{prefix, prefix + "0.0", "data.N_1.0", "data.nx1.0", "data.n-1.0", "data-n_1.0", "other." + prefix + ".0"} {
		kept = append(kept, logFrames(log, 1, 20)...)
	}
	s.append(slices.Concat(dropped, kept)...)
	s.claim(prefix+".0", "a record")
	neighbour := s.create(s.prefix+"w", "first")
	neighbour.append(dropped[0])
	s.drop(prefix)
	s.drop("nothing")

	const did = "dropped " + prefix
	for _, f := range dropped {
		s.wantLog(did, f.Channel, "", nil)
	}
	for i, f := range kept {
		s.wantLog(did, f.Channel, "", kept[i:i+1])
	}
	s.wantRecord(did, prefix+".0", "a record")
	neighbour.wantLog(did+" in another volume", dropped[0].Channel, "", dropped[:1])
	s.wantLog(did+", appended to one of its logs again", prefix+".0", "", s.append(logFrames(prefix+".0", 2, 20)...))
}

func checkShrink(s *shelf) {
	frames := s.append(logFrames("data.0", 3, 2000)...)
	s.append(logFrames("gone.0", 3, 2000)...)
	frames = append(frames, s.append(logFrames("data.0", 3, 2000)...)...)
	before := s.wantLog("appended frames", "data.0", "", frames)
	s.drop("gone")
	s.claim("before", "kept")
	s.wantNoError("called Shrink", s.attemptTo(func() error { return s.store.Shrink(s.ctx, s.volume) }))
	frames = append(frames, s.append(logFrames("data.0", 100, 3000)...)...)
	s.claim("after", "new")
	s.wantLog("appended before and after Shrink", "data.0", "", frames)
	s.wantPositions("called Shrink", before, frames)
	s.wantRecord("called Shrink", "before", "kept")
	s.wantRecord("claimed a key after Shrink", "after", "new")
}
