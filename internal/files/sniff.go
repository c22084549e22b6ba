package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir"
)

// headOf returns enough of a file to tell its format. It stops at a line's end, as
// a pipe may have no more for now. An error comes again with the next read.
func headOf(r *bufio.Reader) []byte {
	const enough = 16
	for n := 1; n <= enough; n++ {
		if head, _ := r.Peek(n); bytes.HasSuffix(head, []byte("\n")) && len(bytes.TrimSpace(head)) > 0 {
			break
		}
	}
	head, _ := r.Peek(min(r.Buffered(), 512))
	return head
}

// decompress returns the content of a file, from under gzip or zstd if it has either.
func decompress(file io.Reader) (content *bufio.Reader, compressed bool, err error) {
	const bufferSize = 64 << 10
	buffered := bufio.NewReaderSize(&repeater{r: file}, bufferSize)
	var inner io.Reader
	switch head := headOf(buffered); {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		inner, err = gzip.NewReader(buffered)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")): // the second is pzstd's
		inner, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1)) // with no goroutines, it needs no Close
	default:
		return buffered, false, nil
	}
	if err != nil {
		return nil, true, errDecompressing(err)
	}
	return bufio.NewReaderSize(&repeater{r: inner, explain: errDecompressing}, bufferSize), true, nil
}

func errDecompressing(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutOff
	}
	return fmt.Errorf("cannot decompress it: %w", err)
}

var errCutOff = fmt.Errorf("%w: the compressed file is cut off", weir.ErrCorrupt)

// A repeater gives its first error again and again, as a bufio.Reader forgets one that Peek has returned.
type repeater struct {
	r       io.Reader
	explain func(error) error // may be nil
	err     error
}

func (r *repeater) Read(b []byte) (n int, _ error) {
	if r.err == nil {
		if n, r.err = r.r.Read(b); r.err != nil && !errors.Is(r.err, io.EOF) && r.explain != nil {
			r.err = r.explain(r.err)
		}
	}
	return n, r.err
}

// foreign lists formats that Weir does not read, by their first bytes.
var foreign = []struct {
	begins       func(head []byte) bool
	name, advice string
}{
	{prefix("PK\x03\x04"), "a ZIP archive or an Excel workbook", "unpack it, or save it as CSV"},
	{prefix("\xd0\xcf\x11\xe0"), "an Excel workbook or another Office file", "save it as CSV"},
	{prefix("Obj\x01"), "Avro", convert},
	{matches(`(?s)^ORC.{0,15}[\x00-\x08]`), "ORC", convert},
	{prefix("SQLite format 3\x00"), "an SQLite database", convert},
	{at(8, "DUCK\x40\x00"), "a DuckDB database", convert},
	{prefix("\x89HDF"), "HDF5", convert},
	{prefix("TsFile\x03", "TsFile\x04"), "a TsFile", "export it as CSV"},
	{prefix("FEA1\x00"), "Feather of version 1", convert},
	{isOldArrowStream, "an Arrow stream from before version 0.15", "write it again with a newer library"},
	{at(4, "1AY&SY"), "compressed with bzip2", unpack},
	{prefix("\xfd7zXZ"), "compressed with xz", unpack},
	{prefix("\x04\x22\x4d\x18"), "compressed with LZ4", unpack},
	{prefix("\xff\x06\x00\x00sNaPpY"), "compressed with Snappy", unpack},
	{prefix("\x1f\x8b", "\x28\xb5\x2f\xfd"), "compressed twice", unpack},
	{at(257, "ustar\x00", "ustar  \x00"), "a tar archive", "unpack it, and name the folder"},
	{prefix("%PDF-"), "a PDF document", convert},
	{matches(`^\x{feff}?\s*\[\s*(\{|\[|\]\s*$|$)`), "a JSON array", "jq -c '.[]' makes JSON Lines of it"},
	{matches(`(?i)^\x{feff}?\s*<(\?xml|!doctype|html)`), "XML or HTML", convert},
}

const (
	convert = "convert it to Parquet, Arrow, CSV or JSON Lines"
	unpack  = "decompress it first"
)

func prefix(magics ...string) func([]byte) bool { return at(0, magics...) }

func at(offset int, magics ...string) func([]byte) bool {
	return func(head []byte) bool {
		rest := string(head[min(offset, len(head)):])
		return slices.ContainsFunc(magics, func(magic string) bool { return strings.HasPrefix(rest, magic) })
	}
}

func matches(pattern string) func([]byte) bool { return regexp.MustCompile(pattern).Match }

// isOldArrowStream looks for a message with no marker: its length, which ends it on a multiple
// of eight, and then the small offset of its root.
func isOldArrowStream(head []byte) bool {
	return len(head) >= 8 && head[0]%8 == 4 && head[3] == 0 && head[4] > 0 && string(head[5:8]) == "\x00\x00\x00"
}

// refuseForeign names a format that Weir does not read.
func refuseForeign(head []byte) error {
	for _, f := range foreign {
		if f.begins(head) {
			return fmt.Errorf("this is %s, which Weir does not read; %s", f.name, f.advice)
		}
	}
	return nil
}
