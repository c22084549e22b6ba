//go:build unix && !race

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
)

// fullSpeed is the rate of what is not throttled.
const fullSpeed = 0

// A throttle takes so many bytes a second, and drops them. Time spent waiting for them is not made up for.
type throttle struct {
	ctx  context.Context
	rate int
	due  time.Time
}

func (t *throttle) Write(b []byte) (int, error) {
	if t.rate == fullSpeed {
		return len(b), nil
	}
	if earliest := time.Now().Add(-50 * time.Millisecond); t.due.Before(earliest) {
		t.due = earliest
	}
	t.due = t.due.Add(time.Duration(len(b)) * time.Second / time.Duration(t.rate))
	select {
	case <-t.ctx.Done():
		return 0, t.ctx.Err()
	case <-time.After(time.Until(t.due)):
		return len(b), nil
	}
}

// orders returns rows of 16 bytes, each of another device.
func orders(rows int) arrow.Record {
	schema := arrow.NewSchema([]arrow.Field{{Name: "device", Type: arrow.PrimitiveTypes.Int64}, {Name: "amount", Type: arrow.PrimitiveTypes.Int64}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer builder.Release()
	for i := range int64(rows) {
		builder.Field(0).(*array.Int64Builder).Append(i)
		builder.Field(1).(*array.Int64Builder).Append(i % 100)
	}
	return builder.NewRecord()
}

// writeOrders makes the file in.arrows, with the columns that producer sends.
func (sh *shell) writeOrders(rows int) {
	sh.Helper()
	rec, file := orders(rows), new(strings.Builder)
	defer rec.Release()
	w := ipc.NewWriter(file, ipc.WithSchema(rec.Schema()))
	testkit.Check(sh, errors.Join(w.Write(rec), w.Close()))
	sh.write("in.arrows", file.String())
}

// producer starts weir send, and feeds it so many bytes a second for as long as it runs.
func (sh *shell) producer(name string, rate int, flags string) *process {
	sh.Helper()
	p := sh.start(append([]string{"send", name}, words("--by device --memory 16MiB "+flags)...)...)
	rows := 8192
	if rate != fullSpeed {
		rows = min(rows, rate/16/10)
	}
	rec, pace := orders(rows), throttle{ctx: sh.Context(), rate: rate}
	go func() {
		defer rec.Release()
		size, w := make([]byte, 16*rows), ipc.NewWriter(p.stdin, ipc.WithSchema(rec.Schema()))
		for err := error(nil); err == nil && w.Write(rec) == nil; {
			_, err = pace.Write(size)
		}
	}()
	return p
}

// reader starts weir recv, and takes so many bytes a second of its output.
func (sh *shell) reader(name string, rate int, flags string) *process {
	sh.Helper()
	cmd := sh.command(append([]string{"recv", name}, words(flags)...)...)
	cmd.Stdout = &throttle{ctx: sh.Context(), rate: rate}
	return sh.spawn(cmd)
}

// liveExchange starts a producer and then a reader for each rate.
func (sh *shell) liveExchange(name, flags string, rate int, readers ...int) (all []*process) {
	sh.Helper()
	all = append(all, sh.producer(name, rate, fmt.Sprintf("--live --partitions %d %s", len(readers), flags)))
	for p, rate := range readers {
		all = append(all, sh.reader(name, rate, fmt.Sprintf("--live --partition %d %s", p, flags)))
	}
	return all
}

func (sh *shell) top(flags string) (report monitor.Report) {
	sh.Helper()
	testkit.Check(sh, json.Unmarshal([]byte(sh.ok(words("top --json "+flags)...)), &report))
	return report
}

// reports returns what a running weir top --json has printed so far.
func (p *process) reports() (all []monitor.Report) {
	for line := range strings.Lines(p.stdout.String()) {
		if report := new(monitor.Report); strings.HasSuffix(line, "\n") {
			testkit.Check(p.sh, json.Unmarshal([]byte(line), report))
			all = append(all, *report)
		}
	}
	return all
}

func find(report monitor.Report, name string) (monitor.Exchange, bool) {
	if i := slices.IndexFunc(report.Exchanges, func(x monitor.Exchange) bool { return x.Name() == name }); i >= 0 {
		return report.Exchanges[i], true
	}
	return monitor.Exchange{}, false
}

// diagnosis spells an exchange's findings, as in "slow-reader[] [2]".
func diagnosis(report monitor.Report, name string) string {
	x, found := find(report, name)
	if !found {
		return "not shown"
	}
	var all []string
	for _, f := range x.Findings {
		all = append(all, fmt.Sprint(f.Kind, f.Producers, f.Partitions))
	}
	return strings.Join(all, " ")
}
