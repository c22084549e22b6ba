package cli

import (
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/sinks"
)

type shuffleReport struct {
	// Rows counts those read, which a broadcast writes once for each partition.
	Rows     int64           `json:"rows"`
	Seconds  float64         `json:"seconds"`
	Channels []channelReport `json:"channels"`
}

type channelReport struct {
	Producer       int     `json:"producer"`
	Partition      int     `json:"partition"`
	Type           string  `json:"type"`
	Rows           int64   `json:"rows"`
	Bytes          int64   `json:"bytes"`
	BlockedSeconds float64 `json:"blocked_seconds"`
}

func (s *shuffle) report(channels []weir.ChannelStats, took time.Duration) error {
	report := shuffleReport{Seconds: took.Seconds()}
	table := [][]string{{"PRODUCER", "PARTITION", "TYPE", "ROWS", "BYTES", "BLOCKED"}}
	for _, c := range channels {
		if s.routing.kind != string(sinks.Broadcast().Kind) || c.Partition == 0 {
			report.Rows += c.Rows
		}
		report.Channels = append(report.Channels, channelReport{c.Producer, c.Partition, c.Type, c.Rows, c.Bytes, c.Blocked.Seconds()})
		table = append(table, []string{
			strconv.Itoa(c.Producer), strconv.Itoa(c.Partition), c.Type,
			humanize.Comma(c.Rows), humanize.IBytes(uint64(c.Bytes)), c.Blocked.Round(time.Millisecond).String(),
		})
	}
	if s.json {
		return printJSON(s.Out, report)
	}
	if err := printTable(s.Out, table); err != nil {
		return err
	}
	s.notice("wrote %s to %s in %s, in %s", count(report.Rows, "row"), count(int64(s.routing.partitions), "partition"), s.out, took.Round(time.Millisecond))
	return nil
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
