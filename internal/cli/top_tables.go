package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/monitor"
)

// printReport puts what is wrong first, as a terminal may not have room for the rest.
func printReport(w io.Writer, report monitor.Report) error {
	var table [][]string
	for _, x := range report.Exchanges {
		for _, f := range x.Findings {
			table = append(table, []string{"! " + x.Name() + ": " + f.Text})
		}
	}
	for _, n := range report.Nodes {
		if n.Silent > 0 && n.Name != "" && len(report.Exchanges) == 0 { // and so no finding has named it
			table = append(table, []string{fmt.Sprintf("! node %q is %s", n.Name, nodeState(n))})
		}
	}
	if table != nil {
		table = append(table, nil)
	}
	table = append(table, exchangeRows(report.Exchanges)...)
	return printTable(w, append(table, nodeRows(report.Nodes)...))
}

func exchangeRows(exchanges []monitor.Exchange) [][]string {
	if len(exchanges) == 0 {
		return [][]string{{"No exchange is running. 'weir top --ended' lists those that have."}}
	}
	percent := func(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }
	table := [][]string{{"EXCHANGE", "SHAPE", "WAY", "ROWS", "ROWS/S", "BYTES/S", "HELD", "BLOCKED", "STARVED", "SKEW"}}
	for _, x := range exchanges {
		way := cmp.Or(strings.Join(x.Ways, "+"), "waiting")
		if x.Continuous {
			way = "continuous"
		}
		table = append(table, []string{
			x.Name(), shape(x.Producers, x.Partitions), way, humanize.Comma(x.Rows), humanize.Comma(int64(x.RowsPerSecond)),
			humanize.IBytes(uint64(x.BytesPerSecond)), humanize.IBytes(uint64(x.Held)), percent(x.Blocked), percent(x.Starved), fmt.Sprintf("%.1f", x.Skew),
		})
	}
	return table
}

func nodeRows(nodes []monitor.Node) [][]string {
	memory := func(m weir.MemoryStats) string {
		if m.Limit == 0 { // only its peers know of it
			return "?"
		}
		return humanize.IBytes(uint64(m.Used)) + " of " + humanize.IBytes(uint64(m.Limit))
	}
	var silent, up [][]string
	for _, n := range nodes {
		row := []string{cmp.Or(n.Name, "(unnamed)"), strconv.Itoa(n.Sinks), strconv.Itoa(n.Sources), memory(n.Send), memory(n.Receive), nodeState(n)}
		switch {
		case n.Name == "" && n.Sinks+n.Sources == 0:
		case n.Silent > 0:
			silent = append(silent, row)
		default:
			up = append(up, row)
		}
	}
	if len(silent)+len(up) == 0 {
		return nil
	}
	return append(append([][]string{nil, {"NODE", "SINKS", "SOURCES", "SEND MEMORY", "RECEIVE MEMORY", "STATE"}}, silent...), up...)
}

func nodeState(n monitor.Node) string {
	if n.Silent == 0 {
		return "up"
	}
	return fmt.Sprintf("silent for %s, to be given up in %s", n.Silent.Round(time.Second), n.GiveUpIn.Round(time.Second))
}

// shape spells producers by partitions, either of which may not be known.
func shape(producers, partitions int) string {
	known := func(n int) string {
		if n == 0 {
			return "?"
		}
		return strconv.Itoa(n)
	}
	return known(producers) + "x" + known(partitions)
}

func printEnded(w io.Writer, all []monitor.Ended) error {
	if len(all) == 0 {
		return printTable(w, [][]string{{"No exchange is known to have ended. Once a process has exited, only a gateway ('weir serve') remembers."}})
	}
	kinds := map[weir.Role]string{"": "live", weir.RoleSink: "write", weir.RoleSource: "read"}
	table := [][]string{{"ENDED", "EXCHANGE", "KIND", "SHAPE", "OUTCOME", "ROWS", "TOOK", "CAUSE"}}
	for _, e := range all {
		table = append(table, []string{
			e.Ended.Local().Format(time.DateTime), e.Name(), kinds[e.Role], shape(e.Producers, e.Partitions),
			e.Outcome.String(), humanize.Comma(e.Rows), e.Ended.Sub(e.Began).Round(time.Millisecond).String(), e.Cause,
		})
	}
	return printTable(w, table)
}
