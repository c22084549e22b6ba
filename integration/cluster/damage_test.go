//go:build unix && !race

package cluster

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/testkit"
)

// These tests leave a server's files as a kill at the worst moment or a bad disk would.

// onlyFile returns the one path that matches a pattern among a server's streams.
func (s *server) onlyFile(pattern string) string {
	s.t.Helper()
	found := s.streamFiles(pattern)
	if len(found) != 1 {
		s.t.Fatalf("%s matches %q", pattern, found)
	}
	return found[0]
}

func (s *server) overwrite(pattern, content string) {
	s.t.Helper()
	testkit.Check(s.t, os.WriteFile(s.onlyFile(pattern), []byte(content), 0o600))
}

func (s *server) wantStates(want string) {
	s.t.Helper()
	testkit.Check(s.t, wantEqual("the list", states(s.t, s.url()), want))
}

// removes deletes exchanges, and wants a server that is as good as new.
func (s *server) removes(names ...string) {
	s.t.Helper()
	runWeir(s.t, s.url(), 0, append([]string{"rm", "--force"}, names...)...)
	eventually(s.t, func() error { return s.wantOnlyTheRegister("weir rm") })
	s.restart(func() {})
	s.awaitHealthy()
	s.wantStates("[]")
}

func TestDamagedFilesNeedNoRepairByHand(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*server){
		"a half-updated stream is recovered":        halfUpdated,
		"so it is for a producer that is running":   halfUpdatedWhileWriting,
		"a half-deleted stream goes with its files": halfDeleted,
		"a deleted exchange stays so after a kill":  deletedAndKilled,
		"a lost stream is listed as unreadable":     lostStream,
		"a damaged register is rebuilt":             damagedRegister,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startAlone(t, "")
			send(t, s.url(), "a")
			send(t, s.url(), "b")
			test(s)
		})
	}
}

func halfUpdated(s *server) {
	s.restart(func() {
		s.overwrite("WEIR_STORE_a_*/meta.sum", "0123456789abcdef")
		s.overwrite("WEIR_NAMES/meta.sum", "0123456789abcdef")
	})
	s.wantStates("[{a complete} {b complete}]")
	s.restart(func() {})
	s.awaitHealthy() // so the files agree again
	wantSent(s.t, s.url(), "a")
	s.removes("a", "b")
}

func halfUpdatedWhileWriting(s *server) {
	c, ex := connect(s.t, s.url()), storedExchange("c", 1)
	sink := testkit.Must(c.Sink(ex, 0, schema))
	defer sink.Close()
	eventually(s.t, func() error { return wantEqual("it has begun", sink.Stats().Channels[0].Matched, true) })
	s.restart(func() { s.overwrite("WEIR_STORE_c_*/meta.sum", "0123456789abcdef") })
	testkit.Check(s.t, sink.Finish(s.t.Context()))
	s.wantStates("[{a complete} {b complete} {c complete}]")
	s.removes("a", "b", "c")
}

func halfDeleted(s *server) {
	js := bystander(s.t, s.url())
	entry := testkit.Must(testkit.Must(js.Stream(s.t.Context(), "WEIR_NAMES")).GetLastMsgForSubject(s.t.Context(), "weir.names.a"))
	testkit.Must(js.PublishMsg(s.t.Context(), &nats.Msg{Subject: entry.Subject, Data: entry.Data, Header: nats.Header{"State": {"deleting"}}}))
	// The deletion of b was not announced, as in a store that is full.
	s.restart(func() {
		testkit.Check(s.t, errors.Join(os.Remove(s.onlyFile("WEIR_STORE_a_*/meta.inf")), os.Remove(s.onlyFile("WEIR_STORE_b_*/meta.inf"))))
	})
	s.wantStates("[{b complete}]")
	wantSent(s.t, s.url(), "b")
	s.removes("b")
}

func deletedAndKilled(s *server) {
	runWeir(s.t, s.url(), 0, "rm", "b")
	s.restart(func() {})
	s.wantStates("[{a complete}]")
}

func lostStream(s *server) {
	runWeir(s.t, s.url(), 0, "send", "c d", file(s.t, "in.csv", "n\n1\n"))
	s.restart(func() {
		testkit.Check(s.t, errors.Join(os.RemoveAll(s.onlyFile("WEIR_STORE_a_*")), os.RemoveAll(s.onlyFile("WEIR_STORE_c_d--*"))))
	})
	token, _, _ := strings.Cut(strings.TrimPrefix(states(s.t, s.url()), "[{a unreadable} {b complete} {"), " unreadable}]")
	if !strings.HasPrefix(token, "c_d--") {
		s.t.Fatalf("it lists %s", token)
	}
	_, stderr := runWeir(s.t, s.url(), 1, "recv", "a")
	wantTexts(s.t, stderr, "the server has lost it")
	send(s.t, s.url(), "a", "--force")
	wantSent(s.t, s.url(), "a")
	s.removes("a", "b", token)
}

func damagedRegister(s *server) {
	// rewrite changes the last file of the register that has an entry for a. Damage may have begun a new one.
	const subject = "weir.names.a"
	rewrite := func(change func(content []byte) []byte) func() {
		return func() {
			for _, path := range slices.Backward(s.streamFiles("WEIR_NAMES/msgs/*.blk")) {
				if content := testkit.Must(os.ReadFile(path)); bytes.Contains(content, []byte(subject)) {
					testkit.Check(s.t, os.WriteFile(path, change(content), 0o600))
					return
				}
			}
			s.t.Fatal("no file of the register has the entry")
		}
	}
	flip := func(offset int) func() {
		return rewrite(func(content []byte) []byte {
			content[bytes.LastIndex(content, []byte(subject))+offset] ^= 1
			return content
		})
	}
	for _, damage := range []func(){
		flip(20), flip(11), flip(-21), flip(-18), rewrite(func([]byte) []byte { return nil }),
		func() { testkit.Check(s.t, os.RemoveAll(s.onlyFile("WEIR_NAMES"))) },
	} {
		// A server that stops cleanly trusts its index of the file when it starts again.
		for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
			s.stop(signal)
			damage()
			s.start()
			wantSent(s.t, s.url(), "a")
			s.wantStates("[{a complete} {b complete}]")
			send(s.t, s.url(), "a", "--force", "--timeout", "30s")
			wantSent(s.t, s.url(), "a")
			s.wantStates("[{a complete} {b complete}]")
		}
	}
	s.removes("a", "b")
}
