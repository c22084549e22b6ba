package protocol

import (
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/plugins"
)

// A pair is a sink on node a and its source on node b, over a perfect network.
type pair struct {
	*network
	a, b     *node
	sender   *Sender
	receiver *Receiver
	account  *budget.Account // the source's
}

var theChannel = weir.ChannelID{Query: "q", Exchange: "x"}

func newPair() *pair {
	p := &pair{network: &network{rng: rand.New(rand.NewPCG(0, 0)), maxFrame: 1 << 20}}
	p.a, p.b = p.start("a", 64<<20), p.start("b", 1<<20)
	p.openSender()
	p.openReceiver()
	p.run(time.Second)
	return p
}

func (p *pair) openSender() { p.sender = p.a.OpenSender(Spec{ID: theChannel, Peer: "b"}) }

func (p *pair) openReceiver() {
	p.account = p.b.receive.Child(1)
	p.receiver = p.b.NewLender(p.account, 1).Open(Spec{ID: theChannel, Peer: "a"})
}

// begin has the reader look for a block, which starts the lending.
func (p *pair) begin() { _, _ = p.receiver.Peek() }

func (p *pair) push(size int) {
	push(p.sender, memory.DefaultAllocator, p.a.send, make([]byte, size))
}

func wantErr(t *testing.T, got, want error, text string) {
	t.Helper()
	if !errors.Is(got, want) || !strings.Contains(got.Error(), text) {
		t.Errorf("got %v, want %q with %q", got, want, text)
	}
}

func TestASlowReaderCausesNoResendAndNoTimeout(t *testing.T) {
	p := newPair()
	p.begin()
	for range 10 {
		p.push(300 << 10)
	}
	p.run(3 * timeouts.Delivery)
	status := p.sender.Status()
	if status.State != weir.Running || status.Resends != 0 || status.Held != 7*300<<10 {
		t.Errorf("three blocks fit the reader's memory, and the sink is at %+v", status)
	}
}

func TestNothingIsLentBeforeTheReaderReads(t *testing.T) {
	p := newPair()
	p.push(firstWindow)
	p.push(1)
	p.run(time.Second)
	if used, held := p.account.Stats().Used, p.sender.Held(); used != firstWindow || held != 1 {
		t.Errorf("the source has %d bytes and the sink %d; want only the first window across", used, held)
	}
}

func TestAnIdleSinkGivesItsLoanBack(t *testing.T) {
	p := newPair()
	for range 3 {
		p.begin()
		p.push(200 << 10)
		p.run(5 * step)
		if err := p.receiver.Take(); err != nil || p.account.Stats().Used == 0 {
			t.Fatalf("got %v and %d bytes lent; want a block, and credit for the next", err, p.account.Stats().Used)
		}
		if p.run(time.Second); p.account.Stats().Used != 0 {
			t.Fatalf("%d bytes are still lent", p.account.Stats().Used)
		}
	}
}

func TestLostDataTimesOutThoughHeartbeatsPass(t *testing.T) {
	p := newPair()
	p.drop = func(_ string, f plugins.Frame) bool { return !f.Control }
	p.begin()
	p.push(10)
	if p.run(timeouts.Delivery - time.Second); p.sender.Status().Err != nil || p.sender.Status().Resends < 10 {
		t.Fatalf("it should still be trying: %+v", p.sender.Status())
	}
	p.run(3 * time.Second)
	wantErr(t, p.sender.Status().Err, weir.ErrDeliveryTimeout, `node "b"`)
	wantErr(t, p.receiver.Status().Err, weir.ErrDeliveryTimeout, "")
}

func TestASilentPeerFailsBothEndsByName(t *testing.T) {
	p := newPair()
	if p.run(3 * timeouts.Peer); p.sender.Status().Err != nil {
		t.Fatalf("an idle channel failed: %v", p.sender.Status().Err)
	}
	p.faults.lose = 1
	p.run(timeouts.Peer + time.Second)
	wantErr(t, p.sender.Status().Err, weir.ErrPeerLost, `node "b" was silent`)
	wantErr(t, p.receiver.Status().Err, weir.ErrPeerLost, `node "a" was silent`)
}

func TestAnEndThatOnlyOneSideGaveUpDoesNotHang(t *testing.T) {
	p := newPair()
	p.drop = func(to string, _ plugins.Frame) bool { return to == "a" }
	p.run(timeouts.Peer + time.Second)
	p.drop = nil
	p.run(timeouts.Peer / 2)
	wantErr(t, p.receiver.Status().Err, weir.ErrPeerLost, `node "a" gave this channel up`)
}

