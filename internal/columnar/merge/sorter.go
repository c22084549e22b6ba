package merge

import "slices"

// A sorter orders the chosen rows of several heads, by merging them in pairs. It
// numbers the rows as if those of the heads lay end to end.
type sorter struct {
	ends            []int32 // of each head's numbers
	keys, spareKeys []int64
	rows, spareRows []int32
	bounds          []int32
}

func sized[T int32 | int64](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// sort returns the numbers in order, and leaves their keys in s.keys.
func (s *sorter) sort(heads []*Head, n int) []int32 {
	s.keys, s.ends = s.keys[:0], s.ends[:0]
	for _, h := range heads {
		s.keys = append(s.keys, h.Keys[:h.n]...)
		s.ends = append(s.ends, int32(len(s.keys)))
	}
	s.rows, s.spareRows, s.spareKeys = sized(s.rows, n), sized(s.spareRows, n), sized(s.spareKeys, n)
	for i := range s.rows {
		s.rows[i] = int32(i)
	}
	s.bounds = append(s.bounds[:0], s.ends...)
	for bounds := s.bounds; len(bounds) > 1; bounds = bounds[:(len(bounds)+1)/2] {
		from := int32(0)
		for i := 0; i < len(bounds); i += 2 {
			middle, to := bounds[i], bounds[min(i+1, len(bounds)-1)]
			mergePair(s.spareKeys[from:to], s.spareRows[from:to], s.keys[from:to], s.rows[from:to], int(middle-from))
			from, bounds[i/2] = to, to
		}
		s.keys, s.spareKeys, s.rows, s.spareRows = s.spareKeys, s.keys, s.spareRows, s.rows
	}
	return s.rows
}

// mergePair merges the two sorted parts of keys, which meet at middle.
func mergePair(toKeys []int64, toRows []int32, keys []int64, rows []int32, middle int) {
	toKeys, toRows, rows = toKeys[:len(keys)], toRows[:len(keys)], rows[:len(keys)]
	// It works from both ends at once, and with arithmetic in place of branches: each step
	// waits on the one before, and interleaved rows would be mispredicted.
	left, right, front := 0, middle, 0
	leftEnd, rightEnd, back := middle-1, len(keys)-1, len(keys)-1
	for range min(middle, len(keys)-middle) {
		fromRight := bit(keys[right] < keys[left])
		next := left + (right-left)&-fromRight
		toKeys[front], toRows[front] = keys[next], rows[next]
		left, right, front = left+1-fromRight, right+fromRight, front+1

		fromLeft := bit(keys[rightEnd] < keys[leftEnd])
		next = rightEnd + (leftEnd-rightEnd)&-fromLeft
		toKeys[back], toRows[back] = keys[next], rows[next]
		leftEnd, rightEnd, back = leftEnd-fromLeft, rightEnd-1+fromLeft, back-1
	}
	for ; front <= back; front++ {
		next := left
		if left > leftEnd || right <= rightEnd && keys[right] < keys[left] {
			next, right = right, right+1
		} else {
			left++
		}
		toKeys[front], toRows[front] = keys[next], rows[next]
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
