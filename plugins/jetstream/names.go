package jetstream

import (
	"errors"
	"regexp"
	"strings"

	"github.com/weir/weir/plugins"
)

const defaultPrefix = "weir"

// A prefix has no capitals and no '_', so two prefixes never share a stream's name.
var validPrefix = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)

// names has the subjects and streams of one deployment. Each field but register
// is what a kind of name begins with.
type names struct {
	claims, controls, frames, entries, stored, stats string // subjects
	inboxes, volumes, register                       string // streams
}

func newNames(prefix string) (names, error) {
	if !validPrefix.MatchString(prefix) {
		return names{}, errors.New(`the NATS URL's parameter "prefix" takes up to 32 small letters, digits and '-', beginning with a letter`)
	}
	upper := strings.ToUpper(prefix)
	return names{
		claims: prefix + ".name.", controls: prefix + ".control.", frames: prefix + ".data.", entries: prefix + ".names.", stored: prefix + ".store.",
		stats:   prefix + ".stats.",
		inboxes: upper + "_INBOX_", volumes: upper + "_STORE_", register: upper + "_NAMES",
	}, nil
}

func (n *names) controlSubject(to, from string) string { return n.controls + to + "." + from }

func (n *names) dataSubject(to, generation, channel string) string {
	return n.frames + to + "." + generation + "." + channel
}

func (n *names) streamOf(v plugins.Volume) string { return n.volumes + v.Name + "_" + v.Generation }

func (n *names) subjectOf(v plugins.Volume, rest string) string {
	return n.stored + v.Name + "." + v.Generation + "." + rest
}

func (n *names) recordSubject(v plugins.Volume, key string) string {
	return n.subjectOf(v, "record."+key)
}

func (n *names) cellSubject(v plugins.Volume, key string) string { return n.subjectOf(v, "cell."+key) }
