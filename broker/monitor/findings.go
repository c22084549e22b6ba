package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/support/english"
)

// A Finding is one thing that holds an exchange back. An exchange has at most one of each Kind.
type Finding struct {
	Kind Kind `json:"kind"`
	// Producers and Partitions are those to blame, where any are.
	Producers  []int `json:"producers,omitempty"`
	Partitions []int `json:"partitions,omitempty"`
	// Text says what is wrong, and what to do. Its wording may change.
	Text string `json:"text"`
	// Silence is for the kind Silent, and is that of the first to be given up.
	Silence
}

// A Kind is a sort of Finding.
type Kind string

// The kinds, in the order in which they are listed. docs/monitoring.md has their rules.
const (
	Failed       Kind = "failed"
	Silent       Kind = "silent"
	MissingPeer  Kind = "missing-peer"
	Stall        Kind = "stall"
	BudgetUsedUp Kind = "budget-used-up"
	SlowLink     Kind = "slow-link"
	SlowReader   Kind = "slow-reader"
	SlowProducer Kind = "slow-producer"
	HotPartition Kind = "hot-partition"
)

var kindOf = map[reason]Kind{
	unaware: Failed, silentTask: Silent, cutOff: Silent,
	missingStore: MissingPeer, missingTask: MissingPeer, missingExchange: MissingPeer, noSuchPartition: MissingPeer,
	unread: Stall, stopped: Stall, sendBudget: BudgetUsedUp, receiveBudget: BudgetUsedUp,
	slowStore: SlowLink, slowLink: SlowLink, slowReader: SlowReader, slowProducer: SlowProducer,
}

// A charge is the tasks that have one role and one verdict. It makes one sentence of a Finding.
type charge struct {
	*exchange
	verdict
	role    weir.Role
	indexes []int
	nodes   []string
}

func (x *exchange) charges(all verdicts) (charges []*charge) {
	tasks := slices.SortedFunc(maps.Keys(all), func(a, b task) int {
		return cmp.Or(cmp.Compare(all[a].reason, all[b].reason), cmp.Compare(a.role, b.role), cmp.Compare(all[a].detail, all[b].detail), a.index-b.index)
	})
	var c *charge
	for _, t := range tasks {
		v := all[t]
		if c == nil || c.reason != v.reason || c.role != t.role || c.detail != v.detail {
			c = &charge{exchange: x, verdict: v, role: t.role}
			charges = append(charges, c)
		}
		if c.indexes, c.Silence = append(c.indexes, t.index), sooner(c.Silence, v.Silence); v.node != "" {
			c.nodes = append(c.nodes, v.node)
		}
	}
	return charges
}

func sooner(a, b Silence) Silence {
	if a.Silent == 0 || b.GiveUpIn < a.GiveUpIn {
		return b
	}
	return a
}

func (x *exchange) findings(all verdicts) []Finding {
	findings := []Finding{}
	for _, c := range x.charges(all) {
		if n := len(findings); n > 0 && findings[n-1].Kind == kindOf[c.reason] {
			findings[n-1].Text += "; and " + c.text()
		} else {
			findings = append(findings, Finding{Kind: kindOf[c.reason], Text: c.text()})
		}
		f := &findings[len(findings)-1]
		if f.Silence = sooner(f.Silence, c.Silence); c.role == weir.RoleSink {
			f.Producers = slices.Sorted(slices.Values(append(f.Producers, c.indexes...)))
		} else {
			f.Partitions = slices.Sorted(slices.Values(append(f.Partitions, c.indexes...)))
		}
	}
	return append(findings, x.hotPartition()...)
}

