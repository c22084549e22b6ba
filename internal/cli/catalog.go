package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/support/english"
	"github.com/weir/weir/internal/transfer/describing"
)

// A storedReport is one that can also be shown to a person.
type storedReport struct{ describing.Report }

func newStoredReport(info broker.Info) storedReport { return storedReport{describing.New(info)} }

// committed returns how many producers have.
func (r storedReport) committed() int {
	pending := len(r.Pending)
	for _, commit := range r.Commits {
		if commit.Time.IsZero() {
			pending++
		}
	}
	return r.Producers - pending
}

func (r storedReport) copies() string { return fmt.Sprintf("%d of %d", r.Copies, r.Replicas) }

func localTime(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format(time.DateTime)
}

// catalogCommand makes a command that looks after stored exchanges.
func catalogCommand(s Streams, cmd *cobra.Command, run func(ctx context.Context, node *broker.Node, names []string) error) *cobra.Command {
	var c connection
	c.registerStore(cmd.Flags())
	cmd.RunE = running(func(ctx context.Context, names []string) error {
		err := c.with(ctx, s, func(node *broker.Node) error { return run(ctx, node, names) })
		if errors.Is(err, weir.ErrNotFound) {
			return fmt.Errorf("%w; 'weir ls' lists those there are", err)
		}
		return err
	})
	return cmd
}

func lsCommand(s Streams) *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: "List the stored exchanges", Example: "  weir ls --json", Args: cobra.NoArgs}
	json := cmd.Flags().Bool("json", false, "report as JSON")
	return catalogCommand(s, cmd, func(ctx context.Context, node *broker.Node, _ []string) error {
		quiet := s.sayIfSlow(theStore)
		all, err := node.List(ctx)
		quiet()
		if err != nil {
			return err
		}
		reports, table := []storedReport{}, [][]string{{"NAME", "STATE", "PRODUCERS", "PARTITIONS", "ROWS", "BYTES", "COPIES", "EXPIRES"}}
		for _, info := range all {
			r := newStoredReport(info)
			reports, table = append(reports, r), append(table, []string{
				r.Name, r.State, fmt.Sprintf("%d of %d", r.committed(), r.Producers), strconv.Itoa(r.Partitions),
				humanize.Comma(r.Rows), humanize.IBytes(uint64(r.Bytes)), r.copies(), localTime(r.Expires),
			})
			if r.Error != "" && !*json {
				defer s.notice("exchange %q: %s", r.Name, r.Error) // below the table
			}
		}
		if *json {
			return printJSON(s.Out, reports)
		}
		return printTable(s.Out, table)
	})
}

func infoCommand(s Streams) *cobra.Command {
	cmd := &cobra.Command{Use: "info NAME", Short: "Describe a stored exchange", Example: "  weir info weather", Args: named(1)}
	json := cmd.Flags().Bool("json", false, "report as JSON")
	return catalogCommand(s, cmd, func(ctx context.Context, node *broker.Node, names []string) error {
		quiet := s.sayIfSlow(theStore)
		info, err := node.Lookup(ctx, names[0])
		quiet()
		if err != nil {
			return err
		}
		r := newStoredReport(info)
		if *json {
			return printJSON(s.Out, r)
		}
		return printTable(s.Out, r.details())
	})
}

func (r storedReport) details() [][]string {
	state, route := r.State, cmp.Or(string(r.Route.Kind), "direct")
	if len(r.Pending) > 0 {
		state += ": no commit from " + english.Numbered("producer", r.Pending)
	}
	if r.Commits != nil {
		state += ": it retains " + english.Retention(time.Duration(r.RetainSeconds*float64(time.Second)), r.RetainBytes)
	}
	if len(r.Route.Columns) > 0 {
		route += " by " + strings.Join(r.Route.Columns, ", ")
	}
	if len(r.Route.Bounds) > 0 {
		route += " at " + strings.Join(r.Route.Bounds, ", ")
	} else if r.Route.Bucket > 0 {
		route += " of " + r.Route.Bucket.String()
	}
	if r.Route.Skew != "" {
		route += fmt.Sprintf(" (%s some keys)", r.Route.Skew)
	}
	if r.Seed != nil {
		route += fmt.Sprint(" with seed ", *r.Seed)
	}
	if r.Order != arrowblock.Unsorted {
		route += "; " + string(r.Order) + " in time"
	} else if len(r.SortBy) > 0 {
		route += "; sorted by " + strings.Trim(fmt.Sprint(r.SortBy), "[]")
	}
	table := [][]string{
		{"name", r.Name}, {"state", state}, {"producers", strconv.Itoa(r.Producers)}, {"route", route},
		{"rows", humanize.Comma(r.Rows)}, {"bytes", humanize.IBytes(uint64(r.Bytes))}, {"copies", r.copies()},
		{"created", localTime(r.Created)}, {"expires", localTime(r.Expires)}, {}, {"COLUMN", "TYPE"},
	}
	for _, c := range r.Columns {
		table = append(table, []string{c.Name, c.Type})
	}
	table = append(table, nil, []string{"PARTITION", "ROWS"})
	for partition, rows := range r.PartitionRows {
		table = append(table, []string{strconv.Itoa(partition), humanize.Comma(rows)})
	}
	if len(r.Commits) > 0 {
		table = append(table, nil, []string{"PRODUCER", "ROWS SENT", "LAST COMMIT", "POSITION"})
	}
	for _, c := range r.Commits {
		table = append(table, []string{strconv.Itoa(c.Producer), humanize.Comma(c.Rows), localTime(c.Time), c.Position})
	}
	if len(r.Readers) > 0 {
		table = append(table, nil, []string{"READER", "LAG", "LAST MOVED", "READS"})
	}
	for _, reader := range r.Readers {
		lag, reads := count(reader.Lag, "row"), "all partitions"
		if reader.Missed > 0 {
			lag += ", and missed " + humanize.Comma(reader.Missed)
		}
		if len(reader.Partitions) < r.Partitions {
			reads = english.Numbered("partition", reader.Partitions)
		}
		table = append(table, []string{reader.Name, lag, localTime(reader.Saved), reads})
	}
	return table
}

func rmCommand(s Streams) *cobra.Command {
	cmd := &cobra.Command{Use: "rm NAME...", Short: "Delete stored exchanges", Example: "  weir rm weather logs --force", Args: named(0)}
	force := cmd.Flags().Bool("force", false, "succeed also where there is no such exchange")
	reader := cmd.Flags().String("reader", "", "delete only the cursor of the reader with this `name`, which then begins again at the oldest row")
	return catalogCommand(s, cmd, func(ctx context.Context, node *broker.Node, names []string) (failures error) {
		remove := node.Delete
		if cmd.Flags().Changed("reader") {
			remove = func(ctx context.Context, name string) error {
				found, err := node.DeleteReader(ctx, name, *reader)
				if err == nil && !found && !*force {
					return fmt.Errorf("exchange %q has no reader %q; 'weir info' lists its readers", name, *reader)
				}
				return err
			}
		}
		for _, name := range names {
			quiet := s.sayIfSlow(fmt.Sprintf("%s to delete exchange %q", theStore, name))
			err := remove(ctx, name)
			quiet()
			if !*force || !errors.Is(err, weir.ErrNotFound) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}
