package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/channel/wiring"
	"github.com/weir/weir/internal/columnar/arrowipc"
	"github.com/weir/weir/internal/columnar/sorting"
	"github.com/weir/weir/sinks"
)

// MaxPartitions is the most partitions, and the most producers, of an exchange.
const MaxPartitions = 1 << 16

const (
	maxStoredPartitions = 1 << 14 // a commit lists them all, in one message
	// Each commit of a continuous exchange lists its partitions, and each cursor its producers.
	maxContinuousPartitions, maxContinuousProducers = 1 << 12, 1 << 8
	maxName                                         = 1024
)

// An Exchange joins every producer to every partition. It is plain data: a
// planner sends the same value, as JSON for instance, to every task. Sinks and
// sources keep its slices, which must not change afterwards.
type Exchange struct {
	// Query groups exchanges for budgets and for [Node.Abort], and may be empty.
	// Together with ID it names the exchange, and for a live one the pair is not
	// used again. Both may be any text.
	Query string `json:"query,omitempty"`
	ID    string `json:"id"`
	// Producers has the node of each producer, and Consumers the node that reads each
	// partition. A node may appear several times. In a stored exchange only their
	// lengths count.
	Producers []string `json:"producers"`
	Consumers []string `json:"consumers"`
	// Open takes the place of Producers, for producers that are not known in advance. Any node may
	// start one at any time, with the next number from 0, and readers end once [Node.Seal] has said how
	// many there are. Rows then have no order, markers or watermarks. A node of the first release refuses it.
	Open  bool        `json:"open,omitempty"`
	Route sinks.Route `json:"route,omitzero"`
	// Order declares that each producer sends its rows sorted by time. Sinks check
	// that, and a source merges its producers, so each partition is in that order too.
	Order arrowblock.Order `json:"order,omitempty"`
	// SortBy is Order for rows that are sorted by other columns. A node of the first release
	// refuses an exchange that has it.
	SortBy []arrowblock.SortKey `json:"sort_by,omitempty"`
	// Compression applies to blocks that leave their node. It is off by default, and
	// left out while it saves less than an eighth.
	Compression Compression `json:"compression,omitempty"`
	// FlushInterval takes the place of [Config.FlushInterval] in this exchange.
	FlushInterval time.Duration `json:"flush_interval_ns,omitempty"`

	// These three are for live exchanges. A node of the first release knows neither them nor
	// FlushInterval, and gives [weir.ErrMismatch] to a peer that has one set.

	// Markers lets producers call [sinks.Sink.Mark]. A source yields each marker once, after all
	// rows that were sent before it and before any that were sent after. It cannot go with an order,
	// as a merge would take a producer's later rows before another's earlier ones.
	Markers bool `json:"markers,omitempty"`
	// Watermarks lets producers send watermarks though their rows are in no order. A source yields
	// rows as they come, and between them the least watermark of the producers that are not idle.
	Watermarks bool `json:"watermarks,omitempty"`
	// Attributes lets producers give their sinks [sinks.WithAttributes].
	Attributes bool `json:"attributes,omitempty"`

	// Via is the scheme of the channel type to use, on nodes that have several. It
	// defaults to that of their URL, or for a stored exchange the first with a store.
	Via string `json:"via,omitempty"`
	// NoLocal sends the channels within a node through the channel type too.
	NoLocal bool `json:"no_local,omitempty"`

	// Stored puts the rows in the channel type's store. Producers then need not
	// wait for readers, and any node may run any producer or read any partition,
	// as often as it likes. Each run of a producer is an attempt. The first to
	// finish is the one that readers see; the rest get [weir.ErrSuperseded].
	Stored bool `json:"stored,omitempty"`
	// TTL is how long a stored exchange lasts from its creation. By default it
	// lasts until [Node.Delete].
	TTL time.Duration `json:"ttl_ns,omitempty"`
	// Replicas is how many servers hold a stored exchange. It defaults to three in
	// a cluster. Like TTL, it is set by the first producer to start.
	Replicas int `json:"replicas,omitempty"`

	// Continuous makes a stored exchange with no end, whether or not Stored is set. A producer calls
	// [sinks.Shuffle.Commit] again and again, and each of its runs shuts out the one before, which
	// gets [weir.ErrSuperseded]. It has no order, and is not Open. The first release cannot read it.
	Continuous bool `json:"continuous,omitempty"`
	// RetainFor and RetainBytes have it trim its oldest rows, once they are past either limit. By default
	// it keeps all. The first producer to start sets them, and others give the same or none.
	RetainFor   time.Duration `json:"retain_ns,omitempty"`
	RetainBytes int64         `json:"retain_bytes,omitempty"`
}

// A Compression is one of the codecs of Arrow's IPC format.
type Compression string

// The codecs.
const (
	Uncompressed Compression = ""
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
)

// Name is what the store, the commands and the gateway call a stored exchange:
// Query/ID, or the ID alone if there is no Query.
func (ex Exchange) Name() string {
	if ex.Query == "" {
		return ex.ID
	}
	return ex.Query + "/" + ex.ID
}

