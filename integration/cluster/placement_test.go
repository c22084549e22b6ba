package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

func placeInboxes(c *cluster) {
	t := c.T
	// Chance would place all six well once in 729 runs.
	for _, suffix := range []string{"-a", "-b"} {
		for _, s := range c.servers {
			node, err := broker.Open(t.Context(), broker.Config{Name: s.name + suffix, URL: s.url()})
			testkit.Check(t, err)
			if holder := c.leaderOf("weir.data." + node.Name() + ".>"); holder != s {
				t.Errorf("a node on %s has its inbox on %s", s.name, holder.name)
			}
			testkit.Check(t, node.Close())
		}
	}
}

func TestCommandsWorkWhileTheOnlyServerOfAnExchangeIsDown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "")
	url := c.url(0)
	send(t, url, "frail", "--replicas", "1")
	_, stderr := runWeir(t, url, 1, "send", "wide", file(t, "in.csv", "a\n1\n"), "--replicas", "5")
	wantTexts(t, stderr, "too few servers for 5 replicas")
	sturdy := []string{"a", "b", "c"}
	for _, name := range sturdy {
		send(t, url, name)
	}
	states := func(frail string) error {
		start := time.Now()
		var listed []struct{ Name, State string }
		out, _ := runWeir(t, url, 0, "ls", "--json")
		t.Logf("weir ls took %.1f s, with frail %s", time.Since(start).Seconds(), frail)
		testkit.Check(t, json.Unmarshal([]byte(out), &listed))
		want := ""
		for _, name := range sturdy {
			want += "{" + name + " complete} "
		}
		return wantEqual("the list", fmt.Sprint(listed), "["+want+"{frail "+frail+"}]")
	}
	// On a busy machine an election may outlast a listing's patience.
	wantStates := func(frail string) {
		t.Helper()
		if *long {
			testkit.Check(t, states(frail))
		} else {
			eventually(t, func() error { return states(frail) })
		}
	}

	s := c.leaderOf("weir.store.frail.>")
	s.stop(os.Kill)
	wantStates("unreadable") // during the elections
	wantStates("unreadable")
	sturdy = append(sturdy, "d")
	send(t, url, "d")
	wantSent(t, url, "a")
	wantSent(t, url, "d")
	s.start()
	c.awaitHealthy()
	wantStates("complete")
	wantSent(t, url, "frail")
}
