package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/transfer/receiving"
	"github.com/weir/weir/sources"
)

type recv struct {
	Streams
	connection
	flags               *pflag.FlagSet
	output              outputFlags
	name                string
	partition           int
	limit               int64
	out, format         string
	follow, live, force bool
	columns             []string
	reader              string
	skipTrimmed         bool

	file        *files.Output // nil for standard output
	destination io.Writer
	writer      files.Writer // nil until the schema is known
	selection   receiving.Selection
	rows        atomic.Int64
	bytes       atomic.Int64
}

const tableFormat = "table"

func recvCommand(streams Streams) *cobra.Command {
	r := &recv{Streams: streams}
	cmd := &cobra.Command{
		Use:   "recv NAME",
		Short: "Read one partition of an exchange, or all of them",
		Long: `Read one partition of an exchange, or all of them as one stream.

It prints a table on a terminal, and an Arrow stream into a pipe. If it fails, that
stream is left broken, so that no reader takes it for a whole table. It waits for a
stored exchange to exist and for all its producers to commit.

Of a continuous exchange it reads what is committed, and with --follow each further
commit until it is interrupted. With --reader it goes on where that reader stopped.`,
		Example: `  weir recv weather --limit 10
  weir recv weather --partition 2 --out part.parquet
  weir recv sensors --live | python consume.py
  weir recv feed --reader archive --follow --format csv >> feed.csv`,
		Args: named(1),
		RunE: running(r.run),
	}
	r.flags = cmd.Flags()
	r.flags.SortFlags = false
	r.flags.IntVar(&r.partition, "partition", 0, "`index` of the partition, from 0 (default all)")
	r.flags.StringVar(&r.out, "out", "", "write this `file`, in the format of its extension")
	r.flags.StringVar(&r.format, "format", "", "`format`: arrow (IPC file), arrows (IPC stream), parquet, csv or table")
	r.flags.BoolVar(&r.force, "force", false, "replace the file if it exists")
	r.flags.StringSliceVar(&r.columns, "columns", nil, "write only these `columns`, in this order, with commas between them")
	r.flags.Int64Var(&r.limit, "limit", 0, "stop after this `number` of rows; a live producer then stops too")
	r.flags.BoolVar(&r.follow, "follow", false, "read rows while they are being stored, or each commit of a continuous exchange")
	r.flags.StringVar(&r.reader, "reader", "", "go on from the cursor that a continuous exchange keeps under this `name`, and save it once the rows are written")
	r.flags.BoolVar(&r.skipTrimmed, "skip-trimmed", false, "go on, with a notice, where rows were trimmed before they were read")
	r.flags.BoolVar(&r.live, "live", false, "read from 'weir send --live'")
	r.registerData(r.flags, 64<<20)
	r.output.register(r.flags)
	return cmd
}

func (r *recv) toFile() bool { return r.out != "" && r.out != "-" }

// usualFormat returns the format for when --format is not given.
func (r *recv) usualFormat() string {
	switch {
	case r.toFile():
		extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(r.out), "."))
		if extension == "" || extension == "feather" || extension == "ipc" {
			return string(files.ArrowFile)
		}
		return extension
	case isTerminal(r.Out):
		return tableFormat
	default:
		return string(files.ArrowStream)
	}
}

// check reports wrong usage.
func (r *recv) check() error {
	switch {
	case r.format != tableFormat && new(files.Format).Set(r.format) != nil:
		return usagef("there is no format %q; choose arrow, arrows, parquet, csv or table with --format", r.format)
	case r.partition < 0 || r.limit < 0:
		return usagef("--partition and --limit cannot be negative")
	case r.live && r.follow:
		return usagef("--follow is for stored exchanges; --live follows anyway")
	case r.live && (r.reader != "" || r.skipTrimmed):
		return usagef("--reader and --skip-trimmed are for continuous exchanges, not --live")
	case r.flags.Changed("reader") && r.reader == "", r.flags.Changed("columns") && len(r.columns) == 0:
		return usagef("--reader and --columns cannot be empty")
	default:
		return nil
	}
}

func (r *recv) run(ctx context.Context, args []string) error {
	r.name, r.format = args[0], cmp.Or(r.format, r.usualFormat())
	if err := r.check(); err != nil {
		return err
	}
	if r.toFile() {
		return r.save(ctx)
	}
	return r.stream(ctx)
}

