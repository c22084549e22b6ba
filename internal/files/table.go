package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/files/cells"
	"github.com/weir/weir/internal/files/csvfile"
	"github.com/weir/weir/internal/files/jsonl"
	"github.com/weir/weir/internal/files/lines"
)

// The CSV and JSON Lines files of a table share sampleBytes, and each gets at least minSampleBytes.
const sampleBytes, minSampleBytes = 16 << 20, 1 << 20

// Options says what cannot be told from the files. The zero value works.
type Options struct {
	CSV csvfile.Options
	// Types overrules the samples of CSV and JSON Lines, and the names of folders.
	Types map[string]cells.Kind
	// UnionByName fills the columns that some inputs lack with nulls.
	UnionByName bool
	// PathColumns makes a column of every key=value folder in a path, even above the folder that was named.
	PathColumns bool
	// Prompt is for a pipe whose rows should go on as they come. It puts a time
	// limit on the sample and on each batch.
	Prompt bool
	// Output is a folder that is passed over if it lies in one of the inputs.
	Output string
}

// A Table is one or more input files, which all give rows of one schema.
type Table struct {
	Inputs []*Input

	ctx     context.Context // ends the reading
	options Options
	schema  *arrow.Schema
	notices []string
	noticed map[string]bool // their texts, without the file's name
	leftOut []string        // keys of folders that were not made columns
	read    atomic.Int64
	reading atomic.Int32 // inputs, at this moment
}

