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
	left, right, at := 0, middle, 0
	for ; left < middle && right < len(keys); at++ {
		// Arithmetic in place of a branch, which interleaved rows would mispredict.
		fromRight := 0
		if keys[right] < keys[left] {
			fromRight = 1
		}
		next := left + (right-left)&-fromRight
		toKeys[at], toRows[at] = keys[next], rows[next]
		left, right = left+1-fromRight, right+fromRight
	}
	if right < len(keys) {
		left, middle = right, len(keys)
	}
	copy(toKeys[at:], keys[left:middle])
	copy(toRows[at:], rows[left:middle])
}
