package protocol

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/plugins"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many runs to simulate")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first run")
)

// noteBit, in its first byte, makes a block of a run a marker.
const noteBit = 0x80

var errInjected = errors.New("injected")

// A pipe is one channel of a run, and what is known to have gone through it.
type pipe struct {
	id       weir.ChannelID
	sender   *Sender
	receiver *Receiver
	blocks   [][]byte // to be sent
	sent     int
	aligned  int // the markers that have been taken
	taken    int
	sawEnd   bool
	readErr  error
}

// A task is a producer or a reader, with the pipes on its side.
type task struct {
	node    *node
	account *budget.Account
	reader  *Lender
	pipes   []*pipe
	startAt int
	pace    float64 // its chance of acting in a step
	stopAt  int     // when it closes or aborts; 0 for never
	room    bool
}

type run struct {
	network
	mem                *memory.CheckedAllocator
	producers, readers []*task
	pipes              []*pipe
	largest            int64 // block
	undisturbed        bool
	markers            int // on each pipe
	nodeOf             map[*pipe][2]string
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newRun(seed uint64) *run {
	rng := rand.New(rand.NewPCG(seed, 1))
	r := &run{mem: memory.NewCheckedAllocator(memory.NewGoAllocator()), undisturbed: rng.IntN(2) == 0, nodeOf: map[*pipe][2]string{}}
	r.network = network{rng: rng, maxFrame: pick(rng, plugins.MinFrame, plugins.MinFrame, 20000, 1<<20), faults: faults{
		lose: pick(rng, 0, 0.02, 0.2), repeat: pick(rng, 0, 0.05, 0.3), damage: pick(rng, 0, 0.05), delay: pick(rng, 0, 3, 40, 200),
	}}
	r.markers = pick(rng, 0, 0, 1, 4)
	for _, name := range []string{"a", "b", "c"} {
		r.start(name, pick[int64](rng, 1, 8<<10, 100<<10, 4<<20))
	}
	newTask := func(nd *node, pool *budget.Account) *task {
		t := &task{node: nd, account: pool.Child(pick(rng, 0.25, 1)), startAt: pick(rng, 1, 1+rng.IntN(300)), pace: pick(rng, 1, 1, 0.3, 0.03), room: true}
		if !r.undisturbed && rng.IntN(3) == 0 {
			t.stopAt = t.startAt + rng.IntN(pick(rng, 1, 30, 500))
		}
		return t
	}
	for range 1 + rng.IntN(3) {
		nd := pick(rng, r.nodes...)
		r.producers = append(r.producers, newTask(nd, nd.send))
	}
	for range 1 + rng.IntN(3) {
		nd := pick(rng, r.nodes...)
		r.readers = append(r.readers, newTask(nd, nd.receive))
	}
	for i, from := range r.producers {
		from.account.WatchRoom(from.account.Limit()/2, func(room bool) { from.room = room })
		for j, to := range r.readers {
			if from.node != to.node {
				r.connect(from, to, weir.ChannelID{Query: "q", Exchange: "x", Producer: i, Partition: j})
			}
		}
	}
	return r
}

func (r *run) connect(from, to *task, id weir.ChannelID) {
	p := &pipe{id: id}
	content := rand.NewChaCha8([32]byte{byte(id.Producer), byte(id.Partition)})
	for range r.rng.IntN(12) {
		block := make([]byte, 1+r.rng.IntN(pick(r.rng, 100, 100, 5000, 5000, 90000)))
		_, _ = content.Read(block)
		block[0] &^= noteBit
		p.blocks, r.largest = append(p.blocks, block), max(r.largest, int64(len(block)))
	}
	for range r.markers {
		note := bytes.Repeat([]byte{noteBit}, pick(r.rng, 1, 200, 5000))
		p.blocks, r.largest = slices.Insert(p.blocks, r.rng.IntN(len(p.blocks)+1), note), max(r.largest, int64(len(note)))
	}
	r.pipes, from.pipes, to.pipes = append(r.pipes, p), append(from.pipes, p), append(to.pipes, p)
	r.nodeOf[p] = [2]string{from.node.name, to.node.name}
}

func push(s *Sender, mem memory.Allocator, account *budget.Account, content []byte) {
	pushAs(channel.Message{Rows: 1}, s, mem, account, content)
}

func pushAs(m channel.Message, s *Sender, mem memory.Allocator, account *budget.Account, content []byte) {
	data := memory.NewResizableBuffer(mem)
	data.Resize(len(content))
	copy(data.Bytes(), content)
	m.Data, m.Charge = data, account.Charge(int64(len(content)), 1)
	s.Push(m.Summed(s.link.e.MaxPayload()))
}

func (r *run) produce(t *task) {
	for _, p := range t.pipes {
		if r.now == t.startAt {
			p.sender = t.node.OpenSender(Spec{ID: p.id, Peer: r.nodeOf[p][1]})
		}
		switch {
		case r.now < t.startAt:
		case r.now == t.stopAt:
			p.sender.Abort(errInjected)
		case p.sender.Status().State != weir.Running || !r.chance(t.pace):
		case p.sent == len(p.blocks):
			p.sender.CloseSend()
		case p.isAtMarker():
		case t.room:
			push(p.sender, r.mem, t.account, p.blocks[p.sent])
			p.sent++
			t.account.Ask(1)
		}
	}
	// As in a sink, a marker goes on all channels at once.
	running := slices.DeleteFunc(slices.Clone(t.pipes), func(p *pipe) bool { return p.sender == nil || p.sender.Status().State != weir.Running })
	if t.room && len(running) > 0 && !slices.ContainsFunc(running, func(p *pipe) bool { return !p.isAtMarker() }) {
		for _, p := range running {
			pushAs(channel.Message{Note: true}, p.sender, r.mem, t.account, p.blocks[p.sent])
			p.sent++
		}
		t.account.Ask(1)
	}
}

func (p *pipe) isAtMarker() bool { return p.sent < len(p.blocks) && p.blocks[p.sent][0]&noteBit != 0 }

func (r *run) read(t *task) error {
	if r.now == t.startAt && len(t.pipes) > 0 {
		t.reader = t.node.NewLender(t.account, len(t.pipes))
		for _, p := range t.pipes {
			p.receiver = t.reader.Open(Spec{ID: p.id, Peer: r.nodeOf[p][0]})
		}
	}
	if t.reader == nil {
		return nil
	}
	if r.now == t.stopAt {
		stop := pick(r.rng, (*Receiver).Close, func(c *Receiver) { c.Abort(errInjected) })
		for _, p := range t.pipes {
			if p.readErr == nil {
				stop(p.receiver)
				p.readErr = weir.ErrClosed
			}
		}
	}
	if !r.chance(t.pace) {
		return nil
	}
	for _, i := range r.rng.Perm(len(t.pipes)) {
		p := t.pipes[i]
		behind := func(other *pipe) bool { return other.readErr == nil && other.aligned < p.aligned }
		if p.readErr != nil || slices.ContainsFunc(t.pipes, behind) {
			continue
		}
		block, err := p.receiver.Peek()
		if err == nil {
			if p.taken >= p.sent || !bytes.Equal(slices.Concat(block.Parts...), p.blocks[p.taken]) {
				return fmt.Errorf("%s: block %d is not what was sent", p.id, p.taken)
			}
			if block.Note != (p.blocks[p.taken][0]&noteBit != 0) {
				return fmt.Errorf("%s: block %d has changed its kind", p.id, p.taken)
			} else if block.Note {
				p.aligned++
			}
			p.taken++
			return p.receiver.Take()
		}
		if !errors.Is(err, weir.ErrEmpty) {
			p.readErr, p.sawEnd = err, errors.Is(err, io.EOF)
		}
	}
	return nil
}

func (r *run) over() bool {
	return !slices.ContainsFunc(r.pipes, func(p *pipe) bool {
		return p.sender == nil || p.readErr == nil || !p.sender.Status().State.Terminal()
	}) && !slices.ContainsFunc(r.nodes, func(nd *node) bool { return !nd.Quiet() })
}

func (r *run) play() error {
	for !r.over() {
		if r.step(); time.Duration(r.now)*step > time.Hour {
			return errors.New("it never ended")
		}
		for _, t := range r.producers {
			r.produce(t)
		}
		for _, t := range r.readers {
			if err := r.read(t); err != nil {
				return err
			}
		}
	}
	// Frames still on their way must not bring anything back to life.
	for len(r.flights) > 0 {
		r.step()
	}
	return r.verdict()
}

func (r *run) verdict() error {
	for _, p := range r.pipes {
		sender, whole := p.sender.Status(), p.taken == len(p.blocks)
		switch {
		case p.sawEnd && !whole:
			return fmt.Errorf("%s: a clean end after %d of %d blocks", p.id, p.taken, len(p.blocks))
		case sender.State == weir.Finished && !whole && !errors.Is(p.readErr, weir.ErrClosed):
			return fmt.Errorf("%s: the sink finished, and its reader got %w", p.id, p.readErr)
		case r.undisturbed && (!p.sawEnd || sender.State != weir.Finished):
			return fmt.Errorf("%s: nobody stopped it, and the ends say %w and %w", p.id, sender.Err, p.readErr)
		case sender.Err != nil && !strings.Contains(sender.Err.Error(), errInjected.Error()):
			return fmt.Errorf("%s: the sink failed for no cause of ours: %w", p.id, sender.Err)
		}
	}
	for _, t := range r.producers {
		t.account.Cancel()
	}
	for _, t := range r.readers {
		// Beside the overdraft, a source takes over what came before it.
		if stats := t.account.Stats(); stats.Peak > stats.Limit+r.largest+t.node.early.Limit() {
			return fmt.Errorf("a reader held %d bytes of %d, with blocks of up to %d", stats.Peak, stats.Limit, r.largest)
		}
	}
	for _, nd := range r.nodes {
		if send, receive := nd.send.Stats().Used, nd.receive.Stats().Used; send != 0 || receive != 0 || len(nd.ends) > 0 {
			return fmt.Errorf("node %s is left with %d and %d bytes, and %d ends", nd.name, send, receive, len(nd.ends))
		}
		for _, l := range nd.links {
			if l.inFlight != 0 || l.ends != 0 {
				return fmt.Errorf("node %s has %d bytes in flight on %d ends", nd.name, l.inFlight, l.ends)
			}
		}
	}
	if n := r.mem.CurrentAlloc(); n != 0 {
		return fmt.Errorf("%d bytes of frames were not freed", n)
	}
	return nil
}

func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r := newRun(seed)
		if err := r.play(); err != nil {
			t.Fatalf("with -first-seed %d -seeds 1 (%+v, after %s): %v", seed, r.faults, time.Duration(r.now)*step, err)
		}
	}
}
