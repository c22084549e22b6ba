package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/support/english"
	"github.com/weir/weir/internal/transfer/backup"
)

// copying is a backup or a restore.
type copying struct {
	Streams
	connection
	job  backup.Job
	json bool
}

type copyReport struct {
	Folder    string          `json:"folder"`
	Seconds   float64         `json:"seconds"`
	Exchanges []backup.Result `json:"exchanges"`
}

func backupCommand(streams Streams) *cobra.Command {
	c := &copying{Streams: streams}
	cmd := &cobra.Command{
		Use:   "backup DIR [NAME...]",
		Short: "Copy stored exchanges into a folder of Arrow files",
		Long: `Copy the named stored exchanges, or all, into a folder of Arrow files, while the
servers run. 'weir restore' puts them into any store.

An earlier backup in DIR is replaced only once the new one is whole. If an exchange
cannot be read, the rest are saved, its earlier copy stays, and the exit code is 1.`,
		Example: "  weir backup nightly\n  weir backup moving weather logs --url redis://old:6379",
		Args:    folderAndNames,
		RunE: running(func(ctx context.Context, args []string) error {
			return c.run(ctx, args, "saving", "saved", c.job.Save)
		}),
	}
	cmd.Flags().BoolVar(&c.job.Force, "force", false, "replace an earlier backup even if it has exchanges that the new one will not")
	c.registerCopy(cmd)
	return cmd
}

func restoreCommand(streams Streams) *cobra.Command {
	c := &copying{Streams: streams}
	cmd := &cobra.Command{
		Use:   "restore DIR [NAME...]",
		Short: "Store the exchanges of a backup",
		Long: `Store the named exchanges of a backup, or all. Rows keep their producer, partition
and order, and an exchange its route and the time at which it expires.

An exchange whose files are damaged is refused, as is one whose name a different
exchange has. The rest are restored, and the exit code is 1. If this command fails or
is killed, run it again: it adds only what is missing.`,
		Example: "  weir restore nightly\n  weir restore nightly weather --force --url nats://new:4222",
		Args:    folderAndNames,
		RunE: running(func(ctx context.Context, args []string) error {
			if c.job.Replicas < 0 {
				return usagef("--replicas cannot be negative")
			}
			if err := arrowipc.Codec(c.job.Compression).Validate(); err != nil {
				return usageError{err}
			}
			return c.run(ctx, args, "restoring", "restored", c.job.Restore)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&c.job.Force, "force", false, "delete a stored exchange that differs from the backup's, and restore that")
	flags.IntVar(&c.job.Replicas, "replicas", 0, "`number` of servers that hold each exchange (default 3 in a cluster, else 1)")
	flags.StringVar((*string)(&c.job.Compression), "compress", "", "store the rows compressed with this `codec`: lz4 or zstd")
	c.registerCopy(cmd)
	return cmd
}

func (c *copying) registerCopy(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	c.registerMemory(flags, 64<<20)
	c.registerStore(flags)
}

func folderAndNames(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" || args[0] == "-" {
		return errors.New("name the backup's folder")
	}
	for i := 1; i < len(args); i++ {
		if err := named(0)(cmd, args[i:]); err != nil {
			return err
		}
	}
	return nil
}

// run does the work, which doing and done describe, and reports on it.
func (c *copying) run(ctx context.Context, args []string, doing, done string, work func(context.Context) ([]backup.Result, error)) error {
	c.job.Dir, c.job.Names = args[0], args[1:]
	start := time.Now()
	return c.with(ctx, c.Streams, func(node *broker.Node) error {
		c.job.Node = node
		hide := c.showProgress(doing, -1, c.job.Progress.Load)
		quiet := c.sayIfStuck("the store or the disk", func() (int64, bool) { return c.job.Progress.Load(), true })
		results, err := work(ctx)
		quiet()
		hide()
		if err != nil {
			return err
		}
		return c.report(copyReport{c.job.Dir, time.Since(start).Seconds(), append([]backup.Result{}, results...)}, done)
	})
}

// report fails if an exchange did.
func (c *copying) report(report copyReport, done string) error {
	var err error
	if c.json {
		err = printJSON(c.Out, report)
	} else {
		err = printTable(c.Out, report.table())
	}
	var copied, rows, failed int64
	for _, r := range report.Exchanges {
		switch r.State {
		case backup.Saved, backup.Restored:
			copied, rows = copied+1, rows+r.Rows
		case backup.Failed:
			failed++
		}
		if text := explain(r); text != "" && !c.json {
			c.notice("exchange %q %s", r.Name, text)
		}
	}
	summary := fmt.Sprintf("%s %s with %s in %s", done, count(copied, "exchange"), count(rows, "row"), duration(report.Seconds))
	if failed > 0 {
		return errors.Join(err, fmt.Errorf("%s, and left out %s", summary, count(failed, "exchange")))
	}
	if !c.json {
		c.notice("%s", summary)
	}
	return err
}

func (r copyReport) table() [][]string {
	table := [][]string{{"NAME", "STATE", "ROWS", "BYTES"}}
	for _, x := range r.Exchanges {
		table = append(table, []string{x.Name, string(x.State), humanize.Comma(x.Rows), humanize.IBytes(uint64(x.Bytes))})
	}
	return table
}

// explain says what the table cannot of an exchange, or returns "".
func explain(r backup.Result) string {
	switch {
	case r.KeptEarlier:
		return "was left out, and its earlier copy stays: " + r.Error
	case r.Error != "":
		return "was left out: " + r.Error
	case r.State == backup.Expired:
		return "was left out: it has expired since the backup"
	case len(r.Pending) > 0 && slices.Contains([]backup.State{backup.Saved, backup.Restored}, r.State):
		return "is incomplete: no commit from " + english.Numbered("producer", r.Pending)
	default:
		return ""
	}
}
