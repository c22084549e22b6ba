package jetstream

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// A volume's stream has its generation in its name, because JetStream updates and
// deletes by name alone: a late request must not reach a successor. So one more
// stream, the register, says which generation has each name.
//
// A stream is made before its entry, is written to only once it has one, and is deleted
// before it. Where the two disagree all the same, store_repair.go mends them.

// An entry is the register's message for one name.
type entry struct {
	plugins.Volume
	state string
	seq   uint64 // zero if there is no message
	valid bool   // it is not junk, which must not get into a subject
}

const (
	// replicasHeader tells what a stream that is down cannot.
	replicasHeader = "Replicas"
	// stateHeader tells a stream that was deleted from one that was lost. The first release
	// did not write it.
	stateHeader   = "State"
	stateKept     = "kept"
	stateDeleting = "deleting"

	// probeName is no exchange's token.
	probeName = "--probe"
)

// What a stream's name is made of.
var validPart = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

func (s *store) parseEntry(m storedMessage) entry {
	e := entry{Volume: plugins.Volume{Name: strings.TrimPrefix(m.Subject, s.entries), Generation: string(m.Data)}, seq: m.Seq}
	if header, err := nats.DecodeHeadersMsg(m.Header); err == nil {
		e.Replicas, _ = strconv.Atoi(header.Get(replicasHeader)) // zero if it is not known
		e.state = header.Get(stateHeader)
	}
	e.valid = validPart.MatchString(e.Name) && validPart.MatchString(e.Generation)
	return e
}

// entryOf returns the entry for a name. With no register there is none.
func (s *store) entryOf(ctx context.Context, name string) (entry, error) {
	return s.readEntry(ctx, getRequest{LastFor: s.entries + name})
}

func (s *store) readEntry(ctx context.Context, request getRequest) (entry, error) {
	m, err := s.askLeader(ctx, s.register, request)
	// Not before now, as a node that has only live exchanges may not be allowed to ask.
	if !errors.Is(err, plugins.ErrPermanent) && s.conn.further.Load() == nil {
		s.conn.further.Store(new(s.hasQuorum()))
	}
	if errors.Is(err, plugins.ErrNotFound) {
		err = nil
	}
	return s.parseEntry(m), err
}

// allEntries returns the valid entries.
func (s *store) allEntries(ctx context.Context) ([]entry, error) {
	entries := map[string]entry{} // as one that is rewritten meanwhile comes twice
	for next := uint64(1); ; {
		e, err := s.readEntry(ctx, getRequest{Seq: next, NextFor: s.entries + "*"})
		if err != nil || e.seq == 0 {
			return slices.Collect(maps.Values(entries)), err
		}
		if e.valid {
			entries[e.Name] = e
		}
		next = e.seq + 1
	}
}

// enter writes an entry in the place of the one with its seq. It is no error to lose to
// another node.
func (s *store) enter(ctx context.Context, e entry) error {
	// Told to replace a damaged message, the server may refuse, lose the new one too, or loop for ever.
	if s.hasDamagedEntry(ctx, e.Name) {
		return s.rebuildRegister(ctx, e)
	}
	err := s.publishEntry(ctx, e)
	if isAtCap(err) && e.state != stateDeleting { // a deletion does not wait for room
		if err := s.grow(ctx, s.register, spareCap); err != nil {
			return err
		}
		err = s.publishEntry(ctx, e)
	}
	// A new register needs room on the disk. Only a volume that has just been made shows that there is some.
	if errors.Is(err, errSilent) && e.state == stateKept && s.cannotWrite(ctx, s.register, s.entries+probeName) {
		return s.rebuildRegister(ctx, e)
	}
	switch codeOf(err) {
	case codeDecided:
		return nil
	case codeDeciding:
		return errUndecided
	default:
		return classify(err)
	}
}

func (s *store) publishEntry(ctx context.Context, e entry) error {
	m := &nats.Msg{Subject: s.entries + e.Name, Data: []byte(e.Generation), Header: nats.Header{
		natsjs.ExpectedLastSubjSeqHeader: {strconv.FormatUint(e.seq, 10)}, replicasHeader: {strconv.Itoa(e.Replicas)}, stateHeader: {e.state},
	}}
	_, err := s.publish(ctx, m.Subject, []*nats.Msg{m}, 2*answerWithin)
	return err
}

// announceDeletion does its best: a store that is full cannot take an entry, and must still let go
// of an exchange.
//
// It deletes the old entry first. A server keeps no record of a message that a later one has pushed
// out, so after a kill that would come back if the later one had been deleted.
func (s *store) announceDeletion(ctx context.Context, e entry) {
	if err := s.deleteMessage(ctx, e.seq); err == nil {
		e.seq = 0
	}
	e.state = stateDeleting
	_ = s.enter(ctx, e)
}

func (s *store) deleteMessage(ctx context.Context, seq uint64) error {
	register, err := s.conn.stream(ctx, s.register, apiTimeout)
	if err != nil {
		return err
	}
	return s.conn.ask(ctx, "STREAM.MSG.DELETE."+s.register, apiTimeout, func(ctx context.Context) error { return register.DeleteMsg(ctx, seq) })
}

// removeEntry removes the entry of a volume whose stream is gone. One that stays is listed as lost,
// unless it says that the volume was being deleted.
func (s *store) removeEntry(ctx context.Context, v plugins.Volume) {
	e, err := s.entryOf(ctx, v.Name)
	if err != nil || e.Generation != v.Generation {
		return
	}
	err = s.deleteMessage(ctx, e.seq)
	if err != nil && e.state == stateKept && s.cannotWrite(ctx, s.register, s.entries+probeName) {
		e.state = stateDeleting
		_ = s.rebuildRegister(ctx, e) // the deletion has made room for that
	}
}

// openRegister describes the register, and makes it if there is none. It gets as many replicas
// as the server allows, up to three. Only that tells a cluster from a lone server: a leaf node
// has a cluster's name, and may use the JetStream of another.
//
// fewest is how many replicas will do in a cluster that has too few servers.
func (s *store) openRegister(ctx context.Context, fewest int) (*natsjs.StreamInfo, error) {
	register, err := s.conn.stream(ctx, s.register, apiTimeout)
	if err == nil {
		return register.CachedInfo(), nil
	} else if !errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, classify(err)
	}
	// It needs far less than its cap. The rest is room that no exchange can reserve, so that a cluster
	// whose streams have all filled up has not quite reached its limit.
	config := natsjs.StreamConfig{Name: s.register, Subjects: []string{s.entries + "*"}, Replicas: 3, MaxBytes: firstCap, MaxMsgsPerSubject: 1}
	info, err := s.ensure(ctx, config, true)
	if codeOf(err) == codeNoPeers && fewest < 3 {
		config.Replicas = 2
		info, err = s.ensure(ctx, config, true)
	}
	if code := codeOf(err); code == codeNoCluster || code == codeNoTier {
		config.Replicas = 1
		info, err = s.ensure(ctx, config, false)
	}
	return info, err
}

func (s *store) isClustered(ctx context.Context) (bool, error) {
	register, err := s.openRegister(ctx, 3)
	return err == nil && register.Config.Replicas > 1, err
}
