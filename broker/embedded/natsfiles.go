package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// This file reads what NATS keeps for itself, and has no API for.

// inferOwner is for a folder with no record, as the first release and a stock server
// leave it. The name is next's if the cluster has a server of that name, and else "".
func (f folder) inferOwner(streams []stream, next owner) (o owner, err error) {
	// A lone server's folder has a list of servers too, if it was ever tried in a
	// cluster. But in a cluster the first release gave the register several copies.
	wasAlone := slices.ContainsFunc(streams, func(s stream) bool { return s.isRegister() && s.replicas() == 1 })
	accounts, err := namesIn(f.path())
	if err != nil || wasAlone {
		return o, err
	}
	for _, account := range accounts {
		ids, err := os.ReadFile(f.path(account, "_js_", "_meta_", "peers.idx"))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return o, err
		}
		if !o.Clustered || account == next.SystemAccount {
			o = owner{Clustered: true, SystemAccount: account}
			if bytes.Contains(ids, peerID(next.Name)) {
				o.Name = next.Name
			}
		}
	}
	return o, nil
}

// peerID is what a cluster knows a server by.
func peerID(name string) []byte {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	sum := sha256.Sum256([]byte(name))
	id := sum[:8]
	for i, b := range id {
		id[i] = digits[int(b)%len(digits)]
	}
	return id
}

// replicas returns 0 if the stream's settings are encrypted or damaged.
func (s stream) replicas() int {
	var config server.StreamConfig
	text, err := os.ReadFile(filepath.Join(s.dir, server.JetStreamMetaFile))
	if err != nil || json.Unmarshal(text, &config) != nil {
		return 0
	}
	return config.Replicas
}

// isKnownEmpty reports whether the stream surely has no message. Deleted ones stay
// in its blocks, so it takes the index that NATS writes when it stops. That begins
// with a mark, a version, and the number of messages.
func (s stream) isKnownEmpty() bool {
	const mark = 11
	blocks, err := s.blocks()
	if err != nil || len(blocks) == 0 {
		return err == nil
	}
	path := filepath.Join(s.dir, "msgs", "index.db")
	info, err := os.Stat(path)
	if err != nil || slices.ContainsFunc(blocks, func(block fs.FileInfo) bool { return block.ModTime().After(info.ModTime()) }) {
		return false
	}
	index, _ := os.ReadFile(path)
	return len(index) > 2 && index[0] == mark && index[2] == 0 && s.lacks(server.JetStreamMetaFileKey)
}
