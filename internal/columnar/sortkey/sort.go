package sortkey

import (
	"encoding/binary"
	"math"
	"strings"
)

// fewRows is how many are sorted quicker by comparing them than a word at a time.
const fewRows = 4

// Sort returns the rows of k in order, equal ones as they stand. The result is valid until the next call.
//
// It never compares two texts, which is slow. It sorts by one word of each row, such as seven bytes of
// a text, and then each group of equal words by the next. Rows that are in order already cost little.
func (s *Sorter) Sort(k *Keys) []int32 {
	n := k.Len()
	s.words, s.rows = sized(s.words, n), sized(s.rows, n)
	for i := range s.rows {
		s.rows[i] = int32(i)
	}
	// A stack, and no recursion, as long texts that are alike could nest very deeply.
	for s.todo = append(s.todo[:0], group{to: n}); len(s.todo) > 0; {
		g := s.todo[len(s.todo)-1]
		s.todo = s.todo[:len(s.todo)-1]
		s.sortGroup(k, g)
	}
	return s.rows
}

// A group is a stretch of the Sorter's rows that are equal in all that has been looked at.
type group struct {
	from, to int
	column   int  // the next to look at
	noNulls  bool // in that column
	offset   int  // how many bytes of its texts are known to be equal
}

func (s *Sorter) sortGroup(k *Keys, g group) {
	rows, words := s.rows[g.from:g.to], s.words[g.from:g.to]
	if len(rows) <= fewRows {
		for i := 1; i < len(rows); i++ {
			for j := i; j > 0 && k.compareFrom(g.column, int(rows[j]), k, int(rows[j-1])) < 0; j-- {
				rows[j], rows[j-1] = rows[j-1], rows[j]
			}
		}
		return
	}
	c := &k.columns[g.column]
	byNulls := c.nulls != nil && !g.noNulls
	switch {
	case byNulls:
		for i, row := range rows {
			words[i] = int64(bit(c.nulls[row] != c.NullsFirst))
		}
	case c.words != nil:
		for i, row := range rows {
			words[i] = c.words[row]
		}
	default:
		g.offset += c.textWords(words, rows, g.offset)
	}
	s.MergeRuns(words, rows)

	for from, to := 0, 1; from < len(rows); from, to = to, to+1 {
		for to < len(rows) && words[to] == words[from] {
			to++
		}
		if to-from == 1 {
			continue
		}
		next := group{from: g.from + from, to: g.from + to, column: g.column + 1}
		switch first := rows[from]; {
		case c.isNull(int(first)):
		case byNulls:
			next.column, next.noNulls = g.column, true
		case c.words == nil && len(c.text(int(first))) > g.offset+textBytes:
			next.column, next.noNulls, next.offset = g.column, true, g.offset+textBytes
		}
		if next.column < len(k.columns) {
			s.todo = append(s.todo, next)
		}
	}
}

// textWords gives each row the word of its text from offset on, past any bytes that all of them share.
// It returns the number of those.
func (c *column) textWords(words []int64, rows []int32, offset int) (shared int) {
	flip, prefix := -int64(bit(c.Descending)), c.text(int(rows[0]))[offset:]
	// A few rows nearly always show what all share. If they do not, the words are made again.
	for i := len(rows) - 1; i > 0; i -= 1 + len(rows)/32 {
		prefix = commonPrefix(prefix, c.text(int(rows[i]))[offset:])
	}
	for i := 0; i < len(rows); i++ {
		text := c.text(int(rows[i]))[offset:]
		if strings.HasPrefix(text, prefix) {
			words[i] = textWord(text[len(prefix):]) ^ flip
			continue
		}
		for _, row := range rows[i:] {
			prefix = commonPrefix(prefix, c.text(int(row))[offset:])
		}
		i = -1
	}
	return len(prefix)
}

func commonPrefix(a, b string) string {
	if strings.HasPrefix(b, a) {
		return a
	}
	n := 0
	for n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// textBytes is how much of a text one word holds.
const textBytes = 7

// textWord has the first bytes of a text, and then its length up to 8. So a text comes before the same
// with zeros added, and of two texts with equal words either both go on or neither does.
func textWord(text string) int64 {
	var word uint64
	if len(text) > textBytes {
		word = binary.BigEndian.Uint64([]byte(text[:8]))&^0xFF | 8
	} else {
		for i := range len(text) {
			word |= uint64(text[i]) << (56 - 8*i)
		}
		word |= uint64(len(text))
	}
	return int64(word) ^ math.MinInt64
}
