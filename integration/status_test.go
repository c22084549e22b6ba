package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/broker"
	"github.com/weir/weir/broker/monitor"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/rig"
	"github.com/weir/weir/sinks"
)

const (
	awkwardName = "<img src=x onerror=\"document.title='run'\">\x1b[2J&amp;"
	pageToken   = "a-token-for-the-status-page"
)

// slowExchange runs an exchange whose partition 1 has a slow reader, beside a gateway with a token.
func slowExchange(t *testing.T, name string, producers, partitions int) (*shell, *served) {
	t.Helper()
	sh := newShell(t)
	sh.write("token", pageToken)
	server := sh.serveData("--token-file", "token")
	budget := int64(producers) * miB
	l := rig.NewLoad(rig.New(t, "nats", broker.Config{URL: server.NATS, SendMemory: 2 * budget, ReceiveMemory: 4 * budget, QueryShare: 1, EndShare: 0.25 / float64(producers),
		FlushInterval: 20 * time.Millisecond * time.Duration(producers)}, nil))
	ex := l.Exchange(producers, partitions, sinks.Hash("id"))
	ex.Query, ex.ID = "", name
	for p := range producers {
		l.Feed(ex, p, time.Millisecond*time.Duration(producers))
	}
	for p, source := range l.Sources(ex) {
		l.Drain(source, map[int]time.Duration{1: 50 * time.Millisecond * time.Duration(partitions)}[p])
	}
	server.until("showed the slow reader", func() bool {
		var report monitor.Report
		testkit.Check(t, json.Unmarshal([]byte(sh.ok(words("top --once --json")...)), &report))
		return len(report.Exchanges) == 1 && slices.ContainsFunc(report.Exchanges[0].Findings, func(f monitor.Finding) bool {
			return f.Kind == monitor.SlowReader && slices.Equal(f.Partitions, []int{1})
		})
	})
	return sh, server
}

func TestTopNamesTheSlowPartitionOfAProgramAndThePageWantsTheToken(t *testing.T) {
	t.Parallel()
	sh, server := slowExchange(t, awkwardName, 2, 2)
	var table string
	server.until("showed it in top", func() bool {
		table = sh.ok("top", "--once")
		return strings.Contains(table, "the reader of partition 1 is slow, and holds producers back; speed it up")
	})
	if strings.Contains(table, "\x1b") || !strings.Contains(table, `'run'">\x1b[2J&amp;`) {
		t.Errorf("top printed %q", table)
	}

	if _, body := sh.ask(http.MethodGet, server.HTTP, http.Header{"Accept": {"text/html"}}); !strings.Contains(string(body), "give the token as the password") {
		t.Errorf("a browser with no token is told %q", body)
	}
	for path, want := range map[string]string{"/": "<h1>Weir", "/status.json": `"nodes"`, "/metrics": "weir_memory_limit_bytes{"} {
		for token, status := range map[string]int{"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, pageToken: http.StatusOK} {
			request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.HTTP+path, nil))
			if request.Close = true; token != "" {
				request.SetBasicAuth("anyone", token)
			}
			response, err := http.DefaultClient.Do(request)
			testkit.Check(t, err)
			body := string(testkit.Must(io.ReadAll(response.Body)))
			if testkit.Check(t, response.Body.Close()); response.StatusCode != status || strings.Contains(body, want) != (status == http.StatusOK) {
				t.Errorf("%s with the token %q: %s: %.200s", path, token, response.Status, body)
			}
		}
	}
}
