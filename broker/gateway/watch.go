package gateway

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/internal/channel/remote"
	"github.com/weir/weir/plugins"
)

const watchEvery = 3 * time.Second

// watchStore logs the loss and the return of the store and of each of its servers,
// until ctx ends.
func watchStore(ctx context.Context, status func(context.Context) (plugins.StoreStatus, error), logger *slog.Logger) {
	var missing []string
	var down bool
	remote.Every(ctx, watchEvery, func(time.Duration) {
		asking, cancel := context.WithTimeout(ctx, watchEvery)
		defer cancel()
		now, err := status(asking)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !down:
			logger.Warn("the store does not work", "error", err)
		case err == nil && down:
			logger.Warn("the store works again")
		}
		down = err != nil
		if down || now.Servers == 0 {
			return // nothing is known of the servers, so none has come back
		}
		report := func(message string, these, butNot []string) {
			for _, server := range these {
				if !slices.Contains(butNot, server) {
					logger.Warn(message, "server", server, "servers_up", serversOf(now).Up, "servers", now.Servers)
				}
			}
		}
		report("a server of the store is missing", now.Missing, missing)
		report("a server of the store is back", missing, now.Missing)
		missing = now.Missing
	})
}
