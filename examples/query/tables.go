package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/arrowblock"
)

var (
	device = arrowblock.Column{Name: "device", Type: arrowblock.Text}
	value  = arrowblock.Column{Name: "value", Type: arrowblock.Int64}

	readingSchema = arrowblock.Series(device, value)
	answerSchema  = arrowblock.Series(device, value, arrowblock.Column{Name: "mean", Type: arrowblock.Double})

	site          = arrowblock.Column{Name: "site", Type: arrowblock.Text}
	deviceSchema  = arrowblock.Series(device, site) // with no use for its time
	rankingSchema = arrowblock.Series(site, value)
)

// A table has a made-up reading for every millisecond from one time up to another.
// The workers hold the milliseconds in turn.
type table struct {
	name     string
	from, to int64
}

var (
	history = table{"history", 0, 300_000}
	live    = table{"live", history.to, math.MaxInt64}
)

// The table alarms is in splits, which any worker can scan. Half of its rows are of one device.
const splits, splitRows = 24, 5000

func alarmAt(time int64) reading {
	r := readingAt(time)
	if time%2 == 0 {
		r.device = "pump-07"
	}
	return r
}

// The table devices has a row for each, with its site.
const devices = 100

func deviceAt(n int) (device, site string) {
	return fmt.Sprintf("pump-%02d", n), fmt.Sprintf("site-%d", n%7)
}

type reading struct {
	time   int64
	device string
	value  int64
}

func readingAt(time int64) reading {
	random := rand.NewPCG(uint64(time), 0)
	n := random.Uint64() % devices
	return reading{time, fmt.Sprintf("pump-%02d", n), int64(random.Uint64() % (100 + 10*n))}
}

// readingsOf gives a block's rows by number. Their text points into the block.
func readingsOf(block arrowblock.Block) func(row int) reading {
	times, devices, values := block.Times(), block.Column(1).(*array.String), block.Column(2).(*array.Int64)
	return func(row int) reading { return reading{times[row], devices.Value(row), values.Value(row)} }
}
