package cli

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	defaultMemory = 1 << 30
	// containerShare leaves room for the program's code, and for the bursts that a
	// collector's soft limit does not stop.
	containerShare = 0.5
	// maxGarbage is where collecting less often no longer pays.
	maxGarbage = 128 << 20
)

// limitMemory sets the collector's limit, and returns what this process plans with.
// The file store caches whole blocks for as long as the collector lets it.
func limitMemory(flag size) int64 {
	if flag == 0 && os.Getenv("GOMEMLIMIT") != "" { // which the runtime has applied
		if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
			return limit
		}
		return defaultMemory // it is "off"
	}
	limit := int64(flag)
	if limit == 0 {
		limit = memoryWithin(memlimit.FromCgroup)
	}
	debug.SetMemoryLimit(limit)
	return limit
}

// memoryWithin returns the limit for a process in a container, or in none.
func memoryWithin(container memlimit.Provider) int64 {
	share, err := memlimit.ApplyRatio(container, containerShare)()
	if err != nil || share == 0 {
		return defaultMemory
	}
	return int64(min(share, defaultMemory))
}

// paceCollector has the collector wait for more garbage than it would, until ctx ends, unless
// $GOGC is set. A server that passes live rows on keeps a few megabytes alive, and allocates
// every frame twice. Go collects whenever the heap has doubled, which is then hundreds of times a second.
func paceCollector(ctx context.Context, limit int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var pace func(struct{})
	pace = func(struct{}) {
		if ctx.Err() == nil {
			metrics.Read(live)
			debug.SetGCPercent(growthPercent(int64(live[0].Value.Uint64()), limit))
			runtime.AddCleanup(new(*byte), pace, struct{}{}) // runs after the next collection
		}
	}
	pace(struct{}{})
}

// growthPercent is the GOGC that lets a heap grow by an eighth of the limit, up to maxGarbage, or double
// if that is more.
func growthPercent(live, limit int64) int {
	const leastHeap = 4 << 20 // the runtime paces a smaller one as if it had this size
	return int(max(100, 100*min(limit/8, maxGarbage)/max(live, leastHeap)))
}
