package layout_test

import (
	"math"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/float16"

	"github.com/weir/weir/internal/columnar/layout"
)

func TestEveryHalfWidensToWhatItsBitsDefine(t *testing.T) {
	for bits := range 1 << 16 {
		want := math.NaN()
		switch exponent, fraction := bits>>10&31, float64(bits&1023); {
		case exponent == 0:
			want = math.Ldexp(fraction, -24)
		case exponent < 31:
			want = math.Ldexp(1024+fraction, exponent-25)
		case fraction == 0:
			want = math.Inf(1)
		}
		if bits>>15 == 1 {
			want = -want
		}
		got := layout.WidenHalf(float16.FromBits(uint16(bits)))
		bothNaN := math.IsNaN(got) && math.IsNaN(want)
		if !bothNaN && math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%#04x: got %g, want %g", bits, got, want)
		}
	}
}
