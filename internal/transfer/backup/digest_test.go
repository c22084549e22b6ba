package backup

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/columnar/gather"
	"github.com/weir/weir/internal/testkit"
)

func TestADigestGoesByRowsAndNotByBlocks(t *testing.T) {
	sum := func(batches ...arrow.Record) xxh3.Uint128 {
		d := newDigest()
		for _, rec := range batches {
			testkit.Check(t, d.add(rec))
		}
		return d.sum()
	}
	const rows = 20
	mem := memory.DefaultAllocator
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		schema := testkit.RandomSchema(rng)
		rec, cut := testkit.Random(mem, schema, rows, rng), 1+rng.IntN(rows-1)
		if sum(rec) != sum(gather.Copy(rec, gather.Span(0, cut), mem), rec.NewSlice(int64(cut), rows)) {
			t.Fatalf("seed %d, %s: the same rows differ once they are cut at %d", seed, schema, cut)
		}
		spelled := testkit.Rows(rec)
		for i := range int64(rows - 1) {
			if spelled[i] != spelled[i+1] && sum(rec.NewSlice(i, i+1)) == sum(rec.NewSlice(i+1, i+2)) {
				t.Fatalf("seed %d, %s: %q has the digest of %q", seed, schema, spelled[i], spelled[i+1])
			}
		}
	}
}