// Validate reports what is wrong with an Exchange.
func (ex Exchange) Validate() error {
	var err error
	switch ex = ex.normal(); {
	case ex.ID == "":
		err = errors.New("it needs an ID")
	case len(ex.Name()) > maxName || !utf8.ValidString(ex.Name()):
		return fmt.Errorf("the name of an exchange is UTF-8 text of up to %d bytes", maxName)
	case ex.TTL < 0 || ex.Replicas < 0 || !ex.Stored && (ex.TTL != 0 || ex.Replicas != 0):
		err = errors.New("TTL and Replicas are for a stored exchange, and cannot be negative")
	case ex.RetainFor < 0 || ex.RetainBytes < 0 || !ex.Continuous && (ex.RetainFor != 0 || ex.RetainBytes != 0):
		err = errors.New("RetainFor and RetainBytes are for a continuous exchange, and cannot be negative")
	case ex.Continuous && (ex.Open || ex.order().IsSorted()):
		err = errors.New("a continuous exchange cannot be open or sorted; each producer's rows keep their order all the same")
	case ex.Continuous && (len(ex.Consumers) > maxContinuousPartitions || len(ex.Producers) > maxContinuousProducers):
		err = fmt.Errorf("%w: a continuous exchange has up to %d producers and %d partitions", weir.ErrTooLarge, maxContinuousProducers, maxContinuousPartitions)
	case ex.FlushInterval < 0:
		err = errors.New("FlushInterval cannot be negative")
	case ex.Stored && ex.abilities() != wiring.Abilities{}:
		err = errors.New("a stored exchange keeps only rows: Markers, Watermarks and Attributes are for a live one")
	case ex.order().IsSorted() && ex.Markers:
		err = errors.New("a sorted exchange cannot have Markers: rows on both sides of one could not be kept in order")
	case ex.order().IsSorted() && ex.Watermarks:
		err = errors.New("a sorted exchange has watermarks already; Watermarks is for one with no Order or SortBy")
	case ex.Stored && len(ex.Consumers) > maxStoredPartitions:
		err = fmt.Errorf("%w: the limit on stored partitions is %d", weir.ErrTooLarge, maxStoredPartitions)
	case ex.Open && (len(ex.Producers) > 0 || ex.order().IsSorted() || ex.Markers || ex.Watermarks):
		err = errors.New("an open exchange has no Producers, order, Markers or Watermarks: a reader could not wait for producers that it does not know")
	case len(ex.Producers) == 0 && !ex.Open || len(ex.Consumers) == 0:
		err = errors.New("it needs at least one producer and one partition")
	case max(len(ex.Producers), len(ex.Consumers)) > MaxPartitions:
		err = fmt.Errorf("%w: the limit on producers and on partitions is %d", weir.ErrTooLarge, MaxPartitions)
	case !ex.Stored && (slices.Contains(ex.Producers, "") || slices.Contains(ex.Consumers, "")):
		err = errors.New("a producer or partition has no node name")
	default:
		err = cmp.Or(ex.Route.Validate(len(ex.Consumers)), ex.order().Validate(), arrowipc.Codec(ex.Compression).Validate())
	}
	return ex.wrap(err)
}

// normal sets what other fields imply.
func (ex Exchange) normal() Exchange {
	ex.Stored = ex.Stored || ex.Continuous
	return ex
}

func (ex Exchange) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("exchange %q: %w", ex.Name(), err)
}

// fingerprint lets two ends tell whether they were given the same Exchange. It is
// part of the protocol, so a new field must be left out of the JSON while it is zero.
func (ex Exchange) fingerprint() uint64 {
	text, _ := json.Marshal(ex) // strings and numbers cannot fail
	return xxh3.Hash(text)
}

func (ex Exchange) order() sorting.Order { return sorting.Order{Time: ex.Order, By: ex.SortBy} }

func (ex Exchange) abilities() wiring.Abilities {
	return wiring.Abilities{Markers: ex.Markers, Watermarks: ex.Watermarks, Attributes: ex.Attributes}
}

// isLocal reports whether a channel between two nodes is a shared queue.
func (ex Exchange) isLocal(node, peer string) bool { return node == peer && !ex.NoLocal }

func (ex Exchange) channel(producer, partition int) weir.ChannelID {
	return weir.ChannelID{Query: ex.Query, Exchange: ex.ID, Producer: producer, Partition: partition}
}

// nodes blanks the names in a stored exchange, where they mean nothing.
func (ex Exchange) nodes(names []string) []string {
	if ex.Stored {
		return make([]string, len(names))
	}
	return names
}

// timed reports whether rows are sorted or routed by the time column.
func (ex Exchange) timed() bool {
	return ex.Order != arrowblock.Unsorted || ex.Route.Bucket > 0 || len(ex.Route.Bounds) > 0 && len(ex.Route.Columns) == 0
}
