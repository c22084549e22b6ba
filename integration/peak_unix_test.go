//go:build unix

package integration

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/files"
	"github.com/weir/weir/internal/testkit"
)

// BenchmarkPeakMemory reports the peak resident memory of weir shuffle for 2 GB
// of rows, as a ratio of that for 200 MB. It needs 5 GB of temporary space.
func BenchmarkPeakMemory(b *testing.B) {
	for name, write := range map[string]func(*bufio.Writer, int) error{"csv": writeCSV, "arrow": writeArrow, "parquet": writeNumbers(files.Parquet)} {
		b.Run(name, func(b *testing.B) {
			dir, peaks := b.TempDir(), [2][]float64{}
			for i, size := range []int{200e6, 2000e6} {
				file := testkit.Must(os.Create(filepath.Join(dir, fmt.Sprint(i))))
				w := bufio.NewWriter(file)
				testkit.Check(b, errors.Join(write(w, size), w.Flush(), file.Close()))
			}
			for b.Loop() {
				for i := range peaks {
					cmd := exec.Command(testkit.Must(binary()), "shuffle", fmt.Sprint(i), "--by", "key", "--out", "out", "--force")
					if name == "parquet" {
						cmd.Args = append(cmd.Args, "--format", name)
					}
					cmd.Dir, cmd.Env = dir, []string{}
					testkit.Check(b, cmd.Run())
					peaks[i] = append(peaks[i], float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
				}
			}
			small, big := slices.Max(peaks[0]), slices.Max(peaks[1])
			b.ReportMetric(small, "200MB-maxrss")
			b.ReportMetric(big, "2GB-maxrss")
			b.ReportMetric(big/small, "ratio")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func writeCSV(w *bufio.Writer, size int) error {
	written, err := w.WriteString("time,key,celsius,count\n")
	for i := 0; written < size && err == nil; i++ {
		var n int
		n, err = fmt.Fprintf(w, "2026-03-02T06:%02d:%02dZ,device-%d,%d.5,%d\n", i/60%60, i%60, i%1000, i%97, i)
		written += n
	}
	return err
}

var writeArrow = writeNumbers(files.ArrowFile)

func writeNumbers(format files.Format) func(*bufio.Writer, int) error {
	return func(w *bufio.Writer, size int) error {
		block := numbers(8192)
		file, err := new(files.Writers).New(format, w, block.Schema(), 1)
		for n := size / block.Size(); n > 0 && err == nil; n-- {
			err = file.Write(block.Record())
		}
		return errors.Join(err, file.Close())
	}
}

// numbers returns a block of four 8-byte columns of random values.
func numbers(rows int) arrowblock.Block {
	var fields []arrow.Field
	for _, name := range []string{"key", "a", "b", "c"} {
		fields = append(fields, arrow.Field{Name: name, Type: arrowblock.Int64})
	}
	b, rng := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil)), rand.New(rand.NewPCG(1, 1))
	for _, column := range b.Fields() {
		for range rows {
			column.(*array.Int64Builder).Append(rng.Int64())
		}
	}
	return arrowblock.New(b.NewRecord())
}
