package sinks

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/support/gate"
)

func TestTimeSpentFullGoesToItsPartitionAndALongStallIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports atomic.Int32
		s := stalls{room: new(gate.Gate), blocked: make([]time.Duration, 3), report: func() { reports.Add(1) }}
		defer s.stop()
		stall := func(partition, seconds int, wantReports int32) {
			t.Helper()
			s.room.Set(false)
			s.begin(partition)
			time.Sleep(time.Duration(seconds) * time.Second)
			s.room.Set(true)
			time.Sleep(time.Second / 2)
			if got := reports.Load(); got != wantReports {
				t.Errorf("after %d s there are %d reports, want %d", seconds, got, wantReports)
			}
		}
		stall(1, 6, 0)
		stall(2, 6, 0) // there was a break between the two
		stall(1, 11, 1)
		stall(2, 30, 1)
		if got := s.times(); !slices.Equal(got, []time.Duration{0, 17 * time.Second, 36 * time.Second}) {
			t.Errorf("the partitions have %v", got)
		}
	})
}
