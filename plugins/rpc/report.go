package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir/plugins"
)

// A reporter is the way out for all that a plugin says, in errors or in logs. It
// adds the plugin's name and masks passwords.
type reporter struct {
	masker
	name   string
	logger *slog.Logger
}

func newReporter(path string, options plugins.Options) reporter {
	name := filepath.Base(path)
	return reporter{newMasker(options.URL), name, options.Logger.With("plugin", name)}
}

func (r reporter) named(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{"plugin " + r.name + ": " + r.mask(err.Error()), err}
}

// A maskedError has no Unwrap, which would hand out the unmasked text.
type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string        { return e.text }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }

// log forwards a line of output: as a record if it is in the form of
// slog.JSONHandler, and else as a warning.
func (r reporter) log(line string) {
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	err := decoder.Decode(&fields)
	message, ok := fields[slog.MessageKey].(string)
	if err != nil || !ok {
		r.logger.Warn(r.mask(line))
		return
	}
	var level slog.Level
	if name, _ := fields[slog.LevelKey].(string); level.UnmarshalText([]byte(name)) != nil {
		level = slog.LevelInfo
	}
	for _, key := range []string{slog.MessageKey, slog.LevelKey, slog.TimeKey} {
		delete(fields, key)
	}
	r.logger.LogAttrs(context.Background(), level, r.mask(message), r.attrs(fields)...)
}

func (r reporter) attrs(fields map[string]any) []slog.Attr {
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		attr := slog.Attr{Key: r.mask(key)}
		switch value := fields[key].(type) {
		case map[string]any:
			attr.Value = slog.GroupValue(r.attrs(value)...)
		case bool, json.Number, nil:
			attr.Value = slog.AnyValue(value)
		default:
			attr.Value = slog.StringValue(r.mask(fmt.Sprint(value)))
		}
		attrs = append(attrs, attr)
	}
	return attrs
}
