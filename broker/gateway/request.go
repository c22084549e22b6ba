package gateway

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/channel/stored"
	"github.com/weir/weir/sources"
)

// A request asks for the rows of a partition. As JSON it is a Flight ticket.
type request struct {
	Name string `json:"name"`
	// Partition is receiving.All only for a live exchange, or before there is a ticket.
	Partition   int            `json:"partition"`
	Follow      bool           `json:"follow,omitempty"`
	Live        bool           `json:"live,omitempty"`
	From        sources.Cursor `json:"from,omitempty"`
	Reader      string         `json:"reader,omitempty"`
	SkipTrimmed bool           `json:"skip_trimmed,omitempty"`
	Wait        time.Duration  `json:"wait_ns,omitempty"`
	Columns     []string       `json:"columns,omitempty"`

	// Start keeps the tickets of one exchange from reading another of that name, and Until
	// has those of a continuous one read the same commits.
	Start sources.Cursor `json:"start,omitempty"`
	Until []int64        `json:"until,omitempty"`
	// Unreadable marks the ticket of an exchange that could not be described. If that has
	// recovered since, its first partition must not pass for all of it.
	Unreadable bool `json:"unreadable,omitempty"`
}

// newFlags returns a set for the options of a Flight path or an HTTP query, which are flags without their dashes.
func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("options", pflag.ContinueOnError)
	flags.Usage = func() {}
	return flags
}

// setOption sets a flag. One that is true or false needs no value.
func setOption(flags *pflag.FlagSet, name, value string, hasValue bool) error {
	flag := flags.Lookup(name)
	if flag == nil {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		return fmt.Errorf("%w: there is no option %.64q; choose from %s", errBadRequest, name, strings.Join(names, ", "))
	}
	if !hasValue {
		value = flag.NoOptDefVal
	}
	if err := flags.Set(name, value); err != nil {
		return fmt.Errorf("%w: the option %s cannot be %.64q: %w", errBadRequest, name, value, errors.Unwrap(err))
	}
	return nil
}

// flags returns the options that a reader may give.
func (r *request) flags() *pflag.FlagSet {
	flags := newFlags()
	flags.BoolVar(&r.Follow, "follow", false, "")
	flags.BoolVar(&r.Live, "live", false, "")
	flags.StringVar((*string)(&r.From), "from", "", "")
	flags.StringVar(&r.Reader, "reader", "", "")
	flags.BoolVar(&r.SkipTrimmed, "skip-trimmed", false, "")
	flags.DurationVar(&r.Wait, "wait", 0, "")
	flags.StringSliceVar(&r.Columns, "columns", nil, "")
	return flags
}

// resumes reports whether the request goes on from an earlier one, or may be repeated for newer rows.
func (r *request) resumes() bool { return r.From != "" || r.Reader != "" }

func (r *request) check() error {
	switch {
	case r.Wait < 0:
		return badRequest(errors.New("wait cannot be negative"))
	case r.From != "" && r.Reader != "":
		return badRequest(errors.New("choose from or reader, not both"))
	case r.Live && (r.Follow || r.resumes() || r.SkipTrimmed):
		return badRequest(errors.New("follow, from, reader and skip-trimmed are for stored exchanges, not live"))
	case r.From != "":
		return checkCursor(r.From)
	default:
		return nil
	}
}

func checkCursor(cursor sources.Cursor) error {
	if _, err := stored.ParseCursor(string(cursor)); err != nil {
		return fmt.Errorf("%w: %.40q is not a cursor; give the one that came with a batch, unchanged", errBadRequest, cursor)
	}
	return nil
}
