package direct

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"time"

	"github.com/weir/weir/plugins/internal/mesh"
)

// A peer is what this node knows of another. The Transport's lock guards it.
type peer struct {
	private *ecdh.PrivateKey // made for this pair alone
	ours    announcement
	receipt string // what the peer says once it has heard ours

	theirs announcement // the latest; zero if it offers no direct path
	token  string       // from both keys; empty while the two cannot link

	heardAt, relayedAt time.Time // of the last control frames through the broker, from it and to it
	dialling           bool
	retry              retry
}

// peer returns the entry of a node, which it makes if there is none. It needs mu.
func (t *Transport) peer(node string) *peer {
	p := t.peers[node]
	if p == nil {
		private, _ := ecdh.X25519().GenerateKey(rand.Reader) // the system's randomness never fails
		key := encoding.EncodeToString(private.PublicKey().Bytes())
		p = &peer{
			private: private, ours: announcement{address: t.address, key: key, fingerprint: t.fingerprint},
			receipt: receiptFor(key), heardAt: time.Now(),
		}
		t.peers[node] = p
	}
	return p
}

// Announce returns the text to send through the broker with a control frame for a node.
func (t *Transport) Announce(node string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peer(node)
	p.relayedAt = time.Now()
	return p.ours.String()
}

func (t *Transport) isRelayDue(node string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.peer(node).relayedAt) >= relayEvery
}

// Hear takes the text that came through the broker with a control frame from a node, which
// is empty if that has no direct path. It must not be called after Close has begun.
//
// All dials start here. Nodes that share a channel keep sending control frames, so no timer is
// needed, and a node that has gone is left alone.
func (t *Transport) Hear(node, text string) {
	theirs, now := parseAnnouncement(text), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !mesh.IsName(node) || theirs.key == "" && t.peers[node] == nil {
		return
	}
	p := t.peer(node)
	if theirs.key != p.theirs.key {
		t.meet(node, p, theirs)
	}
	p.theirs, p.heardAt = theirs, now
	if linked := t.observe(node, p, now); !linked && p.token != "" && theirs.heard == p.receipt && !p.dialling && p.retry.isDue(now) {
		p.dialling = true
		t.running.Go(func() { t.dial(node, p) })
	}
}

// meet starts afresh with a node that is new, has restarted, or had forgotten this one.
func (t *Transport) meet(node string, p *peer, theirs announcement) {
	t.mesh.Drop(node)
	p.token, p.ours.heard, p.retry = "", "", retry{}
	switch token, err := agree(p.private, theirs.key); {
	case err != nil: // it offers no direct path
	case (theirs.fingerprint == "") != (t.fingerprint == ""):
		t.logger.Info("no direct link, as only one of the two nodes reaches the broker over TLS", "peer", node)
	default:
		p.token, p.ours.heard = token, receiptFor(theirs.key)
	}
}

// observe reports whether both connections with a node are up, and notes any change.
func (t *Transport) observe(node string, p *peer, now time.Time) (linked bool) {
	data, control := t.mesh.Connected(node)
	switch linked = data && control; {
	case linked && !p.retry.isUp():
		p.retry.linked(now)
		t.logger.Info("frames go direct", "peer", node)
	case !linked && p.retry.isUp():
		p.retry.failed(now)
		t.logger.Info("the direct link has ended; frames go through the broker", "peer", node)
	}
	return linked
}

func (t *Transport) dial(node string, p *peer) {
	err := t.mesh.Connect(t.life, node)
	t.mu.Lock()
	defer t.mu.Unlock()
	p.dialling = false
	if now := time.Now(); !t.observe(node, p, now) && t.life.Err() == nil {
		if p.retry.pause == 0 { // once is enough, as a firewall may keep it so for good
			t.logger.Info("a direct link could not be dialled; unless the peer dials, frames go through the broker", "peer", node, "error", err)
		}
		p.retry.failed(now)
	}
}

// find tells the mesh where to dial.
func (t *Transport) find(_ context.Context, node string) (mesh.Contact, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[node]
	if p == nil || p.token == "" {
		return mesh.Contact{}, mesh.ErrAbsent
	}
	contact := mesh.Contact{Address: p.theirs.address}
	if t.fingerprint != "" {
		contact.TLS = mesh.Pinned(p.theirs.fingerprint)
	}
	return contact, nil
}

// tokenFor gives a node that has not announced itself a token that nobody can prove.
func (t *Transport) tokenFor(node string) (token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.peers[node]; p != nil {
		token = p.token
	}
	return cmp.Or(token, rand.Text())
}

// forget drops the keys and links of the nodes that the broker has long brought no word from.
func (t *Transport) forget(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for node, p := range t.peers {
		if now.Sub(p.heardAt) > forgetAfter {
			delete(t.peers, node)
			t.mesh.Drop(node)
		}
	}
}
