package channeltest

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/channel/wire"
)

// recordChecks has the clauses of [plugins.Store] that are about records.
var recordChecks = []check{
	{"one Claim wins", "Store.Claim writes a record unless the key has one, and returns the value that it then has, in whichever process.", onVolume(checkClaims)},
	{"a Claim is seen at once elsewhere", "Store.Get returns a record, or nil. It sees every Claim that has returned.", onVolume(checkFreshRecords)},
	{"records of every shape are kept apart", "Store.Claim: a value has up to MaxFrame bytes. No character of a key is a wildcard, case matters, and a log may have the same name.", onVolume(checkRecordShapes)},
}

func checkClaims(s *shelf) {
	rivals := s.rivals()
	for round := range 2 * rounds {
		key := fmt.Sprint("commit.", round)
		winner := s.race(rivals, "Claim", func(rival *shelf, name string) string { return rival.claim(key, name) })
		s.want(strings.HasPrefix(winner, "rival"), "called Claim for a new key", "one of the values that were given", "%q", winner)
		late := s.claim(key, "late")
		s.want(late == winner, "called Claim for a key that has a record", fmt.Sprintf("its value %q", winner), "%q", late)
		s.wantRecord("had "+winner+" win a Claim, claimed it again", key, winner)
	}
}

func checkFreshRecords(s *shelf) {
	other := s.elsewhere()
	for round := range rounds {
		key := fmt.Sprint("commit.", round)
		other.wantRecord("claimed nothing", key, "") // which a store must not remember
		s.claim(key, "value")
		other.wantRecord("claimed a key that another store had just found missing, turned at once to that store", key, "value")
		s, other = other, s
	}
}

func checkRecordShapes(s *shelf) {
	// The core leaves this much of MaxFrame unused, as it does for a frame's headers.
	largest := min(s.store.MaxFrame(), 8<<20) - wire.MaxHead
	records := map[string]string{"binary": "\x00\xff\r\n \x00", "byte": "\x00", "large": string(newFrame("", false, max(largest, 1)).Payload), "data.0": "beside a log"}
	for _, part := range alike("") {
		records["commit."+part], records["commit."+part+".0"] = part, part+" and more"
	}
	frames := s.append(logFrames("data.0", 1, 20)...)
	for key, value := range records {
		got := s.claim(key, value)
		s.want(got == value, fmt.Sprintf("claimed the new key %s, beside like ones, with %d bytes", key, len(value)), "that value", "%d bytes: %.40q", len(got), got)
	}
	for key, value := range records {
		s.wantRecord("claimed keys that are alike, with values that are binary or large", key, value)
	}
	s.wantRecord("claimed only longer keys", "commit", "")
	entries := s.wantLog("claimed a key with the name of a log", "data.0", "", frames)
	s.want(len(entries) == 0 || same(entries[len(entries)-1].Frame, frames[0]), "claimed a key with the name of a log, and read that", "only its frames", "the record too")
}
