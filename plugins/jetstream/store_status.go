package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// silentFor is how long a leader may not have heard from a replica, which reports every second,
// before that counts as missing. The server's own verdict takes ten seconds.
const silentFor = 3 * time.Second

// maxLag is how many messages a replica may be behind, and still count.
const maxLag = 64

// missingFrom returns the servers of a stream that are down, or catching up.
func missingFrom(info *natsjs.StreamInfo) (names []string) {
	if info.Cluster == nil {
		return nil
	}
	for _, peer := range info.Cluster.Replicas {
		// Under load a healthy replica is often a few messages behind, and then not "current".
		behind := !peer.Current && peer.Lag > maxLag
		neverHeard := peer.Active == 0 && !peer.Current
		if peer.Offline || peer.Active > silentFor || behind || neverHeard {
			names = append(names, peer.Name)
		}
	}
	return names
}

// Status goes by the servers of the register. Those are all that an ordinary user can learn of.
func (s *store) Status(ctx context.Context) (plugins.StoreStatus, error) {
	register, err := s.openRegister(ctx, 3)
	switch {
	case err == nil && register.Config.Replicas > 1:
		return plugins.StoreStatus{Servers: register.Config.Replicas, Missing: missingFrom(register)}, nil
	case err == nil:
		return plugins.StoreStatus{Servers: 1}, nil
	case errors.Is(err, plugins.ErrPermanent), errors.Is(err, plugins.ErrStoreFull), codeOf(err) == codeNoPeers:
		return plugins.StoreStatus{}, nil // there is none yet, and this user cannot make it
	default:
		return plugins.StoreStatus{}, err
	}
}

// hasQuorum is a check that a leader fails soon after it is cut off, where hasLeader may take it
// twenty seconds.
func (s *store) hasQuorum() check {
	return check{"STREAM.INFO." + s.register, func(answer []byte) bool {
		var register natsjs.StreamInfo
		if err := errorIn(answer); err != nil {
			return errors.Is(err, natsjs.ErrStreamNotFound)
		}
		return json.Unmarshal(answer, &register) == nil && 2*len(missingFrom(&register)) < register.Config.Replicas
	}}
}

// checkVersion refuses a server that would drop a stream's label.
func (s *store) checkVersion() error {
	if s.conn.isDown.Load() {
		return s.conn.down()
	}
	if s.isBefore(10) {
		return errTooOld(s.conn.ConnectedServerVersion())
	}
	return nil
}

// isBefore reports whether the server is known to be older than 2.minor.
func (s *store) isBefore(minor int) bool {
	var ownMajor, ownMinor int
	_, err := fmt.Sscanf(s.conn.ConnectedServerVersion(), "%d.%d", &ownMajor, &ownMinor)
	return err == nil && ownMajor == 2 && ownMinor < minor
}

func errTooOld(version string) error {
	return plugins.Permanent(fmt.Errorf("%w: stored exchanges need nats-server 2.10 or later, and this is %s", errors.ErrUnsupported, version))
}
