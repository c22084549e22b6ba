package cli

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	defaultMemory = 1 << 30
	// containerShare leaves room for the program's code, and for the bursts that a
	// collector's soft limit does not stop.
	containerShare = 0.5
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
