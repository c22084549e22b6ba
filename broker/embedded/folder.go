package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

// A folder is a server's data. NATS lays it out so:
//
//	jetstream/ACCOUNT/streams/STREAM/meta.inf, meta.sum   a stream's settings, and their checksum
//	jetstream/ACCOUNT/streams/STREAM/msgs/*.blk           its messages
//	jetstream/SYSTEM_ACCOUNT/_js_/_meta_/peers.idx        in a cluster, the ids of its servers
type folder string

// claimDir locks a folder, since two servers would ruin each other's files. If
// there is none it makes one, as JetStream's default is shared by all.
func claimDir(dir *string) (release func() error, err error) {
	if *dir == "" {
		*dir, err = os.MkdirTemp("", "weir-nats-")
		temporary := *dir
		return func() error { return os.RemoveAll(temporary) }, err
	}
	if err := os.MkdirAll(*dir, 0o750); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(*dir, "weir.lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another server is using %s; stop it, or choose another folder", *dir)
	}
	return lock.Unlock, err
}

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), server.JetStreamStoreDir, filepath.Join(names...))
}

// namesIn lists a folder that need not exist. One that cannot be read is an error,
// and must not pass for empty.
func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		// NATS puts a dot before the name of what it is deleting, and finishes that itself.
		if !entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// A stream is the folder of one.
type stream struct{ account, name, dir string }

func (f folder) streams() (all []stream, err error) {
	accounts, err := namesIn(f.path())
	if err != nil {
		return nil, err
	}
	for _, account := range accounts {
		names, err := namesIn(f.path(account, "streams"))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			all = append(all, stream{account, name, f.path(account, "streams", name)})
		}
	}
	return all, nil
}

// The names of Weir's streams, under any prefix: one for each stored exchange, and
// the register that lists them.
var (
	exchangeName = regexp.MustCompile(`^[A-Z][A-Z0-9-]*_STORE_`)
	registerName = regexp.MustCompile(`^[A-Z][A-Z0-9-]*_NAMES$`)
)

func (s stream) isRegister() bool { return registerName.MatchString(s.name) }

func (s stream) lacks(file string) bool {
	_, err := os.Stat(filepath.Join(s.dir, file))
	return errors.Is(err, fs.ErrNotExist)
}

// blocks describes the files of messages.
func (s stream) blocks() (blocks []fs.FileInfo, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "msgs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && filepath.Ext(entry.Name()) == ".blk" && info.Size() > 0 {
			blocks = append(blocks, info)
		}
	}
	return blocks, err
}

// isRemains reports whether this is what a kill has left of one of Weir's streams.
// NATS begins a deletion by removing meta.inf, and a creation by writing it and then
// meta.sum. If the two merely disagree, the stream is whole, and a client revives it.
func (s stream) isRemains() bool {
	switch {
	case !exchangeName.MatchString(s.name) && !s.isRegister():
		return false
	case s.lacks(server.JetStreamMetaFile):
		return true
	case !s.lacks(server.JetStreamMetaFileSum):
		return false
	}
	blocks, err := s.blocks()
	return err == nil && len(blocks) == 0
}

// removeRemains removes what NATS would keep for good, and fail its health check over.
func (f folder) removeRemains(log *slog.Logger) error {
	streams, err := f.streams()
	for _, s := range streams {
		if s.isRemains() {
			log.Info("removing a stream whose creation or deletion was cut off", "stream", s.name)
			err = errors.Join(err, os.RemoveAll(s.dir))
		}
	}
	return err
}
