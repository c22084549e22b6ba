package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/layout"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/parquetfile"
)

// A Table is one or more input files with the same columns.
type Table struct {
	Inputs []*Input
	read   atomic.Int64
}

// An Input is one file of a Table.
type Input struct {
	Name   string
	size   int64 // -1 for a pipe
	close  func()
	reader interface {
		Schema() *arrow.Schema
		Each(func(arrow.Record) error) error
	}
}

// Open opens CSV, Parquet and Arrow IPC files, telling them apart by content. The
// path "-" is stdin. Reading stops when ctx ends.
func Open(ctx context.Context, paths []string, stdin *os.File, options csvfile.Options) (_ *Table, err error) {
	t := new(Table)
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	var csvs []*csvfile.Reader
	for _, path := range paths {
		in, file := &Input{Name: "standard input", close: func() {}}, stdin
		if path != "-" {
			if file, err = os.Open(path); err != nil {
				return nil, fmt.Errorf("cannot read %s: %w; check the path", path, reason(err))
			}
			in.Name, in.close = path, func() { _ = file.Close() }
		}
		t.Inputs = append(t.Inputs, in)
		if err := t.open(ctx, in, file, max(csvfile.SampleBytes/len(paths), 1<<20), options); err != nil {
			return nil, err
		}
		if csv, ok := in.reader.(*csvfile.Reader); ok {
			csvs = append(csvs, csv)
		}
	}
	if len(csvs) > 0 {
		if err := csvfile.Agree(csvs, options); err != nil {
			return nil, err
		}
	}
	for _, in := range t.Inputs[1:] {
		if err := layout.SameColumns(in.reader.Schema(), t.Schema()); err != nil {
			return nil, fmt.Errorf("%s does not match %s: %w", in.Name, t.Inputs[0].Name, err)
		}
	}
	return t, nil
}

// reason strips the operation and the path from an error of package os.
func reason(err error) error {
	if path := new(fs.PathError); errors.As(err, &path) {
		return path.Err
	}
	return err
}

func (t *Table) open(ctx context.Context, in *Input, file *os.File, sample int, options csvfile.Options) error {
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf("%s is a folder; name the files in it", in.Name)
	}
	counted := counter{ctx, file, &t.read}
	var stream io.Reader = counted
	if in.size = info.Size(); !info.Mode().IsRegular() {
		in.size, stream = -1, interruptible(ctx, stream)
	}
	var reader arrowReader
	buffered := bufio.NewReaderSize(stream, 64<<10)
	switch head := headOf(buffered); {
	case arrowipc.IsFile(head) && in.size < 0:
		err = errors.New("an Arrow file cannot be read from a pipe; name the file, or send an Arrow stream")
	case arrowipc.IsFile(head):
		t.read.Add(-int64(buffered.Buffered()))
		reader, err = arrowipc.NewFileReader(counted, in.size)
	case arrowipc.IsStream(head):
		reader, err = arrowipc.NewStreamReader(buffered)
	case parquetfile.IsFile(head) && in.size < 0:
		err = errors.New("a Parquet file cannot be read from a pipe, as its index comes last; save it, and name the file")
	case parquetfile.IsFile(head):
		t.read.Add(-int64(buffered.Buffered()))
		reader, err = parquetfile.NewReader(counted, in.size)
	default:
		options.Prompt = options.Prompt && in.size < 0
		in.reader, err = csvfile.Sample(in.Name, buffered, sample, options)
		return err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	in.reader = arrowInput{in.Name, reader}
	return nil
}

// headOf returns enough of a file to tell its format. It stops at a line's end, as
// a pipe may have no more for now. An error comes again with the next read.
func headOf(r *bufio.Reader) (head []byte) {
	for n := 1; n <= len("ARROW1") && !bytes.HasSuffix(head, []byte("\n")); n++ {
		head, _ = r.Peek(n)
	}
	return head
}

// Schema returns the columns.
func (t *Table) Schema() *arrow.Schema { return t.Inputs[0].reader.Schema() }

// Size returns the bytes of all files, or -1 if one is a pipe.
func (t *Table) Size() int64 {
	var size int64
	for _, in := range t.Inputs {
		if in.size < 0 {
			return -1
		}
		size += in.size
	}
	return size
}

// Progress returns how many bytes have been read. It is safe to call at any time.
func (t *Table) Progress() int64 { return t.read.Load() }

// Notices says what a user should know about files that have been read.
func (t *Table) Notices() (notices []string) {
	for _, in := range t.Inputs {
		if csv, ok := in.reader.(*csvfile.Reader); ok {
			notices = append(notices, csv.Notices()...)
		}
	}
	return notices
}

// Close closes the files.
func (t *Table) Close() {
	for _, in := range t.Inputs {
		in.close()
	}
}

// Each passes the file's rows to use, in batches that are valid during the call.
func (in *Input) Each(use func(arrow.Record) error) error { return in.reader.Each(use) }

// An arrowInput gives a reader of batches the methods of a CSV file.
type arrowInput struct {
	name string
	arrowReader
}

type arrowReader interface {
	Schema() *arrow.Schema
	Read() (arrow.Record, error)
}

func (in arrowInput) Each(use func(arrow.Record) error) error {
	for {
		rec, err := in.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		err = use(rec)
		if rec.Release(); err != nil {
			return err
		}
	}
}
