package backup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/layout"
)

var errDiffers = errors.New("the store has a different exchange of this name")

// expirySlack is how far the expiry of a restored exchange may lie from its copy's.
// It is given as a TTL, which starts to count a moment after it was computed.
const expirySlack = 10 * time.Second

// compare returns nil if the stored exchange is x: a part of it, as a restore that was
// killed leaves, or all of it, perhaps completed since. Nothing in the store says where
// an exchange came from, so this goes by its definition and its rows.
func (j *Job) compare(ctx context.Context, x exchange, schema *arrow.Schema, info broker.Info) error {
	differs := func(what string) error { return fmt.Errorf("%w, with %s", errDiffers, what) }
	ex, want := info.Exchange, x.definition()
	switch {
	case ex.Query != x.Query:
		return differs("another query")
	case len(ex.Producers) != x.Producers || len(ex.Consumers) != x.Partitions:
		return differs("another number of producers or partitions")
	case !reflect.DeepEqual(ex.Route, x.Route) || ex.Order != x.Order || !slices.Equal(ex.SortBy, x.SortBy):
		return differs("another route or order")
	case ex.Continuous != want.Continuous || ex.RetainFor != want.RetainFor || ex.RetainBytes != want.RetainBytes:
		return differs("another kind or retention")
	case ex.Continuous && !x.Continuous.isAt(info):
		return differs("other positions")
	case layout.SameColumns(info.Schema, schema) != nil || !info.Schema.Equal(schema) || !info.Schema.Metadata().Equal(schema.Metadata()):
		return differs("other columns or metadata")
	case info.Expires.Sub(x.Expires).Abs() > expirySlack:
		return differs("another expiry")
	}
	// A restore adds no producer beside one that the backup cannot vouch for.
	foreign := slices.ContainsFunc(x.Pending, func(producer int) bool { return !has(info.Pending, producer) })
	if foreign && (ex.Continuous || slices.ContainsFunc(info.Pending, x.committed)) {
		return differs("other producers committed")
	}

	for _, c := range x.Channels {
		if !has(info.Pending, c.Producer) && info.Rows[c.Partition] == 0 { // which eachChannel passes over
			return differs("other rows")
		}
	}
	return eachChannel(ctx, j.Node, info, func(ctx context.Context, c storedChannel) error {
		same, err := j.sameRows(ctx, x, c)
		if err == nil && !same {
			return differs("other rows")
		}
		return err
	})
}

// sameRows compares a stored channel with its file. A producer that committed after
// the backup has nothing to differ from.
func (j *Job) sameRows(ctx context.Context, x exchange, c storedChannel) (bool, error) {
	stored, saved := newDigest(), newDigest()
	err := c.each(ctx, func(rec arrow.Record) error {
		j.Progress.Add(int64(layout.Size(rec)))
		return stored.add(rec)
	})
	if err != nil || !x.committed(c.producer) {
		return true, err
	}
	i, found := slices.BinarySearchFunc(x.Channels, channel{Producer: c.producer, Partition: c.partition}, compareChannels)
	if found {
		_, err = j.folder().read(ctx, x.Folder, x.Channels[i].file, saved.add)
	}
	return stored.sum() == saved.sum(), err
}
