package monitor

import (
	"fmt"

	"github.com/weir/weir"
)

// A holder is the sinks or the sources of one exchange, on one node.
type holder struct {
	query, exchange string
	role            weir.Role
}

func holderOf(e weir.EndStats) holder {
	return holder{e.Channels[0].Query, e.Channels[0].Exchange, e.Role}
}

// exhaustedBudgets names, for each holder, a budget that other exchanges have used up.
// If its own rows fill the budget, that is only a sign of something else.
//
// Ends that wait get three quarters of a budget at most, and whole frames seldom fill those.
func exhaustedBudgets(s weir.Snapshot) map[holder]string {
	used, queries, names := map[holder]int64{}, map[string]weir.QueryStats{}, map[holder]string{}
	for _, q := range s.Queries {
		queries[q.Query] = q
	}
	for _, e := range s.Ends {
		if len(e.Channels) > 0 {
			used[holderOf(e)] += e.Memory.Used
		}
	}
	for h, own := range used {
		node, query, field := s.Send, queries[h.query].Send, "SendMemory"
		if h.role == weir.RoleSource {
			node, query, field = s.Receive, queries[h.query].Receive, "ReceiveMemory"
		}
		name := fmt.Sprintf("%s on node %q", field, s.Node)
		if s.Node == "" {
			name = field + " on a node with no name (a gateway's comes from `weir serve --max-memory`)"
		}
		if node.Used-own > node.Limit/3*2 {
			names[h] = name
		} else if query.Used-own > query.Limit/3*2 {
			names[h] = "the query's share of " + name
		}
	}
	return names
}
