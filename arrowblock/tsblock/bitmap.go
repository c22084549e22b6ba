package tsblock

import "math/bits"

// In a TsBlock's bitmaps row 0 is the highest bit of the first byte. In Arrow's it is the lowest.

func bitmapBytes(rows int) int { return int((uint(rows) + 7) / 8) }

func bit(bitmap []byte, row int) bool { return bitmap[row/8]&(0x80>>(row%8)) != 0 }

// countBits counts the ones among so many rows, whatever pads the last byte. A nil bitmap has none.
func countBits(bitmap []byte, rows int) (ones int) {
	for i, b := range bitmap {
		if left := rows - 8*i; left < 8 {
			b >>= 8 - left
		}
		ones += bits.OnesCount8(b)
	}
	return ones
}

func appendBitmap(out []byte, rows int, isSet func(row int) bool) []byte {
	start := len(out)
	out = append(out, make([]byte, bitmapBytes(rows))...)
	for row := range rows {
		if isSet(row) {
			out[start+row/8] |= 0x80 >> (row % 8)
		}
	}
	return out
}
