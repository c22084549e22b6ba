package embedded

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats-server/v2/server"
)

// ownerFile, in the folder, is the owner as JSON.
const ownerFile = "weir.owner"

// An owner has the settings by which NATS decides whether a folder's streams are its
// own. It deletes or passes over those that are not. The cluster's name and the
// JetStream domain are not among them, and neither is the name of a lone server.
type owner struct {
	Clustered bool `json:"clustered"`
	// These three are set only in a cluster.
	Name          string `json:"server_name,omitempty"`
	SystemAccount string `json:"system_account,omitempty"`
	MaxStore      int64  `json:"max_store,omitempty"`
	// Key is a fingerprint of the key that the files are encrypted with.
	Key string `json:"key_fingerprint,omitempty"`
}

// ownerOf wants settings that NewServer has filled in.
func ownerOf(settings *server.Options) owner {
	o := owner{Key: fingerprint(settings.JetStreamKey)}
	system := cmp.Or(settings.SystemAccount, server.DEFAULT_SYSTEM_ACCOUNT)
	// A leaf node joins the JetStream cluster of its hub if it is told to.
	extends := settings.JetStreamExtHint == "will_extend" &&
		slices.ContainsFunc(settings.LeafNode.Remotes, func(r *server.RemoteLeafOpts) bool { return r.LocalAccount == system })
	if settings.Cluster.Port != 0 || settings.Gateway.Port != 0 || extends {
		o.Clustered, o.Name, o.SystemAccount, o.MaxStore = true, settings.ServerName, system, settings.JetStreamMaxStore
	}
	return o
}

// fingerprint is long enough to tell a mistake, and too short to confirm a guess.
func fingerprint(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:2])
}

// recorded returns the owner that record wrote. A record that was cut off counts as none.
func (f folder) recorded() (o owner, found bool, err error) {
	text, err := os.ReadFile(filepath.Join(string(f), ownerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return o, false, nil
	}
	return o, err == nil && json.Unmarshal(text, &o) == nil, err
}

// A history is what a folder holds, and whose it has been.
type history struct {
	owner
	streams []stream
	// data has the streams that must not be lost.
	data []stream
}

// history asks NATS's files if there is no record. They can only confirm a name, so
// it needs the one that is proposed.
func (f folder) history(next owner) (h history, err error) {
	if h.streams, err = f.streams(); err != nil {
		return h, err
	}
	var found bool
	if h.owner, found, err = f.recorded(); err == nil && !found {
		h.owner, err = f.inferOwner(h.streams, next)
	}
	for _, s := range h.streams {
		// In a cluster, the register also lists the exchanges that other servers hold.
		listsNothing := s.isRegister() && (!h.Clustered || s.isKnownEmpty())
		if !listsNothing && !s.isRemains() {
			h.data = append(h.data, s)
		}
	}
	return h, err
}

// checkOwner refuses settings under which NATS would delete or hide data.
func (f folder) checkOwner(next owner, settings *server.Options) error {
	h, err := f.history(next)
	if err != nil || len(h.data) == 0 {
		return err
	}
	if harm := cmp.Or(h.changeOfRole(next), h.changeOfAccess(next, settings)); harm != "" {
		return fmt.Errorf("the folder %s holds stored data, and %s. Put the old setting back. To move the exchanges, run 'weir backup DIR' "+
			"under the old setting, and 'weir restore DIR' once the new one runs on an empty folder. A server that replaces one of a cluster starts on an empty folder", f, harm)
	}
	return nil
}

// changeOfRole says why NATS would not take the streams for its own, or "".
func (o owner) changeOfRole(next owner) string {
	switch {
	case !o.Clustered && next.Clustered:
		return "belongs to a lone server: as one of a cluster, NATS would delete the data"
	case o.Clustered && !next.Clustered:
		return "belongs to one of a cluster: as a lone server, NATS would leave the data out"
	case o.SystemAccount != next.SystemAccount:
		return fmt.Sprintf("was written with the system_account %q: with %q, NATS would delete the data", o.SystemAccount, next.SystemAccount)
	case o.Name != next.Name && o.Name == "":
		return fmt.Sprintf("its cluster has no server_name %q: under a new name, NATS would delete the data", next.Name)
	case o.Name != next.Name:
		return fmt.Sprintf("belongs to the server_name %q: as %q, NATS would delete the data", o.Name, next.Name)
	default:
		return ""
	}
}

// changeOfAccess says why NATS would keep the streams but not serve them, or "".
func (h history) changeOfAccess(next owner, settings *server.Options) string {
	var size int64
	for _, s := range h.data {
		if !hasJetStream(s.account, settings) {
			return fmt.Sprintf("keeps it in the account %q: with these accounts, that one has no JetStream, and NATS would leave the data out", s.account)
		} else if !s.lacks(server.JetStreamMetaFileKey) && !h.canDecrypt(next, settings) {
			return "is encrypted: without that key, as JetStream's key or prev_key, NATS would leave the data out"
		}
		blocks, _ := s.blocks() // what cannot be read adds nothing
		for _, block := range blocks {
			size += block.Size()
		}
	}
	// The files may be larger than what NATS counts, so a limit that was not lowered passes.
	if next.MaxStore < h.MaxStore && next.MaxStore < size {
		return fmt.Sprintf("it takes %s: with a store limit of %s, this server could not lead, so nothing could be read or deleted",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(next.MaxStore)))
	}
	return ""
}

func (o owner) canDecrypt(next owner, settings *server.Options) bool {
	if o.Key == "" { // which key it was is not known
		return next.Key != "" || settings.JetStreamTpm.KeysFile != ""
	}
	return o.Key == next.Key || next.Key != "" && o.Key == fingerprint(settings.JetStreamOldKey)
}

// hasJetStream reports whether NATS will load an account's streams.
func hasJetStream(name string, settings *server.Options) bool {
	if len(settings.TrustedOperators)+len(settings.TrustedKeys) > 0 { // only the resolver knows the others
		return name != server.DEFAULT_GLOBAL_ACCOUNT
	}
	system := cmp.Or(settings.SystemAccount, server.DEFAULT_SYSTEM_ACCOUNT)
	if name == server.DEFAULT_GLOBAL_ACCOUNT { // which has it only while there is no other
		return !slices.ContainsFunc(settings.Accounts, func(a *server.Account) bool { return a.Name != name && a.Name != system })
	}
	return slices.ContainsFunc(settings.Accounts, func(a *server.Account) bool {
		// An account has no method that tells this before the server runs.
		limits := reflect.ValueOf(a).Elem().FieldByName("jsLimits")
		return a.Name == name && (!limits.IsValid() || !limits.IsZero())
	})
}

// handTo readies the folder for an owner that checkOwner has accepted.
func (f folder) handTo(next owner) error {
	h, err := f.history(next)
	if err != nil {
		return err
	}
	// An empty register, or an old cluster's list of servers, would get in the way of
	// a server in a new role.
	if len(h.data) == 0 && h.changeOfRole(next) != "" {
		if err := os.RemoveAll(f.path()); err != nil {
			return err
		}
	}
	return f.record(next)
}

func (f folder) record(next owner) error {
	if was, found, _ := f.recorded(); found && was == next {
		return nil
	}
	text, _ := json.Marshal(next) // strings and numbers cannot fail
	file, err := os.Create(filepath.Join(string(f), ownerFile))
	if err == nil {
		_, err = file.Write(append(text, '\n'))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	// A server must start on a full disk, or nothing could be deleted. Without the
	// record, NATS's files tell nearly as much.
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil
	}
	return err
}
