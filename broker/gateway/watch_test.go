package gateway

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/plugins"
)

func TestEachLossAndReturnIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		without := func(names ...string) *plugins.StoreStatus { return &plugins.StoreStatus{Servers: 3, Missing: names} }
		answers := []*plugins.StoreStatus{without(), without("b"), without("b"), nil, nil, {}, without("c"), without()}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		status := func(context.Context) (plugins.StoreStatus, error) {
			if len(answers) == 0 {
				cancel()
				return plugins.StoreStatus{}, ctx.Err()
			}
			next := answers[0]
			answers = answers[1:]
			if next == nil {
				return plugins.StoreStatus{}, errors.New("leaderless")
			}
			return *next, nil
		}
		var log strings.Builder
		watchStore(ctx, status, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}})))
		const want = `level=WARN msg="a server of the store is missing" server=b servers_up=2 servers=3
level=WARN msg="the store does not work" error=leaderless
level=WARN msg="the store works again"
level=WARN msg="a server of the store is missing" server=c servers_up=2 servers=3
level=WARN msg="a server of the store is back" server=b servers_up=2 servers=3
level=WARN msg="a server of the store is back" server=c servers_up=3 servers=3
`
		if log.String() != want {
			t.Errorf("the log is\n%s", &log)
		}
	})
}
