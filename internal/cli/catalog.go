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
	"github.com/weir/weir/sinks"
)

// storedReport is a stored exchange in JSON.
type storedReport struct {
	Name string `json:"name"`
	// State is complete, incomplete, open or unreadable.
	State         string               `json:"state"`
	Error         string               `json:"error,omitempty"`
	Producers     int                  `json:"producers"`
	Pending       []int                `json:"pending"`
	Partitions    int                  `json:"partitions"`
	Route         sinks.Route          `json:"route"`
	Seed          *uint64              `json:"seed,omitempty,string"` // of a hash route, also if it is the default
	Order         arrowblock.Order     `json:"order,omitempty"`
	SortBy        []arrowblock.SortKey `json:"sort_by,omitempty"`
	Rows          int64                `json:"rows"`
	PartitionRows []int64              `json:"partition_rows"`
	Bytes         int64                `json:"bytes"`
	Replicas      int                  `json:"replicas"`
	Copies        int                  `json:"copies"` // of the replicas, those that are current
	Created       time.Time            `json:"created,omitzero"`
	Expires       time.Time            `json:"expires,omitzero"`
	Columns       []columnReport       `json:"columns"`
}

type columnReport struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func newStoredReport(info broker.Info) storedReport {
	ex := info.Exchange
	r := storedReport{
		Name: ex.Name(), State: "complete", Producers: len(ex.Producers), Pending: append([]int{}, info.Pending...),
		Partitions: len(ex.Consumers), Route: ex.Route, Order: ex.Order, SortBy: ex.SortBy,
		Rows: info.TotalRows(), PartitionRows: append([]int64{}, info.Rows...),
		Bytes: info.Bytes, Replicas: ex.Replicas, Copies: info.Copies, Created: info.Created, Expires: info.Expires, Columns: []columnReport{},
	}
	if ex.Route.Kind == sinks.KindHash {
		r.Seed = cmp.Or(ex.Route.Seed, new(uint64(r.Partitions)))
	}
	if info.Err != nil {
		r.State, r.Error = "unreadable", info.Err.Error()
		return r
	}
	if ex.Open {
		r.State = "open"
	} else if len(info.Pending) > 0 {
		r.State = "incomplete"
	}
	for _, f := range info.Schema.Fields() {
		r.Columns = append(r.Columns, columnReport{f.Name, f.Type.String()})
	}
	return r
}

func (r storedReport) copies() string { return fmt.Sprintf("%d of %d", r.Copies, r.Replicas) }

func (r storedReport) expiry() string {
	if r.Expires.IsZero() {
		return "never"
	}
	return r.Expires.Local().Format(time.DateTime)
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
				r.Name, r.State, fmt.Sprintf("%d of %d", r.Producers-len(r.Pending), r.Producers), strconv.Itoa(r.Partitions),
				humanize.Comma(r.Rows), humanize.IBytes(uint64(r.Bytes)), r.copies(), r.expiry(),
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
		{"created", r.Created.Local().Format(time.DateTime)}, {"expires", r.expiry()}, {}, {"COLUMN", "TYPE"},
	}
	for _, c := range r.Columns {
		table = append(table, []string{c.Name, c.Type})
	}
	table = append(table, nil, []string{"PARTITION", "ROWS"})
	for partition, rows := range r.PartitionRows {
		table = append(table, []string{strconv.Itoa(partition), humanize.Comma(rows)})
	}
	return table
}

func rmCommand(s Streams) *cobra.Command {
	cmd := &cobra.Command{Use: "rm NAME...", Short: "Delete stored exchanges", Example: "  weir rm weather logs --force", Args: named(0)}
	force := cmd.Flags().Bool("force", false, "succeed also where there is no such exchange")
	return catalogCommand(s, cmd, func(ctx context.Context, node *broker.Node, names []string) (failures error) {
		for _, name := range names {
			quiet := s.sayIfSlow(fmt.Sprintf("%s to delete exchange %q", theStore, name))
			err := node.Delete(ctx, name)
			quiet()
			if !*force || !errors.Is(err, weir.ErrNotFound) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}
