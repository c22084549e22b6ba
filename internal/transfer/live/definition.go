package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir"
	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/channel/naming"
	"github.com/weir/weir/sinks"
)

// definition is all that the name leaves open.
type definition struct {
	Producers   int                  `json:"producers"`
	Partitions  int                  `json:"partitions"`
	Route       sinks.Route          `json:"route"`
	Order       arrowblock.Order     `json:"order,omitempty"`
	SortBy      []arrowblock.SortKey `json:"sort_by,omitempty"`
	Compression broker.Compression   `json:"compression,omitempty"`
}

func (d definition) exchange(name string) broker.Exchange {
	ex := broker.Exchange{ID: name, Route: d.Route, Order: d.Order, SortBy: d.SortBy, Compression: d.Compression}
	for i := range d.Producers {
		ex.Producers = append(ex.Producers, ProducerNode(name, i))
	}
	for i := range d.Partitions {
		ex.Consumers = append(ex.Consumers, naming.PartitionNode(name, i))
	}
	return ex
}

var definitionSchema = arrow.NewSchema([]arrow.Field{{Name: "json", Type: arrowblock.Text}}, nil)

func definitionExchange(name string, partition int) broker.Exchange {
	return broker.Exchange{
		Query: naming.DefinitionQuery, ID: fmt.Sprint(partition),
		Producers: []string{ProducerNode(name, 0)}, Consumers: []string{naming.PartitionNode(name, partition)},
	}
}

// announce offers the definition to the reader of each partition, until node closes.
func announce(node *broker.Node, name string, d definition) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	builder, err := arrowblock.NewBuilder(definitionSchema, arrowblock.BuilderConfig{})
	if err != nil {
		return err
	}
	defer builder.Release()
	if err := builder.Append(string(text)); err != nil {
		return err
	}
	block := builder.Build()
	defer block.Release()
	for partition := range d.Partitions {
		sink, err := node.Sink(definitionExchange(name, partition), 0, definitionSchema)
		if err != nil {
			return err
		}
		if err := sink.TrySend(block); err != nil {
			return err
		}
		sink.CloseSend()
	}
	return nil
}

// adopt waits for the definition, on the node of a partition.
func adopt(ctx context.Context, node *broker.Node, name string, partition int) (broker.Exchange, error) {
	source, err := node.Source(definitionExchange(name, partition), 0)
	if err != nil {
		return broker.Exchange{}, err
	}
	defer source.Close()
	block, err := source.Next(ctx)
	if channel := new(weir.ChannelError); errors.As(err, &channel) {
		return broker.Exchange{}, fmt.Errorf("exchange %q, producer 0: %w", name, channel.Err)
	} else if err != nil {
		return broker.Exchange{}, err
	}
	defer block.Release()
	var d definition
	if !block.Schema().Equal(definitionSchema) || json.Unmarshal([]byte(block.Column(0).(*array.String).Value(0)), &d) != nil ||
		max(d.Producers, d.Partitions) > broker.MaxPartitions {
		return broker.Exchange{}, fmt.Errorf("%w: the definition of exchange %q cannot be read", weir.ErrCorrupt, name)
	}
	return d.exchange(name), nil
}
