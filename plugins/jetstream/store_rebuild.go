package jetstream

import (
	"context"
	"slices"
)

// hasDamagedEntry reports whether the register counts a message for a name that it cannot read.
func (s *store) hasDamagedEntry(ctx context.Context, name string) bool {
	subject := s.entries + name
	before, err := s.countSubjects(ctx, s.register, subject)
	if err != nil || before.Subjects[subject] == 0 {
		return false
	}
	e, err := s.entryOf(ctx, name)
	readable := min(e.seq, 1)
	if err != nil || before.Subjects[subject] <= readable {
		return false
	}
	// Or else an entry has gone, and perhaps another has come.
	after, err := s.countSubjects(ctx, s.register, subject)
	return err == nil && after.LastSeq == before.LastSeq && after.Subjects[subject] > readable
}

// rebuildRegister is enter for a register that cannot take an entry, since it met a damaged message
// or a full disk. It makes a new one, with the entries that can still be read.
//
// For a moment no name is registered. This version then finds volumes by their streams. A
// producer of the first release would start a new generation.
func (s *store) rebuildRegister(ctx context.Context, wanted entry) error {
	entries, err := s.allEntries(ctx)
	if err != nil {
		return err
	}
	// As in enter, wanted takes the place only of the entry that its writer saw.
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.Name == wanted.Name && e.seq == wanted.seq })
	s.conn.logger.Warn("rebuilding the register of names, which is damaged", "stream", s.register)

	// A caller that gives up must not leave it half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	if err := s.conn.deleteStream(ctx, s.register, removeTimeout); err != nil {
		return classify(err)
	}
	if _, err := s.openRegister(ctx, wanted.Replicas); err != nil {
		return err
	}
	for _, e := range append(entries, wanted) {
		e.seq = 0 // so that the first for each name counts
		if err := s.publishEntry(ctx, e); err != nil && codeOf(err) != codeDecided {
			return classify(err)
		}
	}
	return nil
}
