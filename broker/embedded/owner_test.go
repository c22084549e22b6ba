package embedded

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

// No server is started, so no port is opened.
func TestWhichStartsAreRefusedOnAFolderWithNoRecord(t *testing.T) {
	// The first release wrote this for the servers nats-1, nats-2 and nats-3.
	servers := []string{"$SYS/_js_/_meta_/peers.idx", "\x03\x00\x00\x00\x03\x00\x00\x00cnrtt3egbkCGheKTyrzKKRBu\x00\x00"}
	const one, three = `{"num_replicas":1}`, `{"num_replicas":3}`
	var (
		emptyLone = streamFiles("$G", "WEIR_NAMES", one)
		lone      = slices.Concat(emptyLone, streamFiles("$G", "WEIR_STORE_x_G", one))
		tried     = slices.Concat(servers, lone)
		// The exchanges that this one lists are on other servers.
		lister  = slices.Concat(servers, streamFiles("$G", "WEIR_NAMES", three))
		member  = slices.Concat(lister, streamFiles("$G", "WEIR_STORE_x_G", three))
		foreign = streamFiles("A", "orders", one)
	)
	const cluster = "cluster { name: c, listen: 127.0.0.1:1, routes: [nats://127.0.0.1:2] }\nserver_name: "
	for i, c := range []struct {
		files           []string
		config, refusal string
	}{
		{nil, cluster + "a", ""},
		{servers, "", ""},
		{emptyLone, cluster + "a", ""},
		{lone, "server_name: a\njetstream { domain: d, max_file: 1, key: k }", ""},
		{lone, "accounts { S {} }\nsystem_account: S", ""},
		{lone, "accounts { A { jetstream: enabled } }", `account "$G"`},
		{lone, cluster + "nats-1", "belongs to a lone server"},
		{tried, "", ""},
		{tried, cluster + "nats-1", "belongs to a lone server"},
		{member, cluster + "nats-2", ""},
		{member, cluster + "nats-4", `no server_name "nats-4"`},
		{member, "server_name: nats-1", "as a lone server"},
		{lister, cluster + "nats-4", "server_name"},
		{foreign, "accounts { A { jetstream: enabled } }", ""},
		{foreign, "accounts { A {}, B { jetstream: enabled } }", `account "A"`},
		{foreign, "", `account "A"`},
	} {
		s := &Server{folder: newFolder(t, c.files...), log: slog.New(slog.DiscardHandler)}
		unstarted, _, err := s.prepare(testkit.Must(Config{ConfigFile: configFile(t, c.config), Dir: string(s.folder)}.settings()))
		if err == nil {
			unstarted.Shutdown()
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("case %d: got %v, want a refusal with %q", i, err, c.refusal)
		}
	}
}
