package stored

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/weir/weir/internal/channel/wire"
	"github.com/weir/weir/plugins"
)

// FuzzRecords reads a label, a commit, a beat, a cursor and a frame that a store might
// hold. What is accepted must be safe to index, and must survive being written again.
func FuzzRecords(f *testing.F) {
	frame := plugins.Frame{Channel: "data.0.A.0", Payload: []byte("rows")}
	wire.Add(&frame, "Seq", "0")
	wire.Add(&frame, "Kind", wire.KindBlock)
	wire.Add(&frame, "Rows", "2")
	binary, _ := frame.AppendBinary(nil)
	f.Add(
		`{"format":1,"name":"q/x","query":"q","id":"x","producers":2,"partitions":1,"route":{"kind":"hash","columns":["k"]},"order":"ascending","created":"2026-01-01T00:00:00Z"}`,
		`{"attempt":"A","frames":[1],"rows":[2],"bytes":[4]}`, `{"attempt":"A","timeout_ns":5,"failure":"x"}`, `{"attempt":"A","skip":1}`, binary,
	)
	f.Fuzz(func(t *testing.T, label, commit, status, cursor string, binary []byte) {
		x, err := parseExchange(plugins.Volume{Name: "v", Label: label})
		if err != nil {
			return
		}
		if again, err := parseExchange(plugins.Volume{Label: string(encode(x.Definition))}); err != nil || again.Partitions != x.Partitions || again.Name != x.Name {
			t.Fatalf("the label became %+v: %v", again, err)
		}
		in := logReader{progress: progress{until: math.MaxUint64}}
		var b beat
		frame, frameErr := plugins.ParseFrame(binary)
		entry := plugins.Entry{Frame: frame}
		if json.Unmarshal([]byte(cursor), &in.at) != nil || json.Unmarshal([]byte(status), &b) != nil || frameErr != nil {
			return
		}
		in.at.Partition = x.Partitions - 1
		commits := new(Client).ledgerOf(x, in.at.Partition)
		in.committed = commits.enter(0, []byte(commit)) == nil
		_, in.total = commits.channel(0, in.at.Partition)
		in.hear(b)
		wire.Seal(&entry.Frame)
		before := in.at
		blocks, _ := in.accept([]plugins.Entry{entry, entry})
		if in.hasAll(); len(blocks) > 1 || in.at.Bytes-before.Bytes > uint64(len(entry.Payload)) {
			t.Errorf("a repeated frame counted twice: %+v after %+v", in.at, before)
		}
	})
}
