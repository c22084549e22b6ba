package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// The two nodes have only the documented permissions. Commits go on while the stream's leader is killed.
func TestAContinuousExchangeOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, documentedUsers(t)+"\nno_auth_user: admin")
	open := func(user string, first int) *broker.Node {
		node := testkit.Must(broker.Open(t.Context(), broker.Config{URL: as(user, c.url(first))}))
		t.Cleanup(func() { testkit.Check(t, node.Close()) })
		return node
	}
	const commits, rows = 60, 200
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	ex := broker.Exchange{ID: "feed", Continuous: true, RetainBytes: 1 << 30, Producers: make([]string, 1), Consumers: make([]string, 1)}
	producer, reader := open("stored", 0), open("follower", 1)
	sink := testkit.Must(producer.Sink(ex, 0, schema))
	testkit.Must(sink.Position(ctx))

	var seen ledger
	var following errgroup.Group
	following.Go(func() error {
		source := testkit.Must(reader.Source(ex, 0, broker.Follow(), broker.Until([]int64{commits * rows})))
		for block, err := range source.All(ctx) {
			if err == nil {
				err = cmp.Or(seen.enter(ex.ID, block), reader.SaveCursor(ctx, ex.ID, "r", source.Cursor()))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for i := range commits {
		block := makeBlock(ex.ID, 0, int64(i*rows), rows)
		testkit.Check(t, sink.Send(ctx, block))
		if block.Release(); i == commits/2 {
			c.leaderOf("weir.store.feed.>").stop(syscall.SIGKILL)
		}
		testkit.Check(t, sink.Commit(ctx, fmt.Sprint(i)))
	}
	testkit.Check(t, cmp.Or(sink.Finish(ctx), following.Wait()))
	testkit.Check(t, wantEqual("rows", seen[0].Past, commits*rows))
	if info := testkit.Must(reader.Lookup(ctx, ex.ID)); info.Readers[0].Lag != 0 || info.Commits[0].Position != fmt.Sprint(commits-1) {
		t.Errorf("it is described as %+v", info)
	}
	for _, s := range c.servers {
		if _, what, refused := strings.Cut(s.stderr.String(), "Violation"); refused {
			t.Errorf("%s refused something: %s", s.name, what)
		}
	}
}
