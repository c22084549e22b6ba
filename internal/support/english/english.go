// Package english has wording that messages share.
package english

import (
	"fmt"
	"strconv"
	"strings"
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
