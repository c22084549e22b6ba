package cli

import (
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/transfer/sending"
	"github.com/weir/weir/sinks"
)

// An exchangeReport is what producers have sent.
type exchangeReport struct {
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

func newReport(route sinks.Route, took time.Duration, producers ...*sinks.Shuffle) exchangeReport {
	report := exchangeReport{Rows: sending.Rows(route, producers...), Seconds: took.Seconds()}
	for _, sink := range producers {
		for _, c := range sink.Stats().Channels {
			report.Channels = append(report.Channels, channelReport{c.Producer, c.Partition, c.Way(), c.Rows, c.Bytes, c.Blocked.Seconds()})
		}
	}
	return report
}

func (r exchangeReport) table() [][]string {
	table := [][]string{{"PRODUCER", "PARTITION", "TYPE", "ROWS", "BYTES", "BLOCKED"}}
	for _, c := range r.Channels {
		table = append(table, []string{
			strconv.Itoa(c.Producer), strconv.Itoa(c.Partition), c.Type,
			humanize.Comma(c.Rows), humanize.IBytes(uint64(c.Bytes)), duration(c.BlockedSeconds),
		})
	}
	return table
}

func duration(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).String()
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

// notices tells the user each of several things.
func (s Streams) notices(all []string) {
	for _, text := range all {
		s.notice("%s", text)
	}
}

// noteSkew points out a key that a hash could not spread.
func (s Streams) noteSkew(route sinks.Route, producers ...*sinks.Shuffle) {
	var all weir.Stats
	for _, sink := range producers {
		all.Channels = append(all.Channels, sink.Stats().Channels...)
	}
	if partition, share, hot := all.HotPartition(); hot && route.Kind == sinks.KindHash {
		s.notice("partition %d is hot, with %.0f%% of the rows; a key with more distinct values would spread them", partition, 100*share)
	}
}
