package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/plugins"
)

// documentedPermissions returns the block of docs/operations.md that defines LIVE,
// STORED, READER and FOLLOWER.
func documentedPermissions(t *testing.T) string {
	t.Helper()
	page := testkit.Must(os.ReadFile(filepath.Join(testkit.Root(), "docs", "operations.md")))
	found := regexp.MustCompile("(?s)```\\w*\n(LIVE = .*?)```").FindSubmatch(page)
	if found == nil {
		t.Fatal("the page has no permissions")
	}
	return string(found[1])
}

// documentedUsers returns a configuration with a user for each of those, and one who may do anything.
func documentedUsers(t *testing.T) string {
	t.Helper()
	return documentedPermissions(t) + `
		authorization { timeout: 60, users: [
			{user: live, password: sesame, permissions: $LIVE}
			{user: stored, password: sesame, permissions: $STORED}
			{user: reader, password: sesame, permissions: $READER}
			{user: follower, password: sesame, permissions: $FOLLOWER}
			{user: admin, password: sesame}
		]}`
}

// loopBack sends rows from a node to itself, through NATS, and checks them. There are
// enough to make a stored exchange grow.
func loopBack(ctx context.Context, node *broker.Node, id string, stored bool) (stats weir.Stats, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	const rows = 6000
	ex := broker.Exchange{ID: id, Producers: []string{node.Name()}, Consumers: []string{node.Name()}, Stored: stored, NoLocal: !stored}
	sink, err := node.Sink(ex, 0, schema)
	if err != nil {
		return stats, err
	}
	defer sink.Close()
	block := makeBlock(ex.ID, 0, 0, rows)
	defer block.Release()
	if err := sink.Send(ctx, block); err != nil {
		return stats, err
	}
	if sink.CloseSend(); stored {
		if err := sink.Finish(ctx); err != nil {
			return stats, err
		}
	}
	source, err := node.Source(ex, 0)
	if err != nil {
		return stats, err
	}
	defer source.Close()
	var seen ledger
	for block, err := range source.All(ctx) {
		if err == nil {
			err = seen.enter(ex.ID, block)
		}
		if err != nil {
			return stats, err
		}
	}
	return sink.Stats(), errors.Join(sink.Finish(ctx), wantEqual("rows", seen[0].Past, rows))
}

func as(user, url string) string { return strings.Replace(url, "//", "//"+user+":sesame@", 1) }

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	c := startCluster(t, documentedUsers(t))
	urls := func(user string) func(int) string { return func(first int) string { return as(user, c.url(first)) } }

	live := newJob(t, "live", false, urls("live")).start()
	if _, err := broker.Open(t.Context(), broker.Config{Name: live.Exchange.Producers[0], URL: urls("live")(0)}); !errors.Is(err, weir.ErrDuplicate) {
		t.Errorf("a second node of one name got %v", err)
	}
	live.wantExact()

	// A second attempt purges the first.
	stored := newJob(t, "stored", true, urls("stored")).start()
	stored.producers[0].kill()
	stored.producers[0] = stored.startTask(producing, 0, report{})
	stored.endProducers()
	stored.urls = urls("reader")
	stored.wantWhole()
	listed, _ := runWeir(t, urls("reader")(0), 0, "ls")
	wantTexts(t, listed, "stored", "complete")
	for _, s := range c.servers {
		if _, what, refused := strings.Cut(s.stderr.String(), "Violation"); refused {
			t.Errorf("%s refused something: %s", s.name, what)
		}
	}

	_, stderr := runWeir(t, urls("reader")(0), 1, "rm", "stored")
	wantTexts(t, stderr, `publish to "$JS.API.STREAM.DELETE.WEIR_STORE_stored_`)
	runWeir(t, urls("stored")(0), 0, "rm", "stored")
	for _, s := range c.servers {
		for line := range strings.Lines(s.stderr.String()) {
			if strings.Contains(line, "Violation") && !strings.Contains(line, "reader") {
				t.Errorf("%s refused something: %s", s.name, line)
			}
		}
	}
}

