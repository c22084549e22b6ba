// Package describing has the report on a stored exchange that the commands and the gateway give as JSON.
package describing

import (
	"cmp"
	"time"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/sinks"
)

// A Report describes a stored exchange.
type Report struct {
	Name string `json:"name"`
	// State is complete, incomplete, open, continuous or unreadable.
	State         string               `json:"state"`
	Error         string               `json:"error,omitempty"`
	Producers     int                  `json:"producers"`
	Pending       []int                `json:"pending"`
	Partitions    int                  `json:"partitions"`
	Route         sinks.Route          `json:"route"`
	Seed          *uint64              `json:"seed,omitempty,string"` // of a hash route, also if it is the default
	Order         arrowblock.Order     `json:"order,omitempty"`
	SortBy        []arrowblock.SortKey `json:"sort_by,omitempty"`
	Rows          int64                `json:"rows"`
	PartitionRows []int64              `json:"partition_rows"`
	Bytes         int64                `json:"bytes"`
	Replicas      int                  `json:"replicas"`
	Copies        int                  `json:"copies"` // of the replicas, those that are current
	Created       time.Time            `json:"created,omitzero"`
	Expires       time.Time            `json:"expires,omitzero"`
	Columns       []Column             `json:"columns"`

	// Only a continuous exchange has the rest.
	RetainSeconds float64  `json:"retain_seconds,omitempty"`
	RetainBytes   int64    `json:"retain_bytes,omitempty"`
	Commits       []Commit `json:"commits,omitzero"`
	Readers       []Reader `json:"readers,omitzero"`
}

// A Column is one of an exchange.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// A Commit is a producer's last.
type Commit struct {
	Producer int       `json:"producer"`
	Position string    `json:"position"`
	Time     time.Time `json:"time,omitzero"`
	Rows     int64     `json:"rows"` // of all its commits, trimmed or not
}

// A Reader is a named one, over all partitions in which it has a cursor.
type Reader struct {
	Name       string    `json:"name"`
	Partitions []int     `json:"partitions"`
	Lag        int64     `json:"lag"`
	Missed     int64     `json:"missed"`
	Saved      time.Time `json:"saved"`
}

// New returns the report on an exchange.
func New(info broker.Info) Report {
	ex := info.Exchange
	r := Report{
		Name: ex.Name(), State: "complete", Producers: len(ex.Producers), Pending: append([]int{}, info.Pending...),
		Partitions: len(ex.Consumers), Route: ex.Route, Order: ex.Order, SortBy: ex.SortBy,
		Rows: info.TotalRows(), PartitionRows: append([]int64{}, info.Rows...),
		Bytes: info.Bytes, Replicas: ex.Replicas, Copies: info.Copies, Created: info.Created, Expires: info.Expires, Columns: []Column{},
		RetainSeconds: ex.RetainFor.Seconds(), RetainBytes: ex.RetainBytes,
	}
	if ex.Route.Kind == sinks.KindHash {
		r.Seed = cmp.Or(ex.Route.Seed, new(uint64(r.Partitions)))
	}
	switch {
	case info.Err != nil:
		r.State, r.Error = "unreadable", info.Err.Error()
		return r
	case ex.Continuous:
		r.State, r.Commits, r.Readers = "continuous", commitsOf(info), readersOf(info)
	case ex.Open:
		r.State = "open"
	case len(info.Pending) > 0:
		r.State = "incomplete"
	}
	for _, f := range info.Schema.Fields() {
		r.Columns = append(r.Columns, Column{f.Name, f.Type.String()})
	}
	return r
}

func commitsOf(info broker.Info) (all []Commit) {
	for producer, last := range info.Commits {
		commit := Commit{Producer: producer, Position: last.Position, Time: last.Time}
		for _, rows := range last.Rows {
			commit.Rows += rows
		}
		all = append(all, commit)
	}
	return all
}

func readersOf(info broker.Info) []Reader {
	all := []Reader{}
	for _, part := range info.Readers {
		if len(all) == 0 || all[len(all)-1].Name != part.Name {
			all = append(all, Reader{Name: part.Name})
		}
		r := &all[len(all)-1]
		r.Partitions, r.Lag, r.Missed = append(r.Partitions, part.Partition), r.Lag+part.Lag, r.Missed+part.Missed
		if part.Saved.After(r.Saved) {
			r.Saved = part.Saved
		}
	}
	return all
}