func (c *charge) text() string {
	who := english.Numbered("producer", c.indexes)
	tasks := who
	if c.role == weir.RoleSource {
		who = english.Numbered("partition", c.indexes)
		tasks = c.number("the reader of ", "the readers of ") + who
	}
	is, has, it := c.number("is", "are"), c.number("has", "have"), c.number("it", "them")
	silence := fmt.Sprintf("for %s, and will be given up in %s", c.Silent.Round(time.Second), c.GiveUpIn.Round(time.Second))
	switch c.reason {
	case unaware:
		return fmt.Sprintf("it has failed, which %s will find at the next block; `weir top --ended` has the cause", tasks)
	case silentTask:
		return fmt.Sprintf("%s%s %s been silent %s%s", tasks, c.onNodes(), has, silence, c.afterSilence())
	case cutOff:
		return fmt.Sprintf("%s%s can be asked, but the channels to %s have been silent %s; look at the network and the broker", tasks, c.onNodes(), it, silence)
	case missingStore:
		return fmt.Sprintf("the store has not answered %s; check its servers with `weir health`", who)
	case missingTask:
		start := c.advice("start "+it+c.onNodes(), "run "+c.command())
		if c.role == weir.RoleSource {
			return fmt.Sprintf("no reader of %s has appeared; %s", who, start)
		}
		return fmt.Sprintf("readers wait for %s to appear; %s", who, start)
	case missingExchange:
		return fmt.Sprintf("a reader waits for it to exist; run %s, or read a live one with %s", c.run("send", ""), c.run("recv", "--live"))
	case noSuchPartition:
		return fmt.Sprintf("a reader waits for %s, but the last is %d; stop %s", who, c.Partitions-1, c.command())
	case unread:
		return fmt.Sprintf("nothing moves: producers wait for %s to be read, while another reader waits for them; %s", who,
			c.advice("read all partitions at the same time, or use a stored exchange", "look at what reads the output of "+c.command()))
	case stopped:
		return fmt.Sprintf("%s %s stopped taking rows, which holds producers back; %s", tasks, has,
			c.advice("see what it waits for: all partitions must be read at the same time", "look at what reads the output of "+c.command()))
	case sendBudget:
		return fmt.Sprintf("other exchanges have used up %s, which holds back %s; raise it, or see to their readers", c.detail, who)
	case receiveBudget:
		return fmt.Sprintf("other exchanges have used up %s, which starves %s; raise it, or have them read", c.detail, who)
	case slowStore:
		return fmt.Sprintf("the store is slow to take the rows of %s; look at its disks and its network", who)
	case slowLink:
		return fmt.Sprintf("the %s link to %s is slow: rows are sent and the reader waits; look at the network and the broker%s", c.detail, who,
			c.advice("", ", or use "+c.run("send", "--live --compress lz4")))
	case slowReader:
		return fmt.Sprintf("%s %s slow, and %s producers back; %s", tasks, is, c.number("holds", "hold"), c.advice("speed "+it+" up, or add partitions",
			fmt.Sprintf("speed up what reads the output of %s, or share the work with %s", c.command(), c.run("send", fmt.Sprint("--live --partitions ", 2*c.Partitions)))))
	default:
		return fmt.Sprintf("readers wait for %s; %s", who, c.advice("its sink has room, so look at what feeds it", "look at the input of "+c.command()))
	}
}

func (c *charge) number(one, several string) string {
	if len(c.indexes) == 1 {
		return one
	}
	return several
}

func (x *exchange) advice(forPrograms, forCommands string) string {
	if x.commands {
		return forCommands
	}
	return forPrograms
}

// onNodes is left out for the commands, whose nodes are named after their tasks.
func (c *charge) onNodes() string {
	switch nodes := slices.Compact(slices.Sorted(slices.Values(c.nodes))); {
	case len(nodes) == 0 || c.commands:
		return ""
	case len(nodes) == 1:
		return fmt.Sprintf(" on node %q", nodes[0])
	default:
		return fmt.Sprintf(" on node %q and %d more", nodes[0], len(nodes)-1)
	}
}

func (c *charge) afterSilence() string {
	switch {
	case !c.Stored:
		return ", which fails the exchange" + c.advice("", "; see whether "+c.command()+" still runs")
	case c.commands && c.Continuous && c.role == weir.RoleSource:
		return "; started again with the same --reader, " + c.run("recv", "") + " goes on where it left off"
	case c.commands:
		return "; unless it still runs, start " + c.command() + " again"
	default:
		return ""
	}
}

// command returns the one that runs the tasks.
func (c *charge) command() string {
	var flags []string
	if !c.Stored {
		flags = append(flags, "--live")
	} else if c.Continuous && c.role == weir.RoleSink {
		flags = append(flags, "--continuous")
	}
	index, each := c.number(fmt.Sprint(c.indexes[0]), "N"), c.number("", " for each")
	switch {
	case c.role == weir.RoleSink && c.Producers > 1:
		flags = append(flags, fmt.Sprintf("--producer %s --producers %d", index, c.Producers))
		return c.run("send", strings.Join(flags, " ")) + each
	case c.role == weir.RoleSink:
		return c.run("send", strings.Join(flags, " "))
	case len(c.indexes) == c.Partitions && c.reason != noSuchPartition:
		return c.run("recv", strings.Join(flags, " "))
	default:
		return c.run("recv", strings.Join(append(flags, "--partition "+index), " ")) + each
	}
}

var plainWord = regexp.MustCompile(`^[\w./:@+,=-]+$`)

// run spells a command for the exchange, so that it can be pasted into a shell whatever the name.
func (x *exchange) run(verb, flags string) string {
	name := x.Name()
	if !plainWord.MatchString(name) {
		name = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	words := []string{"weir", verb, name, flags}
	if strings.HasPrefix(x.Name(), "-") {
		words = []string{"weir", verb, flags, "--", name}
	}
	return "`" + strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ") + "`"
}

func (x *exchange) hotPartition() []Finding {
	var all weir.Stats
	for _, l := range x.links {
		all.Channels = append(all.Channels, weir.ChannelStats{ChannelID: l.ChannelID, Rows: x.routed(l)})
	}
	// Other routes are uneven by design, for a while or for good.
	partition, share, hot := all.HotPartition()
	if !hot || x.Route != "hash" && x.Route != "custom" {
		return nil
	}
	text := fmt.Sprintf("partition %d is hot, with %.0f%% of the rows; a key with more distinct values would spread them%s",
		partition, 100*share, x.advice("", ": "+x.run("send", "--by COLUMN")))
	return []Finding{{Kind: HotPartition, Partitions: []int{partition}, Text: text}}
}
