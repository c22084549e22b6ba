package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/jsonl"
	"github.com/weir/weir/internal/files/lines"
	"github.com/weir/weir/internal/files/parquetfile"
)

// An Input is one file of a Table. Between Open and Each it keeps none of its content, unless it is a pipe.
type Input struct {
	Name string

	table     *Table
	root      string // the folder that the user named, or else the one that it lies in
	info      fs.FileInfo
	held      *os.File  // a pipe, or standard input; nil for a file that has a path
	stream    io.Reader // in the place of a file
	isStdin   bool
	isSpooled bool  // held is a temporary copy of a stream
	start     int64 // of a file that is standard input
	begun     atomic.Bool

	own  *arrow.Schema // as the file has it
	path []pathColumn
	each func(workers int, use func(arrow.Record) error) error

	// Of text, whose columns are known only once all inputs have been sampled.
	csv     *csvfile.Reader
	json    *lines.Source
	untyped func(column int) bool
}

func (in *Input) isPipe() bool { return in.stream != nil || !in.info.Mode().IsRegular() }

func (in *Input) size() int64 { return in.info.Size() - in.start }

// content reads the input from its start. For a pipe, it can be called only once.
func (in *Input) content() (_ *bufio.Reader, compressed bool, err error) {
	if in.stream != nil {
		return decompress(in.stream)
	} else if !in.isPipe() {
		return decompress(io.NewSectionReader(counter{in}, 0, math.MaxInt64))
	}
	if in.held == nil {
		if in.held, err = os.Open(in.Name); err != nil {
			return nil, false, reason(err)
		}
	}
	return decompress(interruptible(in.table.ctx, counter{in}))
}

// open tells the format, and reads the schema or a sample.
func (in *Input) open() error {
	content, compressed, err := in.content()
	if err != nil {
		return in.blame(err)
	}
	head := headOf(content)
	switch indexed := arrowipc.IsFile(head) || parquetfile.IsFile(head); {
	case indexed && compressed:
		return in.blame(errors.New("a Parquet or Arrow file cannot be read from under gzip or zstd, as its index comes last; decompress it first"))
	case arrowipc.IsFile(head) && in.isPipe():
		return in.blame(errors.New("an Arrow file cannot be read from a pipe; name the file, or send an Arrow stream"))
	case indexed && in.isPipe():
		return in.blame(errors.New("a Parquet file cannot be read from a pipe, as its index comes last; save it, and name the file"))
	case arrowipc.IsFile(head):
		return in.openBatches(func(int) (batchReader, error) { return arrowipc.NewFileReader(counter{in}, in.size()) })
	case indexed:
		return in.openBatches(func(workers int) (batchReader, error) { return parquetfile.NewReader(counter{in}, in.size(), workers) })
	case arrowipc.IsStream(head) && in.isPipe():
		stream, err := arrowipc.NewStreamReader(content)
		return in.openBatches(func(int) (batchReader, error) { return stream, err })
	case arrowipc.IsStream(head):
		return in.openBatches(func(int) (batchReader, error) {
			r, err := in.reread()
			if err != nil {
				return nil, err
			}
			return arrowipc.NewStreamReader(r)
		})
	default:
		return in.openText(content, head)
	}
}

func (in *Input) reread() (io.Reader, error) {
	content, _, err := in.content()
	return content, err
}

func (in *Input) blame(err error) error { return fmt.Errorf("%s: %w", in.Name, err) }

func (in *Input) openText(content io.Reader, head []byte) (err error) {
	if err := refuseForeign(head); err != nil {
		return in.blame(err)
	}
	text, _ := io.ReadAll(lines.Decode(bytes.NewReader(head))) // which cannot fail
	source := lines.File(in.Name, in.reread)
	if in.isPipe() {
		source = lines.Pipe(in.Name, content, in.table.options.Prompt)
	}
	if jsonl.IsText(text) && in.table.options.CSV.SkipRows == 0 { // a line above a CSV header may be anything
		in.json = source
		return nil
	}
	in.csv, err = csvfile.Sample(source, in.table.sampleSize(), in.table.options.CSV)
	return err
}

// declared returns the input's columns, where one that has shown no value suits any type.
func (in *Input) declared() *arrow.Schema {
	schema := in.withPath()
	fields := schema.Fields()
	for i := range in.own.NumFields() {
		if in.untyped != nil && in.untyped(i) {
			fields[i].Type = arrow.Null
		}
	}
	return arrow.NewSchema(fields, new(schema.Metadata()))
}

// Each passes the file's rows to use in order, in batches of the table's schema that are valid
// during the call. The inputs that are being read share the cores.
func (in *Input) Each(use func(arrow.Record) error) error {
	t, schema := in.table, in.withPath()
	caster, err := unify.NewCaster(schema, t.schema, true)
	if err != nil {
		return t.mismatch(in, err)
	}
	in.begun.Store(true)
	workers := max(1, runtime.GOMAXPROCS(0)/int(t.reading.Add(1)))
	defer t.reading.Add(-1)
	return in.each(workers, func(own arrow.Record) error {
		whole := in.addPath(own, schema)
		defer whole.Release()
		rec, err := caster.Cast(whole)
		if err != nil {
			return t.mismatch(in, err)
		}
		defer rec.Release()
		return use(rec)
	})
}
