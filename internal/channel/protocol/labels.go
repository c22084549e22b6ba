package protocol

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/channel/wire"
)

// A Spec describes a channel to the node at one of its ends.
type Spec struct {
	ID weir.ChannelID
	// Peer is the name of the node at the other end.
	Peer string
	// PeerToken is that node's name on the wire. It is set only if nothing else is known of the name.
	PeerToken string
	// Fingerprint sums up the exchange. Both ends must have the same.
	Fingerprint uint64
}

// Label returns a channel's name on the wire.
func Label(id weir.ChannelID) string {
	return fmt.Sprintf("%s.%s.%d.%d", wire.Token(id.Query), wire.Token(id.Exchange), id.Producer, id.Partition)
}

// PartitionLabel returns what the labels of all channels into one source have in common.
func PartitionLabel(id weir.ChannelID) string {
	return wire.Token(id.Query) + "." + wire.Token(id.Exchange) + "." + strconv.Itoa(id.Partition)
}

// splitLabel returns a label's PartitionLabel and producer, or false if it is no label.
func splitLabel(label string) (partition string, producer int, ok bool) {
	parts := strings.Split(label, ".")
	if len(parts) != 4 {
		return "", 0, false
	}
	producer, err := strconv.Atoi(parts[2])
	return parts[0] + "." + parts[1] + "." + parts[3], producer, err == nil && parts[2] == strconv.Itoa(producer)
}

func queryOf(label string) string {
	query, _, _ := strings.Cut(label, ".")
	return query
}
