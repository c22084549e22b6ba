// Package stored builds stored exchanges on a [plugins.Store]: attempts, commits,
// expiry and the checks that nothing is missing. docs/stored.md has the format.
//
// Continuous exchanges share its buffers and its retries. segment.go explains the rest of them.
package stored

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/support/english"
	"github.com/weir/weir/plugins"
)

// Format is the newest version of what this package stores. Version 2 adds SortBy and Open to the
// label, and version 3 is a continuous exchange. Any other stays version 1, which the first release reads.
const Format = 3

// maxWidth is the most producers, and the most partitions.
const maxWidth = 1 << 16

// A Definition is a volume's label.
type Definition struct {
	Format int `json:"format"`
	// Name is in every format, so that one too new to read can be listed.
	Name       string          `json:"name"`
	Query      string          `json:"query,omitempty"`
	ID         string          `json:"id"`
	Producers  int             `json:"producers"`
	Partitions int             `json:"partitions"`
	Route      json.RawMessage `json:"route"`
	Order      string          `json:"order,omitempty"`
	// Open says that the label has no Producers. They are 0 until the exchange is sealed.
	Open   bool                 `json:"open,omitempty"`
	SortBy []arrowblock.SortKey `json:"sort_by,omitempty"`
	// A Continuous exchange keeps its rows for an age or up to a size. Zero is no limit.
	Continuous  bool          `json:"continuous,omitempty"`
	RetainFor   time.Duration `json:"retain_ns,omitempty"`
	RetainBytes int64         `json:"retain_bytes,omitempty"`

	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

// An Exchange is a volume with its definition.
type Exchange struct {
	Definition
	Volume plugins.Volume
}

// parseExchange sets the Name even if it returns an error.
func parseExchange(v plugins.Volume) (Exchange, error) {
	// These two are read first, since a newer format may have changed all the rest.
	head := struct {
		Format int
		Name   string
	}{Name: v.Name}
	err := json.Unmarshal([]byte(v.Label), &head)
	x := Exchange{Definition: Definition{Name: head.Name}, Volume: v}
	switch {
	case v.Fault != "":
		return x, fmt.Errorf("%w: %s", weir.ErrCorrupt, v.Fault)
	case v.Label == "":
		return x, fmt.Errorf("%w: the store cannot reach it; a server that holds it may be down", weir.ErrDeliveryTimeout)
	case head.Format > Format:
		return x, fmt.Errorf("%w: it is stored in format %d, and this version of Weir reads up to %d; upgrade Weir", errors.ErrUnsupported, head.Format, Format)
	}
	if err == nil {
		err = json.Unmarshal([]byte(v.Label), &x.Definition)
	}
	if err != nil || x.Format < 1 || x.Open != (x.Producers == 0) || x.Producers < 0 || x.Partitions < 1 || max(x.Producers, x.Partitions) > maxWidth {
		return x, fmt.Errorf("%w: its definition cannot be read", weir.ErrCorrupt)
	}
	return x, nil
}

func (d Definition) expired() bool { return !d.Expires.IsZero() && time.Now().After(d.Expires) }

// agrees returns nil if want describes the same exchange.
func (d Definition) agrees(want Definition) error {
	describe := func(d Definition) string {
		order := cmp.Or(d.Order, "none")
		if len(d.SortBy) > 0 {
			order = fmt.Sprintf("%q", d.SortBy)
		}
		return fmt.Sprintf("producers=%d partitions=%d route=%s order=%s", d.Producers, d.Partitions, d.Route, order)
	}
	if d.Open && want.Open { // once sealed, it also agrees with an exchange that has so many from the start
		want.Producers = d.Producers
	}
	switch {
	case d.Query != want.Query || d.ID != want.ID:
		return fmt.Errorf("%w: the name belongs to the exchange %q of the query %q", weir.ErrMismatch, d.ID, d.Query)
	case d.Continuous && !want.Continuous:
		return fmt.Errorf("%w: it is stored as a continuous exchange", weir.ErrMismatch)
	case want.Continuous && !d.Continuous:
		return fmt.Errorf("%w: it is stored, but not as a continuous exchange", weir.ErrMismatch)
	case describe(d) != describe(want):
		return fmt.Errorf("%w: it is stored with %s, not %s", weir.ErrMismatch, describe(d), describe(want))
	case want.trims() && (d.RetainFor != want.RetainFor || d.RetainBytes != want.RetainBytes):
		return fmt.Errorf("%w: it was created to retain %s, and that cannot change to %s", weir.ErrMismatch, english.Retention(d.RetainFor, d.RetainBytes), english.Retention(want.RetainFor, want.RetainBytes))
	default:
		return nil
	}
}

func (d Definition) trims() bool { return d.RetainFor > 0 || d.RetainBytes > 0 }

// A commit makes one attempt the producer's output. It has the totals of each
// channel, by partition.
type commit struct {
	Attempt string   `json:"attempt"`
	Frames  []uint64 `json:"frames"`
	Rows    []uint64 `json:"rows"`
	Bytes   []uint64 `json:"bytes"`
}

func parseCommit(value []byte, partitions int) (*commit, error) {
	c := new(commit)
	if json.Unmarshal(value, c) != nil || !wire.IsToken(c.Attempt) ||
		len(c.Frames) != partitions || len(c.Rows) != partitions || len(c.Bytes) != partitions {
		return nil, fmt.Errorf("%w: a commit cannot be read", weir.ErrCorrupt)
	}
	return c, nil
}

// A beat is an entry of a producer's status log. Attempts write one when they
// start, regularly while they run, before they commit, and when they give up.
type beat struct {
	Attempt string `json:"attempt"`
	// Timeout is how long without another beat means that the attempt is dead.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// Ticket says that the attempt commits only if it still has its ticket, and
	// Committing that it is about to look. See [attempt.evictEarlier].
	Ticket     bool   `json:"ticket,omitempty"`
	Committing bool   `json:"committing,omitempty"`
	Failure    string `json:"failure,omitempty"`
}

// The kinds of record, and of log.
const (
	schemaKey  = "schema"
	sealKey    = "seal"
	commitKeys = "commit"
	dataLogs   = "data"
	ticketLogs = "ticket"
)

func commitKey(producer int) string { return fmt.Sprint(commitKeys, ".", producer) }
func statusLog(producer int) string { return fmt.Sprint("status.", producer) }

// logPrefix is what the names of an attempt's logs of one kind begin with.
func logPrefix(kind string, producer int, attempt string) string {
	return fmt.Sprintf("%s.%d.%s", kind, producer, attempt)
}

func logName(prefix string, index int) string { return fmt.Sprint(prefix, ".", index) }

// isFrame reports whether f is the frame with a sequence number, and undamaged.
func isFrame(f plugins.Frame, seq uint64) bool {
	var got uint64
	return wire.Scan(f, "Seq", &got) && got == seq && wire.Intact(f)
}

func encode[T Definition | commit | beat | head | segment | savedCursor](value T) []byte {
	text, _ := json.Marshal(value) // these types cannot fail
	return text
}
