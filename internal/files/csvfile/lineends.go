package csvfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/weir/weir/internal/files/lines"
)

// hasLoneCR reports whether what was taken for one line has a CR that ends one.
func hasLoneCR(line []byte) bool {
	return bytes.ContainsRune(unquoted(bytes.TrimRight(line, "\r\n")), '\r')
}

// mendLineEnds has a file whose lines end in CR alone, as Excel for the Mac saves them, read with LF.
func mendLineEnds(source *lines.Source) error {
	r, err := source.Sample()
	if err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	// An error comes again when the header is read.
	if first, _ := peekLine(bufio.NewReaderSize(r, 64<<10)); hasLoneCR(first) {
		source.Filter(func(r io.Reader) io.Reader { return &crToLF{r: r} })
	}
	return nil
}

// A crToLF turns each CR outside quotes into LF.
type crToLF struct {
	r      io.Reader
	quoted bool
}

func (c *crToLF) Read(b []byte) (int, error) {
	n, err := c.r.Read(b)
	for i, char := range b[:n] {
		if char == '"' {
			c.quoted = !c.quoted
		} else if char == '\r' && !c.quoted {
			b[i] = '\n'
		}
	}
	return n, err
}

// restoreCRs undoes what package csv does to a CRLF inside quotes, which it turns into LF.
// written is the row as the file has it.
func restoreCRs(row []string, written []byte) {
	for i, cell := range row {
		var restored []byte
		for piece := range bytes.Lines([]byte(cell)) {
			piece, ended := bytes.CutSuffix(piece, newline)
			if restored = append(restored, piece...); ended {
				var line []byte
				if line, written, _ = bytes.Cut(written, newline); bytes.HasSuffix(line, []byte("\r")) {
					restored = append(restored, '\r')
				}
				restored = append(restored, '\n')
			}
		}
		row[i] = string(restored)
	}
}
