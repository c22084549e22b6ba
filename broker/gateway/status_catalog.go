package gateway

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/transfer/describing"
)

const (
	// listEvery spares the store, which a listing asks about every exchange.
	listEvery = 5 * time.Second
	// storePatience is how long the page's other figures wait for those of the store.
	storePatience = 300 * time.Millisecond
)

// A catalog is what the page and the metrics know of the store.
type catalog struct {
	node    *broker.Node
	listing singleflight.Group
	last    atomic.Pointer[listing]
}

type listing struct {
	Stored []storedLine `json:"stored"`
	Error  string       `json:"stored_error,omitempty"`
	// StoreError says why the store does not work. It may still list what it has.
	StoreError string `json:"store_error,omitempty"`
	servers

	at    time.Time
	infos map[string]broker.Info
}

type storedLine struct {
	Name       string `json:"name"`
	State      string `json:"state"`
	Producers  int    `json:"producers"`
	Pending    int    `json:"pending"`
	Partitions int    `json:"partitions"`
	Copies     int    `json:"copies"`
	Replicas   int    `json:"replicas"`
	Rows       int64  `json:"rows"`
	Bytes      int64  `json:"bytes"`
	Error      string `json:"error,omitempty"`
}

// current returns a listing that is no older than listEvery.
func (c *catalog) current() listing {
	<-c.refresh()
	return *c.last.Load()
}

// prompt is current, but makes do with an older listing if the store is slow.
func (c *catalog) prompt() listing {
	select {
	case <-c.refresh():
	case <-time.After(storePatience):
	}
	if last := c.last.Load(); last != nil {
		return *last
	}
	return listing{Stored: []storedLine{}, Error: "The store has not answered yet."}
}

func (c *catalog) refresh() <-chan singleflight.Result {
	return c.listing.DoChan("", func() (any, error) {
		if last := c.last.Load(); last == nil || time.Since(last.at) >= listEvery {
			c.last.Store(c.list())
		}
		return nil, nil
	})
}

func (c *catalog) list() *listing {
	ctx, cancel := context.WithTimeout(context.Background(), listEvery)
	defer cancel()
	status, err := c.node.StoreStatus(ctx)
	l := &listing{Stored: []storedLine{}, servers: serversOf(status), infos: map[string]broker.Info{}}
	if err != nil {
		l.StoreError = err.Error()
	}
	all, err := c.node.List(ctx)
	if l.at = time.Now(); err != nil {
		l.Error = err.Error()
	}
	for _, info := range all {
		l.Stored, l.infos[info.Exchange.Name()] = append(l.Stored, lineOf(describing.New(info))), info
	}
	return l
}

// lookup returns the freshest that is known of one exchange.
func (c *catalog) lookup(ctx context.Context, l listing, name string) (broker.Info, bool) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	info, err := c.node.Lookup(ctx, name)
	if err == nil || errors.Is(err, weir.ErrNotFound) {
		return info, err == nil
	}
	info, ok := l.infos[name]
	return info, ok
}

func lineOf(r describing.Report) storedLine {
	return storedLine{
		Name: r.Name, State: r.State, Producers: r.Producers, Pending: len(r.Pending), Partitions: r.Partitions,
		Copies: r.Copies, Replicas: r.Replicas, Rows: r.Rows, Bytes: r.Bytes, Error: r.Error,
	}
}