// Each subject is taken away in turn. That shows that it is needed, and that its
// refusal says so.
func TestEachDocumentedPermissionIsNeededAndNamed(t *testing.T) {
	t.Parallel()
	type lack struct{ role, action, subject string }
	var lacks []lack
	var config, users strings.Builder
	roles := regexp.MustCompile(`(?ms)^(LIVE|STORED) = (\{.*?^\})`).FindAllStringSubmatch(documentedPermissions(t), -1)
	for _, role := range roles {
		text := role[2]
		for _, at := range regexp.MustCompile(`"[^"]+"`).FindAllStringIndex(text, -1) {
			l := lack{role[1], "publish", text[at[0]+1 : at[1]-1]}
			if strings.LastIndex(text[:at[0]], "subscribe") > strings.LastIndex(text[:at[0]], "publish") {
				l.action = "subscribe"
			}
			fmt.Fprintf(&config, "P%d = %s\"nothing\"%s\n", len(lacks), text[:at[0]], text[at[1]:])
			fmt.Fprintf(&users, "{user: u%d, password: sesame, permissions: $P%[1]d}\n", len(lacks))
			lacks = append(lacks, l)
		}
	}
	if len(lacks) < 20 {
		t.Fatalf("only %d subjects were found", len(lacks))
	}
	// A lone server's streams are updated only if they must have caps.
	s := startAlone(t, config.String()+"authorization { timeout: 60 }\naccounts { A { jetstream { max_bytes_required: true }, users: [\n"+users.String()+"]}}")
	// Without these Weir works, but leaves things behind, and warns.
	housekeeping := regexp.MustCompile(`LIST|NAMES$|PURGE|MSG\.DELETE`)

	for i, l := range lacks {
		var log transcript
		name, subject := fmt.Sprint("u", i), strings.TrimRight(l.subject, ".*>")
		config := broker.Config{URL: as(name, s.url()), Logger: slog.New(slog.NewTextHandler(&log, nil))}
		if l.role == "LIVE" {
			config.Name = name
		} else if strings.HasSuffix(subject, "LIST") {
			config.DeliveryTimeout = 10 * time.Second // which is when a store first sweeps
		}
		err := useAll(t.Context(), config, name, func(node *broker.Node) error {
			if housekeeping.MatchString(subject) {
				return poll(func() error { return wantEqual("a warning of "+subject, strings.Contains(log.String(), subject), true) })
			}
			if subject == "weir.stats" {
				_, err := node.Survey(t.Context())
				return err
			}
			return nil
		})
		want := fmt.Sprintf(`%s to "%s`, l.action, subject)
		switch {
		case housekeeping.MatchString(subject):
			testkit.Check(t, err)
		case !errors.Is(err, plugins.ErrPermanent) || !strings.Contains(fmt.Sprint(err), want):
			t.Errorf("%s without %s: got %v, want a permanent error with %s", l.role, l.subject, err, want)
		}
	}
}

// useAll does all that a named node does live, or an unnamed one with the store.
func useAll(ctx context.Context, config broker.Config, id string, beforeClose func(*broker.Node) error) (err error) {
	node, err := broker.Open(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if config.Name == "" {
		// An attempt that the next supersedes, and purges.
		loser, err := node.Sink(broker.Exchange{ID: id, Producers: []string{""}, Consumers: []string{""}, Stored: true}, 0, schema)
		if err != nil {
			return err
		}
		if err := poll(func() error {
			return wantEqual("it has begun", loser.Err() != nil || loser.Stats().Channels[0].Matched, true)
		}); err != nil {
			return err
		}
	}
	if _, err := loopBack(ctx, node, id, config.Name == ""); err != nil {
		return err
	}
	if config.Name == "" {
		if _, err := node.List(ctx); err != nil {
			return err
		}
		if err := node.Delete(ctx, id); err != nil {
			return err
		}
	}
	return beforeClose(node)
}
