package cli

import (
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheMemoryLimitStaysBelowAContainers(t *testing.T) {
	for container, want := range map[uint64]int64{256 << 20: 128 << 20, 1 << 30: 512 << 20, 64 << 30: 1 << 30} {
		if got := memoryWithin(memlimit.Limit(container)); got != want {
			t.Errorf("in %d bytes: %d, want %d", container, got, want)
		}
	}
	for _, none := range []error{memlimit.ErrNoLimit, memlimit.ErrCgroupsNotSupported} {
		if got := memoryWithin(func() (uint64, error) { return 0, none }); got != 1<<30 {
			t.Errorf("%v: %d", none, got)
		}
	}
}

func TestTheCollectorWaitsForGarbageInProportionToTheLimit(t *testing.T) {
	const miB = 1 << 20
	for _, c := range []struct {
		live, limit int64
		want        int
	}{
		{0, 1024 * miB, 3200}, {8 * miB, 1024 * miB, 1600}, {8 * miB, 128 * miB, 200}, {500 * miB, 1024 * miB, 100}, {64 * miB, 64 << 30, 200},
	} {
		if got := growthPercent(c.live, c.limit); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
