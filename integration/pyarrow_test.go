package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

func TestSlicesOfEveryTypeAreEqualInPyarrow(t *testing.T) {
	t.Parallel()
	sh, streams, written := clientShell(t), testkit.SharedFiles(t, "arrow/*.stream"), 0
	r := rig.OnNATS(t, broker.Config{})
	for _, path := range streams {
		reader, err := arrowipc.NewStreamReader(bytes.NewReader(testkit.Must(os.ReadFile(path))))
		r.Check(err)
		var whole []arrowblock.Block
		for rec, err := reader.Read(); !errors.Is(err, io.EOF); rec, err = reader.Read() {
			r.Check(err)
			counted := gather.Copy(rec, gather.All(rec), r.Mem)
			whole = append(whole, arrowblock.New(counted))
			counted.Release()
		}
		for i, from := range []int{1, 7, 9} {
			blocks := []arrowblock.Block{arrowblock.NewWatermark(reader.Schema(), 0)} // for its schema
			for _, block := range whole {
				blocks = append(blocks, block.Slice(min(from, block.Len()), block.Len()))
			}
			var out bytes.Buffer
			writer, ex := testkit.Must(arrowipc.NewStreamWriter(&out, reader.Schema())), r.Exchange(1, 1, sinks.Direct())
			ex.Compression = []broker.Compression{broker.Uncompressed, broker.LZ4, broker.Zstd}[i]
			r.Pass(ex, func(block arrowblock.Block) { r.Check(writer.Write(block.Record())) }, blocks)
			r.Check(writer.Close())
			sh.write(fmt.Sprintf("out/%s.%d.arrows", filepath.Base(path), from), out.String())
			written++
			release(blocks)
		}
		release(whole)
	}
	sh.spawn(sh.script("slices.py", "out", filepath.Dir(streams[0]))).exits(0, fmt.Sprint(written, " files"))
}

func release(blocks []arrowblock.Block) {
	for _, block := range blocks {
		block.Release()
	}
}

func TestPythonAgreesOnTheHash(t *testing.T) {
	t.Parallel()
	sh := clientShell(t)
	sh.ok("shuffle", sensors, "--by", "device,time", "--partitions", "7", "--out", "out")
	sh.spawn(sh.script("hash_vectors.py", "out", "device", "time")).exits(0, "20 vectors 96 rows")
}

func TestPyarrowOpensCompressedFrames(t *testing.T) {
	t.Parallel()
	sh, rec := clientShell(t), rig.Table(5000, func(row, _ int) string { return fmt.Sprint(row % 7) }, arrowblock.Int64, arrowblock.Text)[0].Record()
	for _, codec := range []arrowipc.Codec{"lz4", "zstd"} {
		sh.write(string(codec), string(testkit.Must(arrowipc.NewEncoder(rec.Schema())).Compressed(rec, codec).Append(nil)))
	}
	sh.spawn(sh.other(python, "-c", `
import pyarrow as pa
for codec in "lz4", "zstd":
    assert pa.ipc.open_stream(codec).read_all().to_pylist() == [{"c0": i % 7, "c1": str(i % 7)} for i in range(5000)]`)).exits(0)
}