// checkTerminal refuses a binary format on a terminal, which rewrites line ends. That
// corrupts the output even where it seems redirected, as in 'docker run -t ... > FILE'.
func (r *recv) checkTerminal(destination *os.File) error {
	if r.format == tableFormat || r.format == string(files.CSV) || !isTerminal(destination) {
		return nil
	}
	return usagef("a terminal would corrupt the format %s; write a file with --out, or redirect the output (under Docker, use 'run' without -t, or 'compose exec -T')", r.format)
}

// save writes the rows to the file of --out.
func (r *recv) save(ctx context.Context) error {
	file, err := files.NewOutput(r.out, r.force)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := r.checkTerminal(file.File); err != nil {
		return err
	}
	r.file = file
	stop := r.showProgress("receiving", -1, r.bytes.Load)
	err = r.receive(ctx, file)
	stop()
	if err != nil {
		return err
	}
	r.notices(r.output.CSV.Notices())
	r.notice("wrote %s to %s", count(r.rows.Load(), "row"), r.out)
	return nil
}

// stream writes the rows to standard output.
func (r *recv) stream(ctx context.Context) error {
	if err := r.checkTerminal(r.Out); err != nil {
		return err
	}
	writing := ctx
	if r.follow { // which for a continuous exchange ends with an interrupt
		var cancel context.CancelFunc
		writing, cancel = withGrace(ctx)
		defer cancel()
	}
	err := r.receive(ctx, interruptible{writing, r.Out})
	if broken := new(os.PathError); errors.As(err, &broken) {
		return fmt.Errorf("cannot write the rows: %w; to read only the first ones, pass --limit", broken.Err)
	} else if err != nil {
		return err
	}
	r.notices(r.output.CSV.Notices())
	return nil
}

// receive writes the table, and completes it only if nothing has failed.
func (r *recv) receive(ctx context.Context, destination io.Writer) error {
	r.destination = destination
	if r.live {
		return r.readLive(ctx)
	}
	return r.readStored(ctx)
}

// complete ends the table, and puts its file in place.
func (r *recv) complete() error {
	if err := r.writer.Close(); err != nil || r.file == nil {
		return err
	}
	if r.reader != "" && r.isStaged() { // its cursor must not outlast these rows in a power cut
		if err := r.file.Sync(); err != nil {
			return err
		}
	}
	return r.file.Commit()
}

// isStaged reports whether nobody reads the destination until it is complete.
func (r *recv) isStaged() bool { return r.file != nil && !r.file.InPlace() }

// wanted returns the partition to read, or receiving.All.
func (r *recv) wanted() int {
	if r.flags.Changed("partition") {
		return r.partition
	}
	return receiving.All
}

func (r *recv) begin(schema *arrow.Schema) (err error) {
	if r.selection, err = receiving.Select(schema, r.columns); err != nil {
		return fmt.Errorf("--columns: %w", err)
	}
	switch schema = r.selection.Schema; {
	case r.format == tableFormat:
		r.writer = &tableWriter{w: r.destination, schema: schema}
	case r.format == string(files.ArrowStream) && !r.isStaged():
		r.writer, err = arrowipc.NewPipeWriter(r.destination, schema, 0)
	default:
		r.writer, err = r.output.New(files.Format(r.format), r.destination, schema, 1)
	}
	return err
}

func (r *recv) satisfied() bool { return r.flags.Changed("limit") && r.rows.Load() >= r.limit }

// drain writes a source's rows, up to the limit, and ends the source.
func (r *recv) drain(ctx context.Context, source *sources.Source) (err error) {
	defer func() {
		if err != nil {
			source.Abort(cmp.Or(context.Cause(ctx), err)) // a signal says more than "context canceled"
		}
		source.Close()
	}()
	for !r.satisfied() {
		block, err := source.Next(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if _, err := r.write(block); err != nil {
			return err
		}
	}
	return nil
}

// write writes a block's rows up to the limit, releases it, and returns how many those were.
func (r *recv) write(block arrowblock.Block) (int, error) {
	defer block.Release()
	n := block.Len()
	if r.limit > 0 {
		n = int(min(int64(n), r.limit-r.rows.Load()))
	}
	if n == 0 { // a watermark
		return 0, nil
	}
	wanted := block.Slice(0, n)
	defer wanted.Release()
	r.rows.Add(int64(n))
	r.bytes.Add(int64(wanted.Size()))
	return n, r.selection.Pass(wanted.Record(), r.writer.Write)
}
