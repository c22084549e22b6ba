// Package english has wording that messages share.
package english

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Numbered spells a list such as "producers 1, 2, 5-9". The numbers are in order.
func Numbered(noun string, numbers []int) string {
	const shown = 8
	var texts []string
	rest := numbers
	for len(rest) > 0 && len(texts) < shown {
		n := 1 // the length of the range that rest begins with
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		if n < 3 {
			texts, rest = append(texts, strconv.Itoa(rest[0])), rest[1:]
		} else {
			texts, rest = append(texts, fmt.Sprintf("%d-%d", rest[0], rest[n-1])), rest[n:]
		}
	}
	if len(rest) > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", len(rest)))
	}
	if len(numbers) > 1 {
		noun += "s"
	}
	return noun + " " + strings.Join(texts, ", ")
}

// Retention says in words which rows a continuous exchange keeps.
func Retention(age time.Duration, bytes int64) string {
	size := humanize.IBytes(uint64(bytes))
	switch {
	case age > 0 && bytes > 0:
		return fmt.Sprintf("%s, up to %s", age, size)
	case age > 0:
		return age.String()
	case bytes > 0:
		return size
	default:
		return "all rows"
	}
}
