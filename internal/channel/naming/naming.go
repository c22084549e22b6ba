// Package naming has the names that the commands and the gateway give to the parts of a live
// exchange. They are on the wire, so every release must make the same ones.
//
// Such an exchange has a node for each producer and partition. Each reader learns its shape
// from producer 0, through a further small exchange, which users should never get to see.
package naming

import (
	"strconv"
	"strings"
)

// DefinitionQuery is the query of those small exchanges. The ID of each is its partition.
const DefinitionQuery = "definition"

// ProducerNode returns the node of a producer.
func ProducerNode(exchange string, i int) string { return exchange + "-producer-" + strconv.Itoa(i) }

// PartitionNode returns the node that reads a partition.
func PartitionNode(exchange string, i int) string { return exchange + "-partition-" + strconv.Itoa(i) }

// Defines returns the user's exchange, if a query and ID on a node are those of its definition.
func Defines(query, id, node string) (exchange string, partition int, ok bool) {
	if query != DefinitionQuery {
		return "", 0, false
	}
	partition, err := strconv.Atoi(id)
	if exchange, ok = strings.CutSuffix(node, ProducerNode("", 0)); !ok {
		exchange, ok = strings.CutSuffix(node, PartitionNode("", partition))
	}
	return exchange, partition, ok && err == nil
}
