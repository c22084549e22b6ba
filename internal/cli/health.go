package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/broker"
)

type health struct {
	Streams
	store          connection
	ca, serverName string
	timeout        time.Duration
	strict, json   bool
}

type healthReport struct {
	Target   string `json:"target"`
	Ready    bool   `json:"ready"`
	Error    string `json:"error,omitempty"`
	*servers        // left out unless there are several
}

// servers counts those of a store, in the terms of a gateway's /healthz.
type servers struct {
	All     int      `json:"servers"` // zero if not known
	Up      int      `json:"servers_up"`
	Missing []string `json:"missing_servers,omitempty"`
}

func (s servers) String() string {
	text := fmt.Sprintf("%d of %d servers", s.Up, s.All)
	if len(s.Missing) > 0 {
		text += " (missing: " + strings.Join(s.Missing, ", ") + ")"
	}
	return text
}

// complete returns an error unless all are known to be up.
func (s servers) complete() error {
	switch {
	case s.All == 0:
		return errors.New("it cannot tell whether all servers are up, as --strict asks; ask a NATS store with --url, or its gateway")
	case s.Up < s.All:
		return fmt.Errorf("it has only %s", s)
	default:
		return nil
	}
}

func healthCommand(streams Streams) *cobra.Command {
	h := &health{Streams: streams}
	cmd := &cobra.Command{
		Use:   "health [ADDRESS]",
		Short: "Exit with 0 if a server, a gateway or the store is ready",
		Long: `Exit with 0 if a server, a gateway or the store is ready, and otherwise say why not.

ADDRESS asks one process. It is the HTTP address of 'weir serve', or the monitoring
port of a NATS server. A server is ready when JetStream has a leader and this server
has caught up, and a gateway when it reaches its store.

With no ADDRESS it asks the store at --url, as a client. In a cluster the leader
answers, which does not show that any one server has caught up.

A cluster that works without one of its servers is ready. The report names that
server, and --strict fails for it.`,
		Example: `  weir health
  weir health http://127.0.0.1:8816 --strict
  weir health https://weir.internal:8816 --tls-ca ca.pem --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: running(h.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.DurationVar(&h.timeout, "timeout", 3*time.Second, "`time` to wait for an answer")
	flags.StringVar(&h.ca, "tls-ca", "", "PEM `file` of the authority to trust for an https ADDRESS (default the system's)")
	flags.StringVar(&h.serverName, "tls-server-name", "", "`name` that the certificate of an https ADDRESS must have (default its host)")
	flags.BoolVar(&h.strict, "strict", false, "fail also if a server of the cluster is missing")
	flags.BoolVar(&h.json, "json", false, "report as JSON")
	h.store.register(flags)
	return cmd
}

func (h *health) run(ctx context.Context, args []string) error {
	if h.timeout <= 0 {
		return usagef("--timeout must be more than 0")
	}
	target, ask := "the store", h.askStore
	if len(args) > 0 {
		u, err := url.Parse(args[0])
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || h.store.url.given != "" {
			return usagef("give either an address like http://127.0.0.1:8816, or a store's URL with --url")
		}
		target = u.Scheme + "://" + u.Host // without any password
		ask = func(ctx context.Context) (servers, error) { return h.askProcess(ctx, target) }
	}
	asking, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	found, err := ask(asking)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", h.timeout)
	} else if err == nil && h.strict {
		err = found.complete()
	}
	return h.report(target, found, err)
}

func (h *health) report(target string, found servers, err error) error {
	report, line := healthReport{Target: target, Ready: err == nil}, target+" is ready"
	if found.All > 1 || found.Up < found.All {
		report.servers, line = &found, fmt.Sprintf("%s, with %s", line, found)
	}
	if err != nil {
		report.Error, err = err.Error(), fmt.Errorf("%s is not ready: %w", target, err)
	}
	if h.json {
		return errors.Join(err, json.NewEncoder(h.Out).Encode(report))
	} else if err == nil {
		_, err = fmt.Fprintln(h.Out, printable(line))
	}
	return err
}

func (h *health) askStore(ctx context.Context) (found servers, err error) {
	err = h.store.with(ctx, silent{}, func(node *broker.Node) error {
		status, err := node.StoreStatus(ctx)
		found = servers{status.Servers, status.Servers - len(status.Missing), status.Missing}
		return err
	})
	return found, err
}

func (h *health) trust() (*tls.Config, error) {
	config := &tls.Config{ServerName: h.serverName}
	if h.ca == "" {
		return config, nil
	}
	text, err := os.ReadFile(h.ca)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate; correct --tls-ca", h.ca)
	}
	return config, nil
}

func (h *health) askProcess(ctx context.Context, address string) (servers, error) {
	trust, err := h.trust()
	if err != nil {
		return servers{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/healthz", nil)
	if err != nil {
		return servers{}, err
	}
	// A bare transport follows no proxy and no redirect, which would answer for another.
	response, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(request)
	if errors.As(err, new(x509.HostnameError)) {
		return servers{}, fmt.Errorf("%w; give the certificate's name with --tls-server-name", err)
	} else if err != nil {
		return servers{}, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Status, Error string
		servers
	}
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&answer) != nil || answer.Status == "" {
		return servers{}, fmt.Errorf("it answers %s, with no health report; check the port, and http against https", response.Status)
	} else if response.StatusCode != http.StatusOK || answer.Status != "ok" {
		return answer.servers, errors.New(cmp.Or(answer.Error, answer.Status))
	}
	return answer.servers, nil
}
