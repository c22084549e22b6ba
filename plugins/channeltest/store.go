package channeltest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/plugins"
)

// storeChecks has the clauses of [plugins.Store], and then whole stored exchanges.
var storeChecks = []check{
	{"one Create wins, and its volume is found", onVolume(checkVolumes)},
	{"a log keeps its order and its positions", onVolume(checkLogs)},
	{"Drop removes only its logs", onVolume(checkDrop)},
	{"one Claim wins", onVolume(checkClaims)},
	{"a deleted volume cannot reach the next", onVolume(checkGenerations)},
	{"stored rows are read once and in order", onVolume(checkStoredRows)},
	{"a follower reads one attempt, or fails", onVolume(checkAttempts)},
}

// race runs a call several times at once, and wants one answer from all.
func race[T comparable](what string, call func(racer string) (T, error)) (T, error) {
	answers := make([]T, 6)
	var racers errgroup.Group
	for i := range answers {
		racers.Go(func() (err error) {
			answers[i], err = call(fmt.Sprint("racer", i))
			return err
		})
	}
	err := racers.Wait()
	if distinct := slices.Compact(slices.Clone(answers)); err == nil && len(distinct) > 1 {
		err = fmt.Errorf("calls of %s at once had different winners: %v", what, distinct)
	}
	return answers[0], err
}

func checkVolumes(s *shelf) error {
	winner, err := race("Create", func(racer string) (string, error) {
		v, err := s.create("raced", racer)
		return v.Generation, err
	})
	if err != nil {
		return err
	}
	isWinner := func(v plugins.Volume) bool {
		return v.Name == s.prefix+"raced" && v.Generation == winner && v.Label == `{"é": "`+winner+`"}`
	}
	found, findErr := s.Find(s.ctx, s.prefix+"raced")
	listed, listErr := s.List(s.ctx)
	switch _, missing := s.Find(s.ctx, s.prefix+"none"); {
	case findErr != nil || listErr != nil:
		return cmp.Or(findErr, listErr)
	case !isWinner(found) || !slices.ContainsFunc(listed, isWinner):
		return fmt.Errorf("the generation %s won, and Find or List does not have it with its label: %+v", winner, found)
	case !errors.Is(missing, plugins.ErrNotFound):
		return errors.New("for a name that was never created, Find does not return plugins.ErrNotFound")
	default:
		return nil
	}
}

func checkLogs(s *shelf) error {
	first, second := newFrames("", false, 20, 2000), []plugins.Frame{fullFrame("", min(s.MaxFrame(), 8<<20)-64)}
	err := cmp.Or(
		s.append(s.volume, "data.1", first), s.append(s.volume, "data.10", newFrames("", false, 3, 10)),
		s.do("Shrink", func() error { return s.Shrink(s.ctx, s.volume) }), s.append(s.volume, "data.1", second),
	)
	if err != nil {
		return err
	}
	all := slices.Concat(first, second)
	entries, err := s.wantLog("data.1", "", all)
	if err != nil {
		return err
	}
	if _, err = s.wantLog("data.1", entries[0].Position, all[1:]); err != nil {
		return err
	}
	if _, err = s.wantLog("data.1", entries[len(entries)-1].Position, nil); err != nil {
		return err
	}
	_, err = s.wantLog("data.2", "", nil)
	return err
}

func checkDrop(s *shelf) error {
	logs := map[string][]plugins.Frame{}
	for _, log := range []string{"data.1.a", "data.1.b.0", "data.10.a", "other.1"} {
		logs[log] = newFrames("", false, 2, 100)
		if err := s.append(s.volume, log, logs[log]); err != nil {
			return err
		}
	}
	err := s.do("Drop", func() error { return s.Drop(s.ctx, s.volume, "data.1") })
	logs["data.1.a"], logs["data.1.b.0"] = nil, nil
	for log, frames := range logs {
		if err == nil {
			_, err = s.wantLog(log, "", frames)
		}
	}
	return err
}

func checkClaims(s *shelf) error {
	for i := range 10 {
		key := fmt.Sprint("commit.", i)
		if value, err := s.get(s.volume, key); value != nil || err != nil {
			return errors.Join(errors.New("for a key that was never claimed, Get does not return nil"), err)
		}
		winner, err := race("Claim", func(racer string) (string, error) {
			value, err := s.claim(s.volume, key, "\x00\xff"+racer)
			return string(value), err
		})
		if err != nil {
			return err
		}
		if value, err := s.get(s.volume, key); !bytes.HasPrefix(value, []byte("\x00\xffracer")) || string(value) != winner {
			return errors.Join(fmt.Errorf("%q won a Claim, and Get returns %q", winner, value), err)
		}
	}
	return nil
}

func checkGenerations(s *shelf) error {
	old := s.volume
	_, err := s.claim(old, "key", "old")
	err = cmp.Or(err, s.append(old, "log", newFrames("", false, 1, 10)), s.do("Delete", func() error { return s.Delete(s.ctx, old) }))
	if err != nil {
		return err
	}
	if s.volume, err = s.create("v", "second"); err != nil {
		return err
	}
	_, claimErr := s.claim(old, "key", "late")
	if !errors.Is(claimErr, plugins.ErrNotFound) || !errors.Is(s.append(old, "log", newFrames("", false, 1, 10)), plugins.ErrNotFound) {
		return errors.New("a write to a deleted volume does not return plugins.ErrNotFound")
	}
	_ = s.Delete(s.ctx, old) // must leave the new one alone
	if found, err := s.Find(s.ctx, old.Name); found.Generation != "second" {
		return errors.Join(errors.New("a volume that replaces a deleted one is not found"), err)
	}
	if value, err := s.get(s.volume, "key"); value != nil || err != nil {
		return errors.Join(errors.New("a new volume has a record of the one that it replaces"), err)
	}
	_, err = s.wantLog("log", "", nil)
	return err
}

func checkStoredRows(s *shelf) error {
	c, err := s.cluster(s.Driver, smallBudget)
	if err != nil {
		return err
	}
	ex, huge := c.exchange(2, 3), c.exchange(1, 1)
	ex.Stored, huge.Stored, huge.ID = true, true, s.prefix+"huge"
	if err := c.shuffle(ex, newTable(1, 50), 20, 500); err != nil {
		return err
	}
	return c.shuffle(huge, newTable(1, 3<<20), 1, 1)
}

func checkAttempts(s *shelf) error {
	c, err := s.cluster(s.Driver, smallBudget)
	if err != nil {
		return err
	}
	ex, tb := c.exchange(1, 1), newTable(1, 10)
	ex.Stored = true
	loser, sinkErr := c.nodes[0].Sink(ex, 0, tb.schema)
	follower, sourceErr := c.nodes[1].Source(ex, 0, broker.Follow())
	if err := errors.Join(sinkErr, sourceErr); err != nil {
		return err
	}
	if err := tb.send(s.ctx, loser, 500, 1, 10); err != nil {
		return err
	}
	block, err := follower.Next(s.ctx)
	block.Release()
	if err != nil {
		return err
	}
	if err := c.shuffle(ex, tb, 2, 10); err != nil {
		return err
	}
	if _, err := tb.read(s.ctx, follower); !errors.Is(err, weir.ErrSuperseded) || !errors.Is(loser.Finish(s.ctx), weir.ErrSuperseded) {
		return errors.Join(errors.New("an attempt lost, and it or its follower was not told"), err, loser.Err())
	}
	return nil
}
