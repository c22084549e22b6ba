// Package wire has what live and stored frames share: safe names, the kinds of
// data frame, and the checksum.
package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/plugins"
)

// MaxHead bounds the bytes of a frame other than its payload.
const MaxHead = 768

// The values of a data frame's header Kind.
const (
	KindBlock = "block" // a whole block, or its last fragment
	KindNote  = "note"  // the same for a note, which only some exchanges have; see framing.Note
	KindPart  = "part"  // a fragment with more to come
	KindEnd   = "end"   // no payload; only for a channel whose last block has gone already
)

// Get returns the value of a header, or "".
func Get(f plugins.Frame, name string) string {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}

// Scan reads the numbers of a header, and reports whether it has them all. It passes over
// further ones, which a later release may add.
func Scan(f plugins.Frame, name string, numbers ...*uint64) bool {
	rest := Get(f, name)
	for _, n := range numbers {
		var text string
		var err error
		text, rest, _ = strings.Cut(rest, " ")
		if *n, err = strconv.ParseUint(text, 10, 64); err != nil {
			return false
		}
	}
	return true
}

// Add adds a header.
func Add(f *plugins.Frame, name, value string) {
	f.Headers = append(f.Headers, plugins.Header{Name: name, Value: value})
}

// AddNumber adds a header that holds one or more numbers, with spaces between them.
func AddNumber(f *plugins.Frame, name string, numbers ...uint64) {
	text := make([]byte, 0, 256)
	for _, n := range numbers {
		text = append(strconv.AppendUint(text, n, 10), ' ')
	}
	Add(f, name, string(text[:len(text)-1]))
}

// Seal adds the checksum, after all other headers.
func Seal(f *plugins.Frame) { SealSummed(f, Sum(f.Payload)) }

// Sum hashes a payload, which is the first step of its frame's checksum. It is apart from Seal so that
// it can run while a payload just written is still in the CPU's cache.
func Sum(payload []byte) uint64 { return xxh3.Hash(payload) }

// SealSummed is Seal, given the Sum of the payload.
func SealSummed(f *plugins.Frame, sum uint64) { AddNumber(f, "Checksum", checksum(*f, sum)) }

// Intact reports whether a frame matches its checksum.
func Intact(f plugins.Frame) bool {
	var sum uint64
	return Scan(f, "Checksum", &sum) && sum == checksum(f, Sum(f.Payload))
}

// checksum covers the payload, the channel, and all other headers in the order of
// their names. It is the same in every version, so that a node can tell
// another version from damage. It is XXH3, as CRC-32C can take three times as long.
func checksum(f plugins.Frame, sum uint64) uint64 {
	head := append(append(make([]byte, 0, f.Size()-len(f.Payload)), '\n'), f.Channel...)
	headers := append(make([]plugins.Header, 0, 16), f.Headers...)
	slices.SortFunc(headers, func(a, b plugins.Header) int { return strings.Compare(a.Name, b.Name) })
	for _, h := range headers {
		if h.Name != "Checksum" {
			head = append(append(append(append(head, '\n'), h.Name...), ':'), h.Value...)
		}
	}
	return xxh3.HashSeed(head, sum)
}
