package layout

import (
	"math"

	"github.com/apache/arrow/go/v15/arrow/float16"
)

// WidenHalf returns a float of 16 bits exactly. Arrow's own conversion gets
// subnormal numbers wrong.
func WidenHalf(v float16.Num) float64 {
	const exponent, fraction = 0x7C00, 0x3FF
	if bits := v.Uint16(); bits&exponent == 0 {
		return math.Copysign(math.Ldexp(float64(bits&fraction), -24), float64(int16(bits)))
	}
	return float64(v.Float32())
}
