package csvfile

import (
	"math/bits"
	"strings"

	"github.com/weir/weir/internal/files/cells"
)

// A guess is the kinds that a column's cells have not ruled out. The zero guess
// has seen no value.
type guess struct {
	ruledOut uint16 // a bit for each kind
	values   int
	hex      int // how many of the values begin with 0x
	dates    dateClues
}

func (g *guess) merge(other guess) {
	g.ruledOut |= other.ruledOut
	g.values += other.values
	g.hex += other.hex
	g.dates.merge(other.dates)
}

func (g *guess) add(cell string, f cells.Format) {
	if cell = strings.TrimSpace(cell); isMissing(cell) {
		return
	}
	g.values++
	if strings.HasPrefix(cell, "0x") {
		g.hex++
	}
	for k := g.kind(); k < cells.Text; k++ {
		switch {
		case g.ruledOut&(1<<k) != 0:
		case !g.fits(k, cell, f):
			g.ruledOut |= 1 << k
		case k == cells.Int && len(cell) <= 15: // a float holds it too, and it is no date
			g.ruledOut |= 1<<cells.Text - 1<<cells.Date
			return
		}
	}
}

// addText takes a cell that the file marks as text.
func (g *guess) addText() {
	g.values++
	g.ruledOut |= 1<<cells.Text - 1
}

func (g *guess) fits(k cells.Kind, cell string, f cells.Format) bool {
	if k.IsTime() {
		return g.dates.fits(k, cell)
	}
	v, ok := f.Parse(k, cell)
	return ok && !wouldChange(k, cell, v)
}

func (g guess) kind() cells.Kind {
	if g.values == 0 {
		return cells.Text
	}
	return cells.Kind(bits.TrailingZeros16(^g.ruledOut))
}

// isMissing reports whether a cell is a null, in any column but one of text.
func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "null", "NULL":
		return true
	}
	return false
}

// wouldChange reports whether reading a cell as the number v loses some of it: 007, +4420, or
// more digits than a float holds.
func wouldChange(k cells.Kind, cell string, v cells.Value) bool {
	if k != cells.Int && k != cells.Float {
		return false
	}
	digits := strings.TrimPrefix(cell, "-")
	if len(digits) > 1 && digits[0] == '0' && isDigit(digits[1]) || cell[0] == '+' && cells.AllDigits(cell[1:]) {
		return true
	}
	return k == cells.Float && !cells.Exact(cell, v.Float)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
