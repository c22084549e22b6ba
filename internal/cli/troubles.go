package cli

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"github.com/weir/weir/internal/support/streak"
)

// troubles is the log of a command's node. It passes on only that a channel type keeps failing, which the
// user would otherwise hear at the timeout, and says each such thing once.
type troubles struct {
	Streams
	said *sync.Map
}

func (s Streams) logger() *slog.Logger { return slog.New(troubles{s, new(sync.Map)}) }

func (t troubles) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (t troubles) WithAttrs([]slog.Attr) slog.Handler               { return t }
func (t troubles) WithGroup(string) slog.Handler                    { return t }

func (t troubles) Handle(_ context.Context, r slog.Record) error {
	if !strings.HasSuffix(r.Message, streak.Suffix) {
		return nil
	}
	if _, isSaid := t.said.LoadOrStore(r.Message, true); !isSaid {
		r.Attrs(func(cause slog.Attr) bool {
			t.notice("%s, and is tried again: %s", r.Message, cause.Value)
			return false
		})
	}
	return nil
}
