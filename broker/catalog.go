package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/arrowipc"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/stored"
	"github.com/weir/weir/sources"
)

// Info describes a stored exchange.
type Info struct {
	// Exchange is ready for [Node.Source] and [Node.Sink].
	Exchange Exchange
	Schema   *arrow.Schema
	// Start is the beginning of every partition. Readers that start [From] it
	// cannot mix this exchange with one that replaces it.
	Start sources.Cursor
	// Expires is zero without a TTL.
	Created, Expires time.Time
	// Bytes is what the store holds, attempts under way included.
	Bytes int64
	// Rows has the committed rows of each partition.
	Rows []int64
	// Pending has the producers that have not committed. With none, the exchange is complete.
	Pending []int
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
	var x stored.Exchange
	store, err := n.store("")
	if err == nil {
		x, err = store.Find(ctx, name)
	}
	if err == nil {
		info, err = describe(ctx, store, x)
	}
	return info, Exchange{ID: name}.wrap(err)
}

// List describes all stored exchanges, by name. Like every use of the store, it
// deletes those that it finds expired.
func (n *Node) List(ctx context.Context) ([]Info, error) {
	store, err := n.store("")
	if err != nil {
		return nil, err
	}
	var all []Info
	err = store.Each(ctx, func(x stored.Exchange, err error) {
		var info Info
		if err == nil {
			info, err = describe(ctx, store, x)
		}
		if err != nil {
			info = Info{Exchange: Exchange{ID: x.Name}, Err: err}
		}
		if !errors.Is(err, weir.ErrNotFound) || errors.Is(err, errUnborn) {
			all = append(all, info)
		}
	})
	slices.SortFunc(all, func(a, b Info) int { return strings.Compare(a.Exchange.Name(), b.Exchange.Name()) })
	return all, errors.Join(err, ctx.Err())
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

var errUnborn = fmt.Errorf("%w yet: its first producer has not finished creating it", weir.ErrNotFound)

func describe(ctx context.Context, store *stored.Client, x stored.Exchange) (Info, error) {
	start, _ := json.Marshal([]channel.Mark{{Generation: x.Volume.Generation, Partition: anyPartition}}) // cannot fail
	info := Info{
		Exchange: Exchange{
			Query: x.Query, ID: x.ID, Producers: make([]string, x.Producers), Consumers: make([]string, x.Partitions),
			Order: arrowblock.Order(x.Order), Stored: true, Replicas: x.Volume.Replicas,
		},
		Start: sources.Cursor(start), Created: x.Created, Expires: x.Expires, Bytes: x.Volume.Bytes, Rows: make([]int64, x.Partitions),
	}
	if !x.Expires.IsZero() {
		info.Exchange.TTL = x.Expires.Sub(x.Created)
	}
	if err := json.Unmarshal(x.Route, &info.Exchange.Route); err != nil {
		return info, fmt.Errorf("%w: its route cannot be read", weir.ErrCorrupt)
	}
	stream, err := store.Schema(ctx, x)
	if err != nil {
		return info, err
	} else if stream == nil {
		return info, errUnborn
	}
	if info.Schema, err = new(arrowipc.Decoder).Schema(stream); err != nil {
		return info, err
	}
	for producer := range x.Producers {
		commit, err := store.Commit(ctx, x, producer)
		if err != nil {
			return info, err
		} else if commit == nil {
			info.Pending = append(info.Pending, producer)
			continue
		}
		for partition, rows := range commit.Rows {
			info.Rows[partition] += int64(rows)
		}
	}
	return info, nil
}
