//go:build unix

package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit"
)

// recoveryTarget is for the loss of one server.
const recoveryTarget = 20 * time.Second

// A trial is a live job and a stored one on a cluster that is about to suffer.
type trial struct {
	*cluster
	live, stored *job
	// Whether each job has recoveryTarget, which only a long run requires.
	timedLive, timedStored bool
}

func startTrial(t *testing.T, config string, inCluster ...string) *trial {
	t.Helper()
	t.Parallel()
	c := startCluster(t, config, inCluster...)
	return &trial{cluster: c, live: newJob(t, "live", false, c.url).start(), stored: newJob(t, "stored", true, c.url).start()}
}

// recovers waits until every channel of both jobs has carried a row that was made
// after a fault, which is now. It reports how long that took.
func (r *trial) recovers(format string, args ...any) {
	r.Helper()
	fault, start := fmt.Sprintf(format, args...), time.Now()
	var took [2]time.Duration
	eventually(r.T, func() (failed error) {
		for i, j := range []*job{r.live, r.stored} {
			// A signal takes a moment to act.
			if err := j.hasRowsFrom(start.Add(100 * time.Millisecond)); err != nil {
				failed = errors.Join(failed, fmt.Errorf("after %s: %w", fault, err))
			} else if took[i] == 0 {
				took[i] = time.Since(start)
			}
		}
		return failed
	})
	r.Logf("%s: moving again after %.1f s live, %.1f s stored", fault, took[0].Seconds(), took[1].Seconds())
	if *long && (r.timedLive && took[0] > recoveryTarget || r.timedStored && took[1] > recoveryTarget) {
		r.Errorf("%s: that is more than %s", fault, recoveryTarget)
	}
	r.catchesUp()
}

// catchesUp waits for the backlog of one fault, so that it does not count for the next.
func (r *trial) catchesUp() {
	r.Helper()
	r.live.awaitRowsFrom(time.Now())
	r.stored.awaitRowsFrom(time.Now())
}

// heals waits for the whole cluster and both jobs, before the next fault.
func (r *trial) heals() {
	r.Helper()
	r.awaitHealthy()
	r.catchesUp()
}

func (r *trial) wantExact() {
	r.Helper()
	r.live.wantExact()
	r.stored.wantExact()
	r.stored.wantWhole()
}

// A victim is chosen when its turn comes, since leaders change.
type victim struct {
	what   string
	choose func() *server
}

func (r *trial) leaders() []victim {
	return []victim{
		{"the cluster's leader", r.metaLeader},
		{"the stored exchange's leader", func() *server { return r.leaderOf("weir.store.stored.>") }},
	}
}

// anyServers returns one server, or in a long run all.
func (r *trial) anyServers() (victims []victim) {
	for _, i := range seeded().Perm(3)[:scale(1, 3)] {
		victims = append(victims, victim{"server " + r.servers[i].name, func() *server { return r.servers[i] }})
	}
	return victims
}

func TestAnyServerMayBeKilled(t *testing.T) {
	t.Parallel()
	for name, config := range scale(map[string]string{"untagged": ""}, map[string]string{"untagged": "", "tagged": tagged}) {
		t.Run(name, func(t *testing.T) {
			r := startTrial(t, config)
			r.timedLive, r.timedStored = true, true
			for _, v := range append(r.leaders(), scale(nil, r.anyServers())...) {
				s := v.choose()
				s.stop(os.Kill)
				r.recovers("SIGKILL of %s", v.what)
				s.start()
				r.heals()
			}
			r.wantExact()
		})
	}
}

func TestServersMayRestartInTurnOrAllAtOnce(t *testing.T) {
	r := startTrial(t, tagged)
	committed := newJob(t, "committed", true, r.url).start()
	committed.wantExact()
	r.timedLive, r.timedStored = true, true
	for range scale(1, 2) {
		for _, i := range seeded().Perm(3) {
			s := r.servers[i]
			s.stop(syscall.SIGTERM)
			s.start()
			r.recovers("a rolling restart, at %s", s.name)
			r.heals()
		}
	}
	r.timedLive, r.timedStored = false, false
	for _, signal := range scale([]os.Signal{os.Kill}, []os.Signal{os.Kill, syscall.SIGTERM, os.Kill}) {
		for _, s := range r.servers {
			s.stop(signal)
		}
		for _, s := range r.servers {
			s.start()
		}
		r.recovers("a restart of all servers (%s)", signal)
		r.heals()
	}
	committed.wantWhole()
	r.wantExact()
}

func TestAServerMayBeStopped(t *testing.T) {
	r := startTrial(t, tagged)
	for _, v := range append(scale(nil, r.leaders()), r.anyServers()...) {
		s := v.choose()
		testkit.Check(t, s.Process.Signal(syscall.SIGSTOP))
		r.recovers("SIGSTOP of %s", v.what)
		// It wakes with stale streams, consumers and leaderships.
		testkit.Check(t, s.Process.Signal(syscall.SIGCONT))
		r.recovers("SIGCONT")
		r.heals()
	}
	r.wantExact()
}

func TestConnectionsMayBeCutOrBlackHoled(t *testing.T) {
	r := startTrial(t, "")
	for _, v := range r.anyServers() {
		s := v.choose()
		s.clients.blackHole()
		r.recovers("a black hole for the clients of %s", v.what)
		for _, s := range r.servers {
			s.clients.cut()
		}
		r.recovers("a cut of all client connections")
		for _, s := range r.servers {
			s.routes.cut()
		}
		r.recovers("a cut of all routes")
		r.heals()
	}
	r.wantExact()
}

func TestRoutesMayBeBlackHoled(t *testing.T) {
	r := startTrial(t, tagged, pinging)
	for range scale(1, 3) {
		for _, s := range r.servers {
			s.routes.blackHole()
		}
		r.recovers("a black hole for all routes")
		r.heals()
	}
	r.wantExact()
}

// The server goes on answering its clients, which have to find out for themselves.
func TestAServerMayBeCutOffFromTheOthers(t *testing.T) {
	t.Parallel()
	// Tasks do not go back to a server that they have left, so each victim has a trial of its own.
	for i := range scale(1, 5) {
		t.Run(fmt.Sprint("victim ", i), func(t *testing.T) {
			r := startTrial(t, tagged, pinging)
			r.timedStored = true // a leader that is cut off serves live channels for up to 20 s more
			v := slices.Concat(r.leaders(), r.anyServers())[i]
			s := v.choose()
			for _, other := range r.servers {
				other.routes.cutOff.Store(&s.name)
			}
			r.recovers("a cut of the routes of %s", v.what)
			for _, other := range r.servers {
				other.routes.cutOff.Store(nil)
				other.routes.cut()
			}
			r.heals()
			r.wantExact()
		})
	}
}

func TestAServerAloneMayBeKilled(t *testing.T) {
	t.Parallel()
	s := startAlone(t, "")
	c, url := &cluster{t, []*server{s}}, func(int) string { return s.url() }
	r := &trial{cluster: c, live: newJob(t, "live", false, url).start(), stored: newJob(t, "stored", true, url).start()}
	for range scale(1, 3) {
		s.stop(os.Kill)
		s.start()
		r.recovers("a restart of the only server")
	}
	r.wantExact()
}
