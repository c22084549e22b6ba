package sending

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/transfer/live"
	"github.com/weir/weir/sinks"
)

// Open begins a run of the producer, with what Exchange has returned. Rows of the given schema
// then go through [Producer.Send], which casts them if the exchange is stored with another.
func (p *Producer) Open(ctx context.Context, node *broker.Node, ex broker.Exchange, schema *arrow.Schema) (*sinks.Shuffle, error) {
	schema, notice := unify.WithoutRowLabels(schema)
	if notice != "" {
		p.Notices = append(p.Notices, notice)
	}
	if p.Live {
		return live.Sink(node, ex, p.Index, p.Schema(schema))
	}
	if p.force {
		if err := node.Delete(ctx, ex.Name()); err != nil && !errors.Is(err, weir.ErrNotFound) {
			return nil, err
		}
	}

	// Producers may start together, so only the store can say whose schema is the first.
	var begun <-chan struct{}
	sink, err := node.Sink(ex, p.Index, p.Schema(schema), wiring.TellBegun(&begun))
	if err != nil {
		return nil, err
	}
	select {
	case <-begun:
	case <-sink.Done():
	case <-ctx.Done():
	}
	if !errors.Is(sink.Err(), weir.ErrSchema) {
		return sink, nil // whose first use tells of any other failure
	}
	info, err := node.Lookup(ctx, ex.Name())
	if err != nil || info.Schema == nil {
		return sink, nil //nolint:nilerr // as the sink's own error says more
	}
	if p.caster, err = unify.NewCaster(schema, info.Schema, p.Fill); err != nil {
		return nil, p.Explain(ctx, node, ex.ID, mismatch(ex, err))
	}
	for _, change := range unify.Changes(schema, info.Schema) {
		p.Notices = append(p.Notices, change+", to suit what is stored")
	}
	return node.Sink(ex, p.Index, p.Schema(info.Schema))
}

func mismatch(ex broker.Exchange, err error) error {
	return fmt.Errorf("exchange %q: this producer does not match what is stored: %w", ex.ID, err)
}

// cast returns rows as the sink takes them. The caller releases the result.
func (p *Producer) cast(ex broker.Exchange, rec arrow.Record) (arrow.Record, error) {
	if p.caster == nil {
		rec.Retain()
		return rec, nil
	}
	rec, err := p.caster.Cast(rec)
	if err != nil {
		return nil, mismatch(ex, err)
	}
	return rec, nil
}

// Send is the function [Send], for the sink that Open has returned.
func (p *Producer) Send(ctx context.Context, ex broker.Exchange, sink sinks.Sink, rec arrow.Record) error {
	rec, err := p.cast(ex, rec)
	if err != nil {
		return err
	}
	defer rec.Release()
	return Send(ctx, ex, sink, rec)
}