// Open opens files, folders and patterns, and tells their formats by content. The
// path "-" is stdin. Reading stops when ctx ends.
func Open(ctx context.Context, paths []string, stdin *os.File, options Options) (_ *Table, err error) {
	var f finder
	f.output, _ = os.Stat(options.Output) // which need not exist
	for _, path := range paths {
		if path == "-" {
			err = f.addStdin(stdin)
		} else {
			err = f.add(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return newTable(ctx, f.found, options)
}

func newTable(ctx context.Context, inputs []*Input, options Options) (*Table, error) {
	t := &Table{Inputs: inputs, ctx: ctx, options: options, noticed: map[string]bool{}}
	for _, step := range []func() error{t.openInputs, t.agreeOnText, t.findPathColumns, t.findSchema, t.checkTypes} {
		if err := step(); err != nil {
			t.Close()
			return nil, err
		}
	}
	return t, nil
}

func (t *Table) sampleSize() int { return max(sampleBytes/len(t.Inputs), minSampleBytes) }

// openInputs opens them on all cores, and returns the error of the first that has one.
func (t *Table) openInputs() error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(t.Inputs))
	for i, in := range t.Inputs {
		if in.table = t; failed.Err() == nil {
			group.Go(func() error {
				errs[i] = in.open()
				return errs[i]
			})
		}
	}
	_ = group.Wait()
	return cmp.Or(errs...)
}

// agreeOnText finds the columns of the inputs that have no schema of their own.
func (t *Table) agreeOnText() (err error) {
	var csvs []*csvfile.Reader
	var jsons []*lines.Source
	for _, in := range t.Inputs {
		if in.csv != nil {
			csvs = append(csvs, in.csv)
		} else if in.json != nil {
			jsons = append(jsons, in.json)
		}
	}
	if err := csvfile.Agree(csvs, t.options.Types, t.options.CSV); err != nil {
		return err
	}
	var objects *jsonl.Files
	if len(jsons) > 0 {
		if objects, err = jsonl.Sample(jsons, t.sampleSize(), t.typesInFiles()); err != nil {
			return err
		}
		t.notices = append(t.notices, objects.Notices...)
	}
	for _, in := range t.Inputs {
		if in.csv != nil {
			in.own, in.untyped, in.each = in.csv.Schema(), in.csv.Untyped, in.csv.Each
		} else if in.json != nil {
			in.own, in.untyped = objects.Schema, objects.Untyped
			in.each = func(workers int, use func(arrow.Record) error) error { return objects.Each(in.json, workers, use) }
		}
	}
	return nil
}

// typesInFiles leaves out the types that are meant for folders. JSON Lines would take them for new columns.
func (t *Table) typesInFiles() map[string]cells.Kind {
	types := maps.Clone(t.options.Types)
	for _, in := range t.Inputs {
		for _, c := range pathColumnsOf(filepath.Dir(in.Name)) {
			delete(types, c.key)
		}
	}
	return types
}

// checkTypes refuses a type for a column that does not exist.
func (t *Table) checkTypes() error {
	var names []string
	for _, f := range t.schema.Fields() {
		names = append(names, f.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(t.options.Types)) {
		known := slices.ContainsFunc(names, func(column string) bool { return csvfile.SameName(column, name) })
		if !known && slices.ContainsFunc(t.Inputs, func(in *Input) bool { return in.csv != nil }) {
			return fmt.Errorf("--type names the column %q; choose from %q", name, names)
		}
	}
	return nil
}

// findSchema finds columns that hold the rows of every input.
func (t *Table) findSchema() error {
	for _, in := range t.Inputs {
		var notice string
		if in.own, notice = unify.WithoutRowLabels(in.own); notice != "" {
			t.notice(in, notice)
		}
		if t.schema == nil {
			t.schema = in.declared()
			continue
		}
		var err error
		if t.schema, err = unify.Common(t.schema, in.declared(), t.options.UnionByName); err != nil {
			return t.mismatch(in, err)
		}
	}
	fields := t.schema.Fields()
	for i, f := range fields {
		if f.Type.ID() == arrow.NULL && slices.ContainsFunc(t.Inputs, func(in *Input) bool { return in.untyped != nil && in.own.HasField(f.Name) }) {
			fields[i].Type = cells.Text.Type() // for the values that may follow the sample
		}
	}
	t.schema = arrow.NewSchema(fields, new(t.schema.Metadata()))
	for _, in := range t.Inputs {
		for _, change := range unify.Changes(in.declared(), t.schema) {
			t.notice(in, change+", to suit the other inputs")
		}
	}
	return nil
}

func (t *Table) mismatch(in *Input, err error) error {
	others, advice := "the other inputs", "write them with the same type"
	if len(t.Inputs) == 2 && in != t.Inputs[0] {
		others = t.Inputs[0].Name
	}
	if errors.Is(err, unify.ErrMissing) {
		advice = "pass --union-by-name to fill what an input lacks with nulls"
	} else if in.untyped != nil || t.Inputs[0].untyped != nil {
		advice += ", or choose one with --type"
	}
	return fmt.Errorf("%s does not match %s: %w; %s", in.Name, others, err, advice)
}

// notice names only the first input that it is true of.
func (t *Table) notice(in *Input, text string) {
	if !t.noticed[text] {
		t.noticed[text], t.notices = true, append(t.notices, in.Name+": "+text)
	}
}

// Schema returns the columns.
func (t *Table) Schema() *arrow.Schema { return t.schema }

// Size returns the bytes of all files, or -1 if one is a pipe.
func (t *Table) Size() int64 {
	var size int64
	for _, in := range t.Inputs {
		if in.isPipe() {
			return -1
		}
		size += in.size()
	}
	return size
}

// Progress returns how many bytes have been read. It is safe to call at any time.
func (t *Table) Progress() int64 { return t.read.Load() }

// Notices says what a user should know about files that have been read.
func (t *Table) Notices() []string {
	const most = 40
	var ofRows []string
	for _, in := range t.Inputs {
		if in.csv != nil {
			ofRows = append(ofRows, in.csv.Notices()...)
		}
	}
	if more := len(ofRows) - most; more > 0 {
		ofRows = append(ofRows[:most], fmt.Sprintf("further notices about the CSV files: %d", more))
	}
	return slices.Concat(t.notices, ofRows)
}

// Close closes the pipes that Open has opened.
func (t *Table) Close() {
	for _, in := range t.Inputs {
		if in.held != nil && !in.isStdin {
			_ = in.held.Close()
		}
		if in.isSpooled {
			_ = os.Remove(in.held.Name())
		}
	}
}
