package cells

import (
	"math"
	"strconv"
	"strings"
)

// Exact reports whether a float64 holds the number that a cell spells. It does if, printed
// with as many digits as the cell has, it gives them back.
func Exact(cell string, number float64) bool {
	// Every number of 15 digits survives, unless it is so near zero that floats get sparse.
	const safeDigits, smallestNormal = 15, 0x1p-1022
	if len(cell) <= safeDigits && math.Abs(number) >= smallestNormal {
		return true
	}
	// Above 2^53 only some integers are floats. They are usually identifiers, so none counts.
	if whole := strings.TrimPrefix(cell, "-"); AllDigits(whole) {
		n, err := strconv.ParseUint(whole, 10, 64)
		return err == nil && n <= 1<<53
	}
	var space [3][32]byte
	digits := significant(space[0][:0], cell)
	printsBack := func(precision int) bool {
		printed := strconv.AppendFloat(space[1][:0], number, 'e', precision, 64)
		return string(significant(space[2][:0], string(printed))) == string(digits)
	}
	// At a power of two, the shortest spelling may differ from the nearest of its length.
	return len(digits) == 0 || printsBack(-1) || printsBack(len(digits)-1)
}

// significant appends the digits of a number, without its exponent and the zeros at either end.
func significant(digits []byte, number string) []byte {
	end := 0
	for _, c := range []byte(number) {
		switch {
		case c == 'e' || c == 'E':
			return digits[:end]
		case c == '0' && end > 0:
			digits = append(digits, c)
		case c >= '1' && c <= '9':
			digits = append(digits, c)
			end = len(digits)
		}
	}
	return digits[:end]
}
