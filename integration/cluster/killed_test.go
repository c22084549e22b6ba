package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
)

// These faults leave the servers alone, so they share a cluster.
func TestFaultsOfTasksAndMessages(t *testing.T) {
	t.Parallel()
	c := startCluster(t, tagged)
	for _, test := range []struct {
		name string
		run  func(*cluster)
	}{
		{"live tasks are killed", killLiveTasks}, {"a stored producer is killed", rerunStored}, {"stored readers are killed", resumeStored},
		{"junk and damage, live", spoilLive}, {"junk, stored", litterStored}, {"damage, stored", damageStored},
		{"inboxes are near their nodes", placeInboxes},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&cluster{t, c.servers}) })
	}
}

// Both jobs wait out their PeerTimeout at the same time.
func killLiveTasks(c *cluster) {
	t := c.T
	url := func(first int) string { return c.url(first) + "?prefix=killed" }
	first, second := newJob(t, "first", false, url), newJob(t, "second", false, url)
	for _, j := range []*job{first, second} {
		j.PeerTimeout, j.DeliveryTimeout = scale(10*time.Second, 0), scale(20*time.Second, 0)
		j.start()
	}
	// As a gateway would, it has no inbox of its own.
	sweeper, err := broker.Open(t.Context(), broker.Config{URL: url(0), DeliveryTimeout: scale(5*time.Second, 0)})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, sweeper.Close()) }()

	producer, consumer := first.producers[seeded().IntN(producers)], second.consumers[seeded().IntN(partitions)]
	producer.kill()
	consumer.kill()
	start := time.Now()
	for victim, others := range map[*worker][]*worker{producer: first.consumers[:], consumer: second.producers[:]} {
		for _, w := range others {
			w.exits(1)
			wantTexts(t, string(w.stderr.lastLine()), "peer lost", fmt.Sprintf("%q", victim.name))
		}
	}
	t.Logf("the other ends failed within %.1f s", time.Since(start).Seconds())
	for _, w := range []*worker{first.producers[0], first.producers[1], second.consumers[0], second.consumers[1]} {
		if w != producer && w != consumer {
			w.exits(1)
		}
	}

	js := bystander(t, c.url(0))
	eventually(t, func() error { return wantEqual("the inboxes left", fmt.Sprint(streams(t, js, "killed.>")), "[]") })
	t.Logf("the inboxes of the killed nodes were gone after %.1f s", time.Since(start).Seconds())
}

func rerunStored(c *cluster) {
	t := c.T
	j := newJob(t, "rerun", true, c.url).start()
	// Followers have read rows of this attempt, so they fail. Later readers must not see those rows.
	i := seeded().IntN(producers)
	j.producers[i].kill()
	again := j.startTask(producing, i, report{})
	eventually(t, func() error { return wantEqual("it sends", again.report().Sent > 0, true) })
	j.producers[i] = again
	j.endProducers()
	for _, w := range j.consumers {
		w.exits(1)
		wantTexts(t, string(w.stderr.lastLine()), fmt.Sprint("producer ", i), "do not count")
	}
	j.wantWhole()
}

// A reader that is killed while it follows resumes, and reads to the end.
func resumeStored(c *cluster) {
	t := c.T
	j := newJob(t, "resumed", true, c.url).start()
	for range scale(1, 5) {
		for i, w := range j.consumers {
			w.kill()
			j.consumers[i] = j.startTask(consuming, i, w.report())
		}
		j.awaitRowsFrom(time.Now())
	}
	j.wantExact()
}
