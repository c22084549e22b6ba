package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// printable escapes what a terminal would act on.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// printTable prints rows, of which the first is the heading, in columns.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func printJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// showProgress draws a bar, if stderr is a terminal, until stop is called. A
// total of -1 means that it is not known.
func (s Streams) showProgress(label string, total int64, done func() int64) (stop func()) {
	if !isTerminal(s.Err) || total == 0 {
		return func() {}
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(s.Err), progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(16), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(),
	)
	draw := func() {
		n := done()
		if total > 0 {
			n = min(n, total-1) // the bar would take itself away at the total
		}
		_ = bar.Set64(n) // a bar that cannot be drawn is no failure
	}
	draw()
	stopDrawing := every(100*time.Millisecond, draw)
	return sync.OnceFunc(func() {
		stopDrawing()
		_ = bar.Clear()
	})
}

// interruptible lets ctx end a write to a pipe that nobody reads, which nothing
// else can. The write is left behind, and the process is about to end.
type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(b []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	own, done := slices.Clone(b), make(chan error, 1)
	go func() {
		_, err := i.w.Write(own)
		done <- err
	}()
	select {
	case <-i.ctx.Done():
		return 0, i.ctx.Err()
	case err := <-done:
		if err != nil {
			return 0, err
		}
		return len(b), nil
	}
}
