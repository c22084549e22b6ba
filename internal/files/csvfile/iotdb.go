package csvfile

import (
	"regexp"
	"slices"

	"github.com/weir/weir/internal/files/cells"
)

var iotdbName = regexp.MustCompile(`^(.+?)\s*\((BOOLEAN|INT32|INT64|FLOAT|DOUBLE|TEXT|STRING|BLOB|DATE|TIMESTAMP)\)$`)

// iotdbKinds lacks TIMESTAMP, which may be spelled as a time or as a number.
var iotdbKinds = map[string]cells.Kind{
	"BOOLEAN": cells.Bool, "INT32": cells.Int32, "INT64": cells.Int, "FLOAT": cells.Float32, "DOUBLE": cells.Float,
	"TEXT": cells.Text, "STRING": cells.Text, "BLOB": cells.Bytes, "DATE": cells.Date,
}

// hasTreeHeader reports whether a header is one of IoTDB's: it has
// types or the paths of series. Aligned by device, the paths are in the first row.
func (s *scanner) hasTreeHeader(firstRow []string) bool {
	return len(s.declared) > 0 || slices.ContainsFunc(s.header, isSeriesPath) ||
		len(s.header) > 1 && len(firstRow) > 1 && s.header[1] == "Device" && isSeriesPath(firstRow[1])
}

// cutDeclaredKinds takes the types out of a header in the style of Apache IoTDB,
// Time,root.a.b(INT32), and returns them by column.
func cutDeclaredKinds(header []string) map[int]cells.Kind {
	if !SameName(header[0], "Time") {
		return nil
	}
	declared := map[int]cells.Kind{}
	for i, name := range header {
		if match := iotdbName.FindStringSubmatch(name); match != nil {
			header[i] = match[1]
			if k, ok := iotdbKinds[match[2]]; ok {
				declared[i] = k
			}
		}
	}
	return declared
}
