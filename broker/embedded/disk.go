package embedded

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// A lone server checks its limit just before it writes, so its reserve only has to
	// last from one look at the disk to the next.
	loneReserve = 64 << 20
	// A cluster checks when it accepts a message. Each member then writes it twice, to
	// a Raft log and to the stream, and the members may share a disk.
	clusterReserve = 512 << 20
	// elbowRoom is enough for a server to start, and to delete.
	elbowRoom = 4 << 20

	// fastestWrites, in bytes a second, is how fast the free space is taken to shrink.
	fastestWrites               = 4 << 30
	shortestPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	// restartEvery keeps a fault that a restart does not cure from taking all the time.
	restartEvery = 5 * time.Second
)

// space describes a disk, in bytes.
type space struct{ free, size int64 }

// headroom is what may still be written. It is negative once the reserve is touched.
func (s space) headroom(clustered bool) int64 {
	if clustered {
		return s.free - min(clusterReserve, s.size/3)
	}
	return s.free - min(loneReserve, s.size/4)
}

// A diskGuard keeps the disk from filling up under NATS, which does not get over a
// failed write: the stream falls silent for good, or JetStream shuts down. While
// little is free the guard has NATS refuse writes, and reads and deletes go on. If
// a write fails all the same, it restarts NATS once there is room.
type diskGuard struct {
	*Server
	refusing  bool
	restarted time.Time
}

func (g *diskGuard) watch(ctx context.Context, pause time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			pause = g.look(ctx)
		}
	}
}

// look does what the free space calls for, and returns how long the next look can wait.
func (g *diskGuard) look(ctx context.Context) time.Duration {
	disk, err := diskSpace(string(g.folder))
	if err != nil || disk.size == 0 { // some file systems do not tell
		return longestPause
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	current := g.current.Load()
	headroom := disk.headroom(current.JetStreamIsClustered())

	// A server that still answers waits for all of its reserve. One that does not
	// has to come back sooner, or nobody could delete anything.
	hasRoom := headroom > 0 || !current.JetStreamEnabled() && disk.free > elbowRoom
	if hasRoom && time.Since(g.restarted) > restartEvery && current.isDamaged() {
		g.restart(ctx)
		current = g.current.Load()
	}

	full := headroom <= 0 || current.log.writeFailed.Load()
	if full || g.refusing { // again and again, since a reload or a restart resets the limit
		limitWrites(current, full)
	}
	if free := humanize.IBytes(uint64(disk.free)); full && !g.refusing {
		g.log.Warn("the disk is nearly full, so writes are refused; delete exchanges, or free some space", "folder", g.folder, "free", free)
	} else if !full && g.refusing {
		g.log.Info("the disk has room again", "folder", g.folder, "free", free)
	}
	g.refusing = full
	return min(max(time.Duration(float64(headroom)/fastestWrites*float64(time.Second)), shortestPause), longestPause)
}

// isDamaged reports whether a full disk has done what only a restart undoes.
func (i *instance) isDamaged() bool {
	if i.log.changeMissed.Load() && (!i.JetStreamIsClustered() || i.Healthz(nil).Error == "") {
		i.log.changeMissed.Store(false) // the stream has since been deleted, or changed again
	}
	return i.log.writeFailed.Load() || i.log.changeMissed.Load()
}

func (g *diskGuard) restart(ctx context.Context) {
	g.log.Warn("restarting NATS, to make up for writes that found the disk full")
	g.current.Load().stop()
	if err := g.run(ctx); err != nil && ctx.Err() == nil {
		g.log.Error("NATS did not start, and will be tried again", "error", err)
		g.current.Load().log.writeFailed.Store(true)
	}
	g.restarted = time.Now()
}

// limitWrites goes through the account's limit. Past the server's own limit, a member
// of a cluster gives up leading its streams, and they can be neither read nor deleted.
func limitWrites(i *instance, full bool) {
	const none = -1
	limits := server.JetStreamAccountLimits{
		MaxMemory: none, MaxStore: none, MaxStreams: none, MaxConsumers: none,
		MaxAckPending: none, MemoryMaxStreamBytes: none, StoreMaxStreamBytes: none,
	}
	if full {
		limits.MaxStore = 0
	}
	// It fails only where nothing is written anyway: the account has no JetStream,
	// or the server's own limit is used up.
	_ = i.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits})
}
