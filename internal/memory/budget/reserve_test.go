package budget

import (
	"sync"
	"testing"
	"time"
)

func TestAReserveChargesInBulkAndGivesAllBack(t *testing.T) {
	a := New(64 << 20)
	var r Reserve
	var charges []Charge
	for range 1000 {
		charges = append(charges, r.Charge(a, 1000))
	}
	if used := a.Stats().Used; r.Left() == 0 || used != 1000*1000+r.Left() {
		t.Errorf("%d bytes are charged, with %d in reserve", used, r.Left())
	}
	var spent Charge
	for _, c := range charges {
		c.ReleaseInto(&spent)
	}
	spent.Release()
	if r.Refund(a); a.Close() != 0 {
		t.Error("memory is left")
	}
}

// BenchmarkReserve has one goroutine charge small blocks and another release them, as the ends of a
// local channel do. Its ratio is how many times faster that is with a Reserve.
func BenchmarkReserve(b *testing.B) {
	a := New(1 << 40).Child(1).Child(1)
	var r Reserve
	var took [2]time.Duration
	for b.Loop() {
		for i, charge := range []func() Charge{func() Charge { return r.Charge(a, 4096) }, func() Charge { return a.Charge(4096, 1) }} {
			start, queue := time.Now(), make(chan []Charge, 16)
			var reading sync.WaitGroup
			reading.Go(func() {
				var spent Charge
				for charges := range queue {
					for _, c := range charges {
						c.ReleaseInto(&spent)
					}
				}
				spent.Release()
			})
			for range 256 {
				charges := make([]Charge, 256)
				for j := range charges {
					charges[j] = charge()
				}
				queue <- charges
			}
			close(queue)
			reading.Wait()
			took[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "ratio")
}
