//go:build unix && !race

package cluster

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
)

// perMiB is about how many blocks of produce make a mebibyte.
const perMiB = 18

func TestAStoreIsFullOnlyWhenItHasNoRoom(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			for _, s := range c.servers {
				s.jetStream = "max_file: 40MB"
			}
			url := c.url(0)
			if servers == 1 {
				c.servers[0].configure("")
				c.servers[0].start()
				url = c.servers[0].url()
			} else {
				c.start("")
			}
			node := connect(t, url)
			for range scale(1, 40) {
				sendAtOnce(t, url)
			}
			if servers > 1 && c.isOlder() {
				t.Skip("the rest fills the store, and then a cluster before 2.14 elects no leader")
			}
			retryDeadAttempt(node)

			// Nor has a store that was full forgotten how to delete.
			if err := node.produce(storedExchange("big", 1), 0, 48*perMiB); !errors.Is(err, weir.ErrStoreFull) {
				t.Fatalf("got %v", err)
			}
			testkit.Check(t, node.Delete(t.Context(), "big"))
			send(t, url, "small")
			wantSent(t, url, "small")
		})
	}
}

// sendAtOnce fills four fifths of the store from eight nodes.
func sendAtOnce(t *testing.T, url string) {
	t.Helper()
	var sending errgroup.Group
	nodes := make([]client, 8)
	for i := range nodes {
		nodes[i] = connect(t, url)
		sending.Go(func() error { return nodes[i].produce(storedExchange(fmt.Sprint("x", i), 1), 0, 4*perMiB) })
	}
	testkit.Check(t, sending.Wait())
	for i, node := range nodes {
		ex := storedExchange(fmt.Sprint("x", i), 1)
		testkit.Check(t, errors.Join(node.holds(ex, 0, 4*perMiB), node.Delete(t.Context(), ex.ID), node.Close()))
	}
}

// retryDeadAttempt sends what fits only in the place of an attempt that has stalled.
func retryDeadAttempt(c client) {
	t, ex := c.t, storedExchange("retried", 1)
	dead := testkit.Must(c.Sink(ex, 0, schema))
	testkit.Check(t, c.send(dead, ex, 0, 22*perMiB))
	eventually(t, func() error { return wantEqual("the bytes that it holds", dead.Stats().Memory.Used, 0) })
	testkit.Check(t, errors.Join(c.produce(ex, 0, 26*perMiB), c.holds(ex, 0, 26*perMiB), c.Delete(t.Context(), ex.ID)))
	if dead.Finish(t.Context()) == nil {
		t.Error("the attempt that gave way has committed")
	}
}
