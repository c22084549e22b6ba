package layout

import (
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
)

// Spelling returns a column's name as the schema has it, whatever its letter case.
func Spelling(schema *arrow.Schema, name string) string {
	alike := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
		return !strings.EqualFold(strings.TrimSpace(f.Name), strings.TrimSpace(name))
	})
	if len(alike) == 1 {
		return alike[0].Name
	}
	return name
}
