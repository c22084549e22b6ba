package cells_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/files/cells"
)

func TestDatesAreReadAsPackageTimeReadsThem(t *testing.T) {
	for _, year := range []int{0, 1900, 2000, 2023, 9999} {
		for n := range 14 * 100 {
			date := fmt.Sprintf("%04d-%02d-%02d", year, n/100, n%100)
			want, err := time.Parse(time.DateOnly, date)
			if got, ok := (cells.Format{}).Parse(cells.Date, date); ok != (err == nil) || ok && got.Int*86400 != want.Unix() {
				t.Errorf("%s: got %d, %t", date, got.Int, ok)
			}
		}
	}
}

func TestAFloatIsExactHoweverAProgramPrintedIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		for _, number := range []float64{math.Ldexp(1, i-1074), math.Float64frombits(rng.Uint64N(0x7ff << 52))} {
			for _, digits := range []int{-1, 16, 18, 30} {
				if cell := strconv.FormatFloat(number, 'e', digits, 64); !cells.Exact(cell, number) {
					t.Fatalf("%s is taken to be rounded", cell)
				}
			}
		}
	}
	for _, cell := range []string{"12345678901234567.89", "0.12345678901234567891", "9007199254740993", "1e-400", "1.234e-323"} {
		if number, _ := strconv.ParseFloat(cell, 64); cells.Exact(cell, number) {
			t.Errorf("%s is taken to be exact", cell)
		}
	}
}
