package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

type health struct {
	Streams
	store   connection
	ca      string
	timeout time.Duration
	json    bool
}

type healthReport struct {
	Target string `json:"target"`
	Ready  bool   `json:"ready"`
	Error  string `json:"error,omitempty"`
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
answers, which does not show that any one server has caught up.`,
		Example: `  weir health
  weir health http://127.0.0.1:8816
  weir health https://weir.internal:8816 --tls-ca ca.pem --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: running(h.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.DurationVar(&h.timeout, "timeout", 3*time.Second, "`time` to wait for an answer")
	flags.StringVar(&h.ca, "tls-ca", "", "PEM `file` of the authority to trust for an https ADDRESS (default the system's)")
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
		ask = func(ctx context.Context) error { return h.askProcess(ctx, target) }
	}
	asking, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	err := ask(asking)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", h.timeout)
	}

	report := healthReport{Target: target, Ready: err == nil}
	if err != nil {
		report.Error, err = err.Error(), fmt.Errorf("%s is not ready: %w", target, err)
	}
	if h.json {
		return errors.Join(err, json.NewEncoder(h.Out).Encode(report))
	} else if err == nil {
		_, err = fmt.Fprintln(h.Out, target, "is ready")
	}
	return err
}

// askStore asks for an exchange that is not there, which only a working store can tell.
func (h *health) askStore(ctx context.Context) error {
	return h.store.with(ctx, silent{}, func(node *broker.Node) error {
		if _, err := node.Lookup(ctx, rand.Text()); !errors.Is(err, weir.ErrNotFound) {
			return errors.Unwrap(err) // without the made-up name
		}
		return nil
	})
}

func (h *health) askProcess(ctx context.Context, address string) error {
	var trust tls.Config
	if h.ca != "" {
		text, err := os.ReadFile(h.ca)
		if err != nil {
			return err
		}
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("%s holds no PEM certificate; correct --tls-ca", h.ca)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/healthz", nil)
	if err != nil {
		return err
	}
	// A bare transport follows no proxy and no redirect, which would answer for another.
	response, err := (&http.Transport{TLSClientConfig: &trust, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct{ Status, Error string }
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&answer) != nil || answer.Status == "" {
		return fmt.Errorf("it answers %s, with no health report; check the port, and http against https", response.Status)
	} else if response.StatusCode != http.StatusOK || answer.Status != "ok" {
		return errors.New(cmp.Or(answer.Error, answer.Status))
	}
	return nil
}
