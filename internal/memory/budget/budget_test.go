package budget_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/weir/weir/internal/memory/budget"
)

// sink returns an account that adds its name to woken on a grant.
func sink(parent *budget.Account, name string, woken *[]string) *budget.Account {
	a := parent.Child(1)
	a.WatchRoom(a.Limit()/2, func(room bool) {
		if room {
			*woken = append(*woken, name)
		}
	})
	return a
}

func TestASinkBlocksAtItsLimitAndWakesAtHalf(t *testing.T) {
	var woken []string
	a := sink(budget.New(100), "a", &woken)
	if a.Add(90); !a.Ask(10) || a.Ask(11) {
		t.Fatal("10 more bytes should fit, and 11 should not")
	}
	if a.Add(-39); len(woken) != 0 {
		t.Fatal("woken above the low watermark")
	}
	if a.Add(-1); len(woken) != 1 {
		t.Fatal("not woken at the low watermark")
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	var woken []string
	root := budget.New(100)
	hog, big, small := root.Child(1), sink(root, "big", &woken), sink(root, "small", &woken)
	big.Add(1)
	small.Add(1)
	hog.Add(90)
	if big.Ask(40) || small.Ask(1) {
		t.Fatal("the small one overtook")
	}
	if hog.Add(-57); !slices.Equal(woken, []string{"big"}) {
		t.Fatalf("woken: %v", woken)
	}
	if hog.Add(-1); !slices.Equal(woken, []string{"big", "small"}) {
		t.Fatalf("woken: %v", woken)
	}
}

func TestTheLastQuarterIsForThoseThatMove(t *testing.T) {
	var woken []string
	root := budget.New(1000)
	first, unread, moving := sink(root, "first", &woken), sink(root, "unread", &woken), sink(root, "moving", &woken)
	if first.Add(700); !first.Ask(300) {
		t.Fatal("one alone does not get it all")
	}
	if unread.Add(50); unread.Ask(1) {
		t.Fatal("one that has moved nothing got some of the last quarter")
	}
	sent, kept := moving.Charge(30, 1), moving.Charge(10, 1)
	if moving.Ask(10) {
		t.Fatal("it has moved nothing yet")
	}
	if sent.Release(); !slices.Equal(woken, []string{"moving"}) {
		t.Fatalf("woken: %v", woken)
	}
	if moving.Moved(1e6); !moving.Ask(110) || moving.Ask(111) {
		t.Fatal("it should get up to half of the 240 that are free, with the 10 that it has")
	}
	kept.Release()
}

func TestAFullQueryDoesNotHoldUpAnother(t *testing.T) {
	var woken []string
	root := budget.New(100)
	full, other := root.Child(0.5), sink(root.Child(0.5), "other", &woken)
	waiting := sink(full, "waiting", &woken)
	full.Child(1).Add(49)
	waiting.Add(1)
	other.Add(1)
	if waiting.Ask(5) || !other.Ask(5) {
		t.Fatal("only the full query should wait")
	}
}

func TestASinkThatHoldsNothingMayOverdraw(t *testing.T) {
	var woken []string
	root := budget.New(100)
	a := sink(root, "a", &woken)
	root.Child(1).Add(500)
	if !a.Ask(10) {
		t.Fatal("refused though it holds nothing")
	}
	if a.Add(10); a.Ask(10) {
		t.Fatal("overdrew twice")
	}
	if a.Add(-10); len(woken) != 1 {
		t.Fatal("not woken on holding nothing again")
	}
}

func TestAGrantAndACancelLeaveNothingBehind(t *testing.T) {
	for range 2000 {
		root := budget.New(100)
		hog, a := root.Child(1), root.Child(1)
		a.WatchGrants(func() {})
		if hog.Add(100); a.Take(50) {
			t.Fatal("took from a full pool")
		}
		var both sync.WaitGroup
		both.Go(func() { hog.Add(-100) })
		both.Go(a.Cancel)
		if both.Wait(); root.Stats().Used != 0 {
			t.Fatalf("%d bytes are left", root.Stats().Used)
		}
	}
}

func TestASharedChargeLastsUntilItsLastHolder(t *testing.T) {
	a := budget.New(100)
	charge := a.Charge(30, 2)
	if charge.Release(); a.Stats().Used != 30 {
		t.Fatal("released early")
	}
	if charge.Release(); a.Stats().Used != 0 {
		t.Fatal("not released")
	}
}

func TestClosingReportsALeakAndReclaimsIt(t *testing.T) {
	root := budget.New(100)
	query := root.Child(1)
	charge := query.Child(1).Charge(30, 1)
	if leaked := query.Close(); leaked != 30 {
		t.Errorf("%d bytes were reported", leaked)
	}
	if charge.Release(); root.Stats().Used != 0 {
		t.Errorf("the root has %d bytes", root.Stats().Used)
	}
}
