package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/plugins"
	"github.com/weir/weir/sources"
)

// Info describes a stored exchange.
type Info struct {
	// Exchange is ready for [Node.Source] and [Node.Sink]. It is Open until it has been sealed, and
	// till then Rows and Pending say nothing.
	Exchange Exchange
	Schema   *arrow.Schema
	// Start is the beginning of every partition. Readers that start [From] it
	// cannot mix this exchange with one that replaces it.
	Start sources.Cursor
	// Expires is zero without a TTL.
	Created, Expires time.Time
	// Bytes is what the store holds, attempts under way included.
	Bytes int64
	// Copies is how many of the Exchange's Replicas are up and current, as far as the
	// store can tell.
	Copies int
	// Rows has the committed rows of each partition: in a continuous exchange, those that it retains.
	Rows []int64
	// Pending has the producers that have not committed. With none, the exchange is complete.
	Pending []int
	// A continuous exchange has, in the place of Pending, each producer's last commit, and
	// its named readers by name and partition.
	Commits []Commit
	Readers []NamedReader
	// Err, in what [Node.List] returns, says why the exchange cannot be read. Only
	// the Name of its Exchange is then set.
	Err error
}

// TotalRows returns the committed rows of all partitions.
func (info Info) TotalRows() (rows int64) {
	for _, n := range info.Rows {
		rows += n
	}
	return rows
}

// Lookup describes the stored exchange with a name, as [Exchange.Name] makes it.
// If there is none, it returns [weir.ErrNotFound]. Like List and Delete, it uses
// the first of the node's channel types that has a store.
func (n *Node) Lookup(ctx context.Context, name string) (info Info, err error) {
	var summary stored.Summary
	store, err := n.store("")
	if err == nil {
		summary, err = store.Lookup(ctx, name)
	}
	if err == nil {
		info, err = describe(summary)
	}
	n.noteLookup(name, info, err)
	return info, Exchange{ID: name}.wrap(err)
}

// List describes all stored exchanges, by name, also those that cannot be read. Like
// every use of the store, it deletes those that it finds expired. Like Lookup, it trims continuous ones.
func (n *Node) List(ctx context.Context) ([]Info, error) {
	store, err := n.store("")
	if err != nil {
		return nil, err
	}
	summaries, err := store.List(ctx)
	var all []Info
	for _, summary := range summaries {
		info, err := describe(summary)
		if err != nil {
			info = Info{Exchange: Exchange{ID: summary.Name}, Err: err}
		}
		all = append(all, info)
	}
	slices.SortFunc(all, func(a, b Info) int { return strings.Compare(a.Exchange.Name(), b.Exchange.Name()) })
	return all, err
}

// Delete removes a stored exchange. Its sinks and sources, on any node, then fail
// with [weir.ErrNotFound], as Delete does if there is none.
func (n *Node) Delete(ctx context.Context, name string) error {
	store, err := n.store("")
	if err == nil {
		err = store.Delete(ctx, name)
	}
	return Exchange{ID: name}.wrap(err)
}

// StoreStatus returns an error unless the store that Lookup uses works. If it does, the
// result tells which of its servers are missing all the same.
func (n *Node) StoreStatus(ctx context.Context) (plugins.StoreStatus, error) {
	store, err := n.store("")
	if err != nil {
		return plugins.StoreStatus{}, err
	}
	return store.Status(ctx)
}

func describe(x stored.Summary) (info Info, err error) {
	if x.Err != nil {
		return info, x.Err
	}
	start := channel.Cursor([]channel.Bookmark{{Generation: x.Volume.Generation, Partition: stored.AnyPartition}})
	info = Info{
		Exchange: Exchange{
			Query: x.Query, ID: x.ID, Producers: make([]string, x.Producers), Consumers: make([]string, x.Partitions),
			Order: arrowblock.Order(x.Order), SortBy: x.SortBy, Open: x.Producers == 0, Stored: true, Replicas: x.Volume.Replicas,
			Continuous: x.Continuous, RetainFor: x.RetainFor, RetainBytes: x.RetainBytes,
		},
		Start: sources.Cursor(start), Created: x.Created, Expires: x.Expires,
		Bytes: x.Volume.Bytes, Copies: x.Volume.Replicas - x.Volume.Missing, Rows: x.Rows, Pending: x.Pending,
	}
	for _, commit := range x.Commits {
		info.Commits = append(info.Commits, Commit(commit))
	}
	for _, reader := range x.Readers {
		info.Readers = append(info.Readers, NamedReader(reader))
	}
	if !x.Expires.IsZero() {
		info.Exchange.TTL = x.Expires.Sub(x.Created)
	}
	if err := json.Unmarshal(x.Route, &info.Exchange.Route); err != nil {
		return info, fmt.Errorf("%w: its route cannot be read", weir.ErrCorrupt)
	}
	info.Schema, err = new(arrowipc.Decoder).Schema(x.Schema)
	return info, err
}
