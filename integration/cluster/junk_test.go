package cluster

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/testkit"
)

// junk returns messages for a subject, from noise to what looks like a frame.
func junk(rng *rand.Rand, subject string) []*nats.Msg {
	noise := make([]byte, 1+rng.IntN(2000))
	for i := range noise {
		noise[i] = byte(rng.Uint32())
	}
	all := []*nats.Msg{
		{}, {Data: noise}, {Data: []byte(`{"attempt": "JUNK", "failure": "junk"}`)},
		{Data: noise, Header: nats.Header{"Weir-Version": {"1"}, "Weir-Seq": {"0"}, "Weir-Kind": {"block"}, "Weir-Rows": {"1"}, "Weir-Checksum": {"7"}}},
		{Data: noise, Header: nats.Header{"Weir-Seq": {"-1"}, "Inbox": {"AAAAAAAAAAAA"}}},
		{Data: noise, Header: nats.Header{"Status": {"404"}}},
	}
	for _, m := range all {
		m.Subject = subject
	}
	return all
}

// litter publishes junk, and returns how many messages that was.
func litter(t *testing.T, js natsjs.JetStream, subjects ...string) (count int64) {
	t.Helper()
	for _, subject := range subjects {
		for _, m := range junk(seeded(), subject) {
			testkit.Check(t, js.Conn().PublishMsg(m))
			count++
		}
	}
	testkit.Check(t, js.Conn().FlushTimeout(patience))
	return count
}

// damage flips a bit in the next payload of a job that passes one way through each
// proxy. It returns a check for whether any has.
func damage(c *cluster, j *job, way func(*proxy) *atomic.Pointer[[]byte]) (check func() error) {
	text := []byte(j.Exchange.ID + filler)
	for _, s := range c.servers {
		way(s.clients).Store(&text)
	}
	return func() error {
		for _, s := range c.servers {
			if way(s.clients).Load() == nil {
				return nil
			}
		}
		return fmt.Errorf("no payload of %s has passed", j.Exchange.ID)
	}
}

func toServers(p *proxy) *atomic.Pointer[[]byte]   { return &p.damageIn }
func fromServers(p *proxy) *atomic.Pointer[[]byte] { return &p.damageOut }

func spoilLive(c *cluster) {
	t := c.T
	j, js := newJob(t, "spoilt", false, c.url).start(), bystander(t, c.url(0))
	rejected := func() int64 { return j.consumers[0].report().Rejected + j.consumers[1].report().Rejected }
	counts := func(what string, want int64) error { return wantEqual(what+" is counted", rejected() >= want, true) }

	for _, way := range []func(*proxy) *atomic.Pointer[[]byte]{toServers, fromServers} {
		before := rejected()
		eventually(t, damage(c, j, way))
		eventually(t, func() error { return counts("damage", before+1) })
		j.awaitRowsFrom(time.Now())
	}

	producer, consumer := j.Exchange.Producers[0], j.Exchange.Consumers[0]
	litter(t, js, "weir.control."+producer+"."+consumer, "weir.name."+consumer, "weir.data.nobody.X.Y")
	want := rejected() + litter(t, js, "weir.control."+consumer+"."+producer, "weir.control."+consumer+".stranger")
	eventually(t, func() error { return counts("junk among control frames", want) })
	eventually(t, func() error { // again if need be, as the inbox may be replaced meanwhile
		before, sent := rejected(), int64(0)
		for _, inbox := range streams(t, js, "weir.data."+consumer+".>") {
			sent = litter(t, js, "weir.data."+consumer+"."+inbox[strings.LastIndex(inbox, "_")+1:]+".q.spoilt.0.0")
		}
		j.awaitRowsFrom(time.Now())
		return counts("junk among data frames", before+max(sent, 1))
	})
	t.Logf("%d frames were rejected", rejected())
	j.wantExact()
}

// subjectsOf returns those that hold a message of a stored exchange.
func subjectsOf(t *testing.T, js natsjs.JetStream, name string) (subjects []string) {
	t.Helper()
	under := "weir.store." + name + ".>"
	eventually(t, func() error {
		// Producers that raced to create it leave one.
		found := streams(t, js, under)
		if err := wantEqual("streams", len(found), 1); err != nil {
			return err
		}
		stream, err := js.Stream(t.Context(), found[0])
		if err != nil {
			return err
		}
		info, err := stream.Info(t.Context(), natsjs.WithSubjectFilter(under))
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			subjects = append(subjects, subject)
		}
		return nil
	})
	return subjects
}

func litterStored(c *cluster) {
	t := c.T
	j, js := newJob(t, "littered", true, c.url).start(), bystander(t, c.url(0))
	litter(t, js, subjectsOf(t, js, "littered")...)
	litter(t, js, "weir.names.unused")
	j.awaitRowsFrom(time.Now())
	j.wantExact()
	// Now the commits are among them.
	if subjects := subjectsOf(t, js, "littered"); litter(t, js, subjects...) == 0 || len(subjects) != 11 {
		t.Errorf("the subjects are %q, not those of 4 channels, 2 statuses, 2 tickets, 2 commits and a schema", subjects)
	}
	j.wantWhole()
	listed, _ := runWeir(t, c.url(0), 0, "ls")
	if wantTexts(t, listed, "littered"); strings.Contains(listed, "unused") {
		t.Errorf("junk is listed: %s", listed)
	}
}

func damageStored(c *cluster) {
	t := c.T
	j := newJob(t, "damaged", true, c.url)
	j.Follow = false
	j.startProducers()
	j.endProducers()

	// On its way to a reader: that read fails or is exact, and the next is exact.
	damaged := damage(c, j, fromServers)
	j.startConsumers()
	wantErrorsOrExact(j)
	testkit.Check(t, damaged())
	for _, s := range c.servers {
		s.clients.damageOut.Store(nil)
	}
	j.wantWhole()

	// On its way into the store.
	j = newJob(t, "ruined", true, c.url)
	j.Follow, damaged = false, damage(c, j, toServers)
	j.startProducers()
	for _, w := range j.producers {
		_ = w.stdin.Close()
		<-w.ended
	}
	testkit.Check(t, damaged())
	for _, w := range j.producers {
		if !w.ProcessState.Success() { // it had reason to read its rows back
			wantTexts(t, string(w.stderr.lastLine()), "cannot commit")
			return
		}
	}
	j.startConsumers()
	wantErrorsOrExact(j)
}

// wantErrorsOrExact lets a reader fail only by finding the damage. A frame may have
// been stored twice, and then it has a good copy.
func wantErrorsOrExact(j *job) {
	j.Helper()
	exact := true
	for _, w := range j.consumers {
		if eventually(j.T, func() error { return wantEqual(w.name+" has ended", w.hasEnded(), true) }); !w.ProcessState.Success() {
			exact = false
			wantTexts(j.T, string(w.stderr.lastLine()), "corrupt data", "missing from the store or damaged")
			j.Logf("%s", w.stderr.lastLine())
		}
	}
	if exact {
		j.wantExact()
	}
}
