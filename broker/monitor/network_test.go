package monitor_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/plugins"
)

// A network is a wire that can be surveyed, and on which nodes can die, in a test's own time.
type network struct {
	wire testkit.Wire

	mu      sync.Mutex
	members map[*member]bool
	// A node is cut off from frames, hidden from surveys, or if it is dead both.
	cut, hidden map[string]bool
}

type member struct {
	*network
	node           string
	answer, recall func() []byte
	hear           func([]byte)
}

type cuttable struct {
	plugins.Transport
	*network
	node string
}

func (n *network) set(states map[string]bool, node string, to bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	states[node] = to
}

func (n *network) kill(nodes ...string) {
	for _, node := range nodes {
		n.set(n.cut, node, true)
		n.set(n.hidden, node, true)
	}
}

func (n *network) Open(ctx context.Context, options plugins.Options) (plugins.Transport, error) {
	t, err := n.wire.Open(ctx, options)
	return cuttable{t, n, options.Node}, err
}

func (t cuttable) Send(ctx context.Context, node string, frames []plugins.Frame) error {
	t.mu.Lock()
	lost := t.cut[t.node] || t.cut[node]
	if t.mu.Unlock(); lost {
		return nil
	}
	return t.Transport.Send(ctx, node, frames)
}

func (n *network) OpenSurvey(_ context.Context, options plugins.Options, answer func() []byte) (plugins.Survey, error) {
	m := &member{network: n, node: options.Node, answer: answer}
	return m, m.change(func() { n.members[m] = true })
}

func (m *member) change(do func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
	return nil
}

// others returns copies of the members that m can reach.
func (m *member) others() (all []member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for other := range maps.Keys(m.members) {
		if !m.hidden[m.node] && !m.hidden[other.node] {
			all = append(all, *other)
		}
	}
	return all
}

func (m *member) Ask(context.Context) (answers [][]byte, _ error) {
	for _, other := range m.others() {
		answers = append(answers, other.answer())
	}
	return answers, nil
}

func (m *member) Recall(context.Context) (answers [][]byte, _ error) {
	for _, other := range m.others() {
		answers = append(answers, other.recall())
	}
	return answers, nil
}

func (m *member) Tell(news []byte) error {
	for _, other := range m.others() {
		if other.hear != nil {
			other.hear(news)
		}
	}
	return nil
}

func (m *member) Listen(hear func([]byte)) error { return m.change(func() { m.hear = hear }) }

func (m *member) Remember(answer func() []byte) error { return m.change(func() { m.recall = answer }) }

func (m *member) Close() error { return m.change(func() { delete(m.members, m) }) }

// A stage is the nodes "from" and "to" on a network, and a third that watches them.
type stage struct {
	*rig.Load
	*network
	gateway *monitor.Watcher
	visits  int
}

func onStage(t *testing.T, config broker.Config, test func(*stage)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := &network{wire: testkit.Wire{Frame: miB}, members: map[*member]bool{}, cut: map[string]bool{}, hidden: map[string]bool{}}
		config.URL, config.Drivers = "wire://", map[string]plugins.Driver{"wire": n}
		s := &stage{Load: rig.NewLoad(rig.New(t, "wire", config, nil)), network: n}
		s.gateway = monitor.NewWatcher(s.Node("gateway"), time.Second)
		test(s)
	})
}

// watch returns the gateway's report after so many seconds.
func (s *stage) watch(seconds int) (report monitor.Report) {
	for range seconds {
		report = testkit.Must(s.gateway.Next(s.Ctx))
	}
	return report
}

// visit returns the first report of a new watcher, as weir top --once does.
func (s *stage) visit() monitor.Report {
	s.visits++
	node := s.Node(fmt.Sprint("visitor-", s.visits))
	defer func() { s.Check(node.Close()) }()
	return testkit.Must(monitor.NewWatcher(node, time.Second).Next(s.Ctx))
}

// diagnosis spells the findings of all exchanges, as in "slow-reader[] [2]".
func diagnosis(report monitor.Report) string {
	var all []string
	for _, x := range report.Exchanges {
		for _, f := range x.Findings {
			all = append(all, fmt.Sprint(f.Kind, f.Producers, f.Partitions))
		}
	}
	return strings.Join(all, " ")
}

func (s *stage) want(report monitor.Report, want string, texts ...string) {
	s.Helper()
	var said []monitor.Finding
	for _, x := range report.Exchanges {
		said = append(said, x.Findings...)
	}
	if diagnosis(report) != want || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(fmt.Sprint(said), text) }) {
		s.Fatalf("at %s: want %q with %q; got %v", time.Now().Format("04:05"), want, texts, said)
	}
}

// wantSteadily wants one diagnosis of the gateway, and now and then of a visitor, for so many seconds.
func (s *stage) wantSteadily(seconds int, want string) {
	s.Helper()
	for i := range seconds {
		if s.want(s.watch(1), want); i%7 == 6 {
			s.want(s.visit(), want)
		}
	}
}
