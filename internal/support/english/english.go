// Package english has wording that messages share.
package english

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Numbered spells a list such as "producers 1, 2".
func Numbered(noun string, numbers []int) string {
	const shown = 8
	var texts []string
	for _, n := range numbers[:min(len(numbers), shown)] {
		texts = append(texts, strconv.Itoa(n))
	}
	if len(numbers) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(numbers)-shown))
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