func TestARestartedPeerFailsTheChannelAndCannotResumeIt(t *testing.T) {
	p := newPair()
	p.push(10)
	p.run(time.Second)
	p.a = p.start("a", 1<<20)
	p.openSender()
	p.sender.CloseSend()
	p.run(time.Second)
	wantErr(t, p.receiver.Status().Err, weir.ErrPeerLost, `node "a" restarted`)
	wantErr(t, p.sender.Status().Err, weir.ErrDuplicate, "")
}

func TestALostPeerAfterTheLastAckIsUnconfirmedAndTheReaderFinishes(t *testing.T) {
	p := newPair()
	p.push(10)
	p.sender.CloseSend()
	p.run(time.Second)
	p.faults.lose = 1
	p.run(2 * timeouts.Peer)
	if status := p.sender.Status(); status.State != weir.Unconfirmed || !errors.Is(status.Err, weir.ErrUnconfirmed) {
		t.Errorf("the sink is at %+v", status)
	}
	if first, second := p.receiver.Take(), p.receiver.Take(); first != nil || !errors.Is(second, io.EOF) {
		t.Errorf("the reader got %v, then %v", first, second)
	}
}

func TestAPeerThatNeverAppearsIsNamed(t *testing.T) {
	p := newPair()
	sender := p.a.OpenSender(Spec{ID: weir.ChannelID{Query: "other"}, Peer: "nöde 9"})
	p.run(timeouts.Open + time.Second)
	wantErr(t, sender.Status().Err, weir.ErrOpenTimeout, `node "nöde 9" did not answer`)
}

func TestFramesThatComeEarlyWaitInABoundedSpace(t *testing.T) {
	p := newPair()
	for i := range 100 {
		s := p.a.OpenSender(Spec{ID: weir.ChannelID{Query: "early", Partition: i}, Peer: "b"})
		push(s, memory.DefaultAllocator, p.a.send, make([]byte, 10<<10))
	}
	p.run(time.Second)
	if early := p.b.early.Stats(); early.Used == 0 || early.Peak > early.Limit {
		t.Errorf("the early space is at %+v", early)
	}
	p.run(timeouts.Open + time.Second)
	if p.b.early.Stats().Used != 0 || p.a.send.Stats().Used != 0 {
		t.Error("memory outlasted the open timeout")
	}
}

func TestEndedChannelsAreForgotten(t *testing.T) {
	p := newPair()
	p.sender.CloseSend()
	p.run(2*timeouts.Retention() + time.Second)
	for _, nd := range p.nodes {
		_, sink := nd.tombstones.Get(key{Label(theChannel), true})
		_, source := nd.tombstones.Get(key{Label(theChannel), false})
		if sink || source || len(nd.links)+len(nd.order) > 0 {
			t.Errorf("node %s still remembers something", nd.name)
		}
	}
}

func TestAnotherVersionIsNamed(t *testing.T) {
	p := newPair()
	p.a.Receive(encodePackets([]packet{{version: version + 1, from: "b", control: true}}).Frames[0])
	wantErr(t, p.sender.Status().Err, weir.ErrMismatch, "version 2")
}

func TestWrongTotalsAreAnErrorNotAnEnd(t *testing.T) {
	p := newPair()
	p.sender.rows++
	p.sender.CloseSend()
	p.run(time.Second)
	wantErr(t, p.receiver.Take(), weir.ErrCorrupt, "1 rows")
}

func TestDamagedFramesAreCounted(t *testing.T) {
	p := newPair()
	frame := encodePackets([]packet{{version: version, from: "b", control: true}}).Frames[0]
	frame.Headers[0].Value = "c"
	if p.a.Receive(frame); p.a.Rejected() != 1 {
		t.Errorf("%d were rejected", p.a.Rejected())
	}
}

func TestALongCauseKeepsItsRootAndFitsTheSmallestFrame(t *testing.T) {
	p := newPair()
	p.maxFrame = plugins.MinFrame
	p.sender.Abort(errors.Join(errors.New(strings.Repeat("é", 9000)), weir.ErrSchema))
	p.run(time.Second)
	wantErr(t, p.receiver.Status().Err, weir.ErrSchema, weir.ErrSchema.Error())
}

