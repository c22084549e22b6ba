package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir"
	"github.com/weir/weir/sinks"
)

// MaxPartitions is the most partitions, and the most producers, of an exchange.
const MaxPartitions = 1 << 16

// An Exchange joins every producer to every partition. It is plain data: a
// planner sends the same value, as JSON for instance, to every task.
type Exchange struct {
	// Query groups exchanges for budgets and for [Node.Abort]. Together with ID
	// it names the exchange, and the pair is not used again. Both may be any text.
	Query string `json:"query"`
	ID    string `json:"id"`
	// Producers has the node of each producer, and Consumers that of each
	// partition. A node may appear several times.
	Producers []string    `json:"producers"`
	Consumers []string    `json:"consumers"`
	Route     sinks.Route `json:"route,omitzero"`
}

// Validate reports what is wrong with an Exchange.
func (ex Exchange) Validate() error {
	var err error
	switch {
	case ex.Query == "" || ex.ID == "":
		err = errors.New("it needs a Query and an ID")
	case len(ex.Producers) == 0 || len(ex.Consumers) == 0:
		err = errors.New("it needs at least one producer and one consumer")
	case max(len(ex.Producers), len(ex.Consumers)) > MaxPartitions:
		err = fmt.Errorf("%w: the limit on producers and on consumers is %d", weir.ErrTooLarge, MaxPartitions)
	case slices.Contains(ex.Producers, "") || slices.Contains(ex.Consumers, ""):
		err = errors.New("a producer or consumer has no node name")
	default:
		err = ex.Route.Validate()
	}
	return ex.wrap(err)
}

func (ex Exchange) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("exchange %q of query %q: %w", ex.ID, ex.Query, err)
}

// fingerprint lets two ends tell whether they were given the same Exchange.
func (ex Exchange) fingerprint() uint64 {
	text, _ := json.Marshal(ex) // strings and numbers cannot fail
	return xxh3.Hash(text)
}

func (ex Exchange) channel(producer, partition int) weir.ChannelID {
	return weir.ChannelID{Query: ex.Query, Exchange: ex.ID, Producer: producer, Partition: partition}
}
