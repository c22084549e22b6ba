package english

import "testing"

func TestNumbersAreSpeltAsRanges(t *testing.T) {
	for want, numbers := range map[string][]int{
		"part 3":              {3},
		"parts 0, 1":          {0, 1},
		"parts 0-2, 4, 9, 10": {0, 1, 2, 4, 9, 10},
		"parts 1, 3, 5, 7, 9, 11, 13, 15-17, and 2 more": {1, 3, 5, 7, 9, 11, 13, 15, 16, 17, 20, 21},
	} {
		if got := Numbered("part", numbers); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
