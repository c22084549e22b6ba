package sortkey

import "slices"

// A Sorter has the working memory. The zero value is ready.
type Sorter struct {
	words, spareWords []int64
	rows, spareRows   []int32
	bounds            []int32
	todo              []group
}

func sized[T int32 | int64](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// MergeRuns sorts words, and rows with them, by merging the runs that are in order in pairs.
// Equal words stay as they stand.
func (s *Sorter) MergeRuns(words []int64, rows []int32) {
	if len(words) <= maxRanked {
		sortByRank(words, rows)
		return
	}
	s.bounds = s.bounds[:0]
	for i := 1; i < len(words); i++ {
		if words[i] < words[i-1] {
			s.bounds = append(s.bounds, int32(i))
		}
	}
	s.bounds = append(s.bounds, int32(len(words)))
	s.spareWords, s.spareRows = sized(s.spareWords, len(words)), sized(s.spareRows, len(words))
	fromWords, fromRows, toWords, toRows, inSpare := words, rows, s.spareWords, s.spareRows, false
	for bounds := s.bounds; len(bounds) > 1; bounds = bounds[:(len(bounds)+1)/2] {
		from := int32(0)
		for i := 0; i < len(bounds); i += 2 {
			middle, to := bounds[i], bounds[min(i+1, len(bounds)-1)]
			mergePair(toWords[from:to], toRows[from:to], fromWords[from:to], fromRows[from:to], int(middle-from))
			from, bounds[i/2] = to, to
		}
		fromWords, fromRows, toWords, toRows, inSpare = toWords, toRows, fromWords, fromRows, !inSpare
	}
	if inSpare {
		copy(words, fromWords)
		copy(rows, fromRows)
	}
}

// maxRanked is how many words are sorted quicker by comparing all pairs, which needs no branch.
const maxRanked = 32

func sortByRank(words []int64, rows []int32) {
	var sortedWords [maxRanked]int64
	var sortedRows [maxRanked]int32
	var ranks [maxRanked]uint8
	for i, word := range words {
		rank := 0
		for j, earlier := range words[:i] {
			before := bit(earlier <= word)
			rank += before
			ranks[j%maxRanked] += uint8(1 - before)
		}
		ranks[i] = uint8(rank)
	}
	for i, word := range words {
		sortedWords[ranks[i]], sortedRows[ranks[i]] = word, rows[i]
	}
	copy(words, sortedWords[:])
	copy(rows, sortedRows[:])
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