func TestTheLongestHeadFitsItsAllowance(t *testing.T) {
	long := wire.Token(strings.Repeat("x", 1000))
	const n = 1<<64 - 1
	p := packet{
		version: n, from: long, fromIncarnation: n, toIncarnation: n, more: n,
		segment: segment{kind: wire.KindBlock, seq: n, position: n, rows: n, last: true, totalRows: n, totalBytes: n},
		report:  report{fingerprint: n, self: n, peer: n, want: n, need: n, returned: n},
	}
	p.report.channel = Label(weir.ChannelID{Query: long + "!", Exchange: long + "!", Producer: 1 << 30, Partition: 1 << 30})
	if size := encodePackets([]packet{p}).Frames[0].Size(); size > wire.MaxHead {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestEndedChannelsDoNotPileUpForAnAbsentPeer(t *testing.T) {
	p := newPair()
	for i := range 10 {
		s := p.a.OpenSender(Spec{ID: weir.ChannelID{Partition: i}, Peer: "away"})
		push(s, memory.DefaultAllocator, p.a.send, []byte("row"))
		s.Abort(errInjected)
		p.run(timeouts.Open / 2)
	}
	if l := p.a.links["away"]; l.reporters.Len()+l.ready.Len() > 2 {
		t.Errorf("%d and %d ends are queued", l.reporters.Len(), l.ready.Len())
	}
}

func TestANewChannelOnAnOldNodeHasTheWholeDeliveryTimeout(t *testing.T) {
	p := newPair()
	p.run(2 * timeouts.Delivery)
	id := weir.ChannelID{Query: "late"}
	p.receiver = p.b.NewLender(p.b.receive.Child(1), 1).Open(Spec{ID: id, Peer: "a"})
	p.sender = p.a.OpenSender(Spec{ID: id, Peer: "b"})
	p.begin()
	p.push(10)
	// It gets credit before its first tick, and no ack.
	for range 2 {
		for _, f := range p.a.Poll(Lane{"b", true}).Frames {
			p.b.Receive(f)
		}
		for _, f := range p.b.Poll(Lane{"a", true}).Frames {
			p.a.Receive(f)
		}
	}
	if p.a.Tick(step); p.sender.credit == 0 || p.sender.Status().Err != nil {
		t.Errorf("with %d bytes of credit it says %v", p.sender.credit, p.sender.Status().Err)
	}
}

func TestTheWindowFillsALongLinkAndShrinksBehindASlowReader(t *testing.T) {
	p := newPair()
	p.b = p.start("c", 64<<20)
	p.sender, p.account = p.a.OpenSender(Spec{ID: weir.ChannelID{Exchange: "far"}, Peer: "c"}), p.b.receive.Child(1)
	p.receiver = p.b.NewLender(p.account, 1).Open(Spec{ID: weir.ChannelID{Exchange: "far"}, Peer: "a"})
	p.begin()
	run := func(steps, blocksEach int) int64 {
		for range steps {
			for p.sender.Held() < 24<<20 {
				p.push(256 << 10)
			}
			p.step()
			for range blocksEach {
				_ = p.receiver.Take()
			}
		}
		return p.account.Stats().Used
	}
	if fast, slow := run(20, 1000), run(300, 1); fast < 8<<20 || slow > 3<<20 {
		t.Errorf("%d bytes are lent to a fast reader, and %d to a slow one", fast, slow)
	}
}

func TestMemoryThatOthersHoldDoesNotMeanOneBlockForEachRoundTrip(t *testing.T) {
	p := newPair()
	p.b.receive.Child(1).Add(700 << 10) // over two thirds
	p.begin()
	for range 200 {
		p.push(1 << 10)
	}
	for range 16 { // It may hold only what it has read so far, which doubles with each round trip.
		p.step()
		for p.receiver.Take() == nil {
			continue
		}
	}
	if p.sender.Held() > 0 {
		t.Errorf("%d bytes are not across after eight round trips", p.sender.Held())
	}
}

func TestTheEndRidesOnALastBlockThatHasNotGoneYet(t *testing.T) {
	for name, wait := range map[string]time.Duration{"block": 0, "block end": time.Second} {
		p := newPair()
		var kinds []string
		p.drop = func(_ string, f plugins.Frame) bool {
			if !f.Control {
				kinds = append(kinds, wire.Get(f, "Kind"))
			}
			return false
		}
		p.push(10)
		p.run(wait)
		p.sender.CloseSend()
		p.run(time.Second)
		first, second := p.receiver.Take(), p.receiver.Take()
		if got := strings.Join(kinds, " "); got != name || first != nil || !errors.Is(second, io.EOF) {
			t.Errorf("the frames were %q, want %q; the reader got %v, then %v", got, name, first, second)
		}
	}
}
