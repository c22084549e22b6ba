package jetstream

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// A cell is the last message of its subject. The earlier ones are purged now and then, since a
// purge with every write would cost more than the write.
const (
	// swapsHeader counts a cell's values, so that whoever writes the next knows when a purge is due.
	swapsHeader = "Swaps"
	purgeEvery  = 16
)

// A version is a cell's Version, read.
type version struct{ seq, swaps uint64 }

func (v version) String() string { return fmt.Sprint(v.seq, " ", v.swaps) }

func parseVersion(text string) (v version, err error) {
	if _, err := fmt.Sscan(text, &v.seq, &v.swaps); err != nil && text != "" {
		return v, plugins.Permanent(fmt.Errorf("%q is not the version of a cell in JetStream", text))
	}
	return v, nil
}

func toCell(key string, seq uint64, header nats.Header, value []byte) plugins.Cell {
	swaps, _ := strconv.ParseUint(header.Get(swapsHeader), 10, 64) // junk has none, and begins the count again
	return plugins.Cell{Key: key, Value: value, Version: version{seq, swaps}.String()}
}

func (s *store) Swap(ctx context.Context, v plugins.Volume, next plugins.Cell, frames []plugins.Frame) (plugins.Cell, error) {
	was, err := parseVersion(next.Version)
	if err != nil {
		return plugins.Cell{}, err
	}
	now := version{swaps: was.swaps + 1}
	m := &nats.Msg{Subject: s.cellSubject(v, next.Key), Data: next.Value, Header: nats.Header{
		natsjs.ExpectedLastSubjSeqHeader: {strconv.FormatUint(was.seq, 10)}, swapsHeader: {strconv.FormatUint(now.swaps, 10)},
	}}
	// One watch spans both writes, so that the second never goes to a server that has restarted since the first.
	err = s.conn.watch(ctx, s.subjectOf(v, ""), func(ctx context.Context) (err error) {
		if err := s.Append(ctx, v, frames); err != nil {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		now.seq, err = s.write(ctx, v, []*nats.Msg{m})
		return err
	})
	switch code := codeOf(err); {
	case code == codeDecided || code == codeDeciding:
		cell, err := s.Load(ctx, v, next.Key)
		if err == nil && cell.Version == next.Version {
			err = errUndecided
		}
		return cell, err
	case err != nil:
		return plugins.Cell{}, classify(err)
	case len(next.Value) == 0:
		return plugins.Cell{Key: next.Key}, s.purge(ctx, v, m.Subject, now.seq+1)
	case now.swaps%purgeEvery == 0:
		_ = s.purge(ctx, v, m.Subject, now.seq) // the next one makes up for it
	}
	next.Version = now.String()
	return next, nil
}

func (s *store) Load(ctx context.Context, v plugins.Volume, key string) (plugins.Cell, error) {
	m, err := s.askLeader(ctx, s.streamOf(v), getRequest{LastFor: s.cellSubject(v, key)})
	if err != nil || m.Seq == 0 {
		return plugins.Cell{Key: key}, err
	}
	header, _ := nats.DecodeHeadersMsg(m.Header) // junk may have none
	return toCell(key, m.Seq, header, m.Data), nil
}

func (s *store) Keys(ctx context.Context, v plugins.Volume, prefix string) (keys []string, err error) {
	state, err := s.countSubjects(ctx, s.streamOf(v), s.cellSubject(v, prefix+".>"))
	for subject := range state.Subjects {
		keys = append(keys, strings.TrimPrefix(subject, s.cellSubject(v, "")))
	}
	return keys, err
}
