package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/transfer/live"
)

// liveBudget is that of each client of a live exchange. Its nodes are not within the budgets of the gateway's.
const liveBudget = 4 << 20

var errClientGone = errors.New("its client of the gateway went away")

// liveOpener opens the nodes of a client that waits so long for the other side, or with 0 as long as is usual.
func (g *gateway) liveOpener(wait time.Duration) live.Opener {
	return func(ctx context.Context, name string, nodes int) (*broker.Node, error) {
		config := g.Live
		if config.URL == "" {
			return nil, fmt.Errorf("%w: this gateway does not offer live exchanges", errors.ErrUnsupported)
		}
		budget := max(liveBudget/int64(nodes), 1)
		config.Name, config.SendMemory, config.ReceiveMemory, config.QueryShare, config.EndShare = name, budget, budget, 1, 1
		config.OpenTimeout = cmp.Or(wait, config.OpenTimeout)
		return broker.Open(ctx, config)
	}
}

// causeFor is what the other side of a live exchange hears of a client's failure.
func causeFor(ctx context.Context, err error) error {
	if ctx.Err() != nil && !errors.Is(err, errStalled) {
		return errClientGone
	}
	return err
}

func (g *gateway) openLive(ctx context.Context, r request) (*download, error) {
	if err := (broker.Exchange{ID: r.Name, Stored: true, Producers: []string{""}, Consumers: []string{""}}).Validate(); err != nil {
		return nil, badRequest(err)
	}
	reader, err := live.NewReader(ctx, g.liveOpener(r.Wait), r.Name, r.Partition)
	if err != nil {
		return nil, err
	}
	source, err := reader.Source(ctx)
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	return &download{source: source, end: func(err error) {
		source.Abort(causeFor(ctx, err)) // which does nothing to one that has ended
		if err := reader.Close(); err != nil {
			g.Logger.Warn("the nodes of a live reader did not close", "error", err)
		}
	}}, nil
}
