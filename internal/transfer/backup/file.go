package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/columnar/arrowipc"
)

// A meter measures the bytes of a file as they pass, and stops them when ctx ends.
type meter struct {
	ctx      context.Context
	hash     *xxh3.Hasher
	bytes    int64
	progress *atomic.Int64
}

func (f folder) newMeter(ctx context.Context) *meter {
	return &meter{ctx: ctx, hash: xxh3.New(), progress: f.progress}
}

func (m *meter) Write(b []byte) (int, error) {
	_, _ = m.hash.Write(b) // cannot fail
	m.bytes += int64(len(b))
	m.progress.Add(int64(len(b)))
	return len(b), m.ctx.Err()
}

// A fileWriter writes one file. It is an IPC stream, since the IPC file format
// cannot hold a dictionary that changes between blocks.
type fileWriter struct {
	out    *os.File
	meter  *meter
	stream *arrowipc.StreamWriter
	rows   int64
}

func (f folder) create(ctx context.Context, subfolder, name string, schema *arrow.Schema) (*fileWriter, error) {
	out, err := os.Create(filepath.Join(f.dir, subfolder, name))
	if err != nil {
		return nil, err
	}
	w := &fileWriter{out: out, meter: f.newMeter(ctx)}
	if w.stream, err = arrowipc.NewStreamWriter(io.MultiWriter(out, w.meter), schema); err != nil {
		w.abandon()
		return nil, err
	}
	return w, nil
}

func (w *fileWriter) write(rec arrow.Record) error {
	w.rows += rec.NumRows()
	return w.stream.Write(rec)
}

// finish returns once the whole file is on the disk.
func (w *fileWriter) finish() (file, error) {
	err := errors.Join(w.stream.Close(), w.out.Sync(), w.out.Close())
	return file{Name: filepath.Base(w.out.Name()), Rows: w.rows, Bytes: w.meter.bytes, XXH3: checksum(w.meter.hash.Sum64())}, err
}

// abandon closes a file that will not be finished.
func (w *fileWriter) abandon() { _ = w.out.Close() }

// scan gives a file's bytes to use, which reads them to their end, and then checks
// them against the manifest.
func (f folder) scan(ctx context.Context, subfolder string, want file, use func(r io.Reader, path string) error) error {
	path := filepath.Join(f.dir, subfolder, want.Name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(path, "it is missing")
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return damaged(path, "it is not a file")
	case info.Size() != want.Bytes:
		return damaged(path, "it has %d bytes, not %d", info.Size(), want.Bytes)
	}
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	m := f.newMeter(ctx)
	if err := use(io.TeeReader(in, m), path); err != nil {
		return err
	}
	if checksum(m.hash.Sum64()) != want.XXH3 {
		return damaged(path, "its checksum does not match")
	}
	return nil
}

// verify checks every file of an exchange, without decoding any.
func (f folder) verify(ctx context.Context, x exchange) error {
	skim := func(r io.Reader, _ string) error {
		_, err := io.Copy(io.Discard, r)
		return err
	}
	err := f.scan(ctx, x.Folder, x.Schema, skim)
	for i := 0; err == nil && i < len(x.Channels); i++ {
		err = f.scan(ctx, x.Folder, x.Channels[i].file, skim)
	}
	return err
}

// read visits the batches of a file, and returns its schema. The batches are known
// to be right only once it has returned without an error.
func (f folder) read(ctx context.Context, subfolder string, want file, visit func(arrow.Record) error) (schema *arrow.Schema, err error) {
	err = f.scan(ctx, subfolder, want, func(r io.Reader, path string) error {
		stream, err := arrowipc.NewStreamReader(r)
		var rows int64
		for err == nil {
			var rec arrow.Record
			if rec, err = stream.Read(); err != nil {
				break
			}
			rows += rec.NumRows()
			refused := visit(rec)
			rec.Release()
			if refused != nil {
				return refused
			}
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, io.EOF):
			return damaged(path, "%v", err)
		case rows != want.Rows:
			return damaged(path, "it has %d rows, not %d", rows, want.Rows)
		}
		schema = stream.Schema()
		return nil
	})
	return schema, err
}
