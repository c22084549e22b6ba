package sending

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/columnar/unify"
	"github.com/weir/weir/internal/support/english"
)

// Harmless reports whether the error of a run is none, or one that --if-absent accepts.
func (p *Producer) Harmless(err error) bool {
	return err == nil || p.ifAbsent && errors.Is(err, weir.ErrSuperseded)
}

// Explain adds the way out to the error of a run. It returns nil for one that is Harmless.
func (p *Producer) Explain(ctx context.Context, node *broker.Node, name string, err error) error {
	if p.Harmless(err) {
		return nil
	} else if p.Live {
		return err
	}
	// A run fails as a whole, whichever channel says so first.
	if channel := new(weir.ChannelError); errors.As(err, &channel) {
		err = fmt.Errorf("exchange %q: %w", name, channel.Err)
	}
	var advice string
	switch {
	case errors.Is(err, weir.ErrSuperseded) && p.Continuous:
		return fmt.Errorf("%w; %s", err, p.Spell("producers that run side by side each need their own --producer"))
	case errors.Is(err, weir.ErrSuperseded):
		advice = "pass --if-absent to accept that"
	case errors.Is(err, unify.ErrMissing) && !p.ViaGateway:
		advice = "pass --union-by-name to fill it with nulls"
	case errors.Is(err, weir.ErrSchema) && p.ViaGateway:
		advice = "cast the rows to the stored schema, as table.cast(client.get_schema(descriptor).schema) does in pyarrow"
	case errors.Is(err, weir.ErrSchema):
		advice = "cast the columns to the types that 'weir info' shows, for CSV or JSON Lines with --type"
	case errors.Is(err, weir.ErrMismatch):
		advice = "give the options that it was created with"
	default:
		return err
	}
	// Replacing the exchange is offered only together with its price.
	if info, unknown := node.Lookup(ctx, name); unknown == nil {
		advice += ", or pass --force to replace the exchange, " + priceOf(info)
	}
	if p.Continuous && p.caster != nil { // a value may be refused after many commits
		return fmt.Errorf("%w; %s", err, p.Spell(advice))
	}
	return fmt.Errorf("nothing was stored: %w; %s", err, p.Spell(advice))
}

func priceOf(info broker.Info) string {
	var committed []int
	for producer := range info.Exchange.Producers {
		if _, isPending := slices.BinarySearch(info.Pending, producer); !isPending && (info.Commits == nil || !info.Commits[producer].Time.IsZero()) {
			committed = append(committed, producer)
		}
	}
	switch rows := humanize.Comma(info.TotalRows()); {
	case info.Exchange.Open:
		return "which deletes the commits of all its producers"
	case committed == nil:
		return "in which nothing is committed yet"
	case info.Readers != nil:
		return fmt.Sprintf("which deletes the commits of %s (rows: %s), and its readers' cursors", english.Numbered("producer", committed), rows)
	default:
		return fmt.Sprintf("which deletes the commits of %s (rows: %s)", english.Numbered("producer", committed), rows)
	}
}

var flagName = regexp.MustCompile(`(^|\s)--([a-z][a-z-]*)`)

// Spell returns a text that names flags as its reader has to write them.
func (p *Producer) Spell(text string) string {
	if p.ViaGateway {
		return flagName.ReplaceAllString(text, "$1'$2'")
	}
	return text
}

func (p *Producer) reword(err error) error {
	if err == nil || p.Spell(err.Error()) == err.Error() {
		return err
	}
	return errors.New(p.Spell(err.Error()))
}
