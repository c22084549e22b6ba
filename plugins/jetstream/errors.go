package jetstream

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// The codes of JetStream's errors that its client has no name for.
const (
	codeAccountFull  natsjs.ErrorCode = 10002
	codeNoPeers      natsjs.ErrorCode = 10005
	codeNotAssigned  natsjs.ErrorCode = 10007
	codeNotLeader    natsjs.ErrorCode = 10009
	codeServerFull   natsjs.ErrorCode = 10023
	codeNoStorage    natsjs.ErrorCode = 10047
	codeNoFiles      natsjs.ErrorCode = 10049
	codeNoCluster    natsjs.ErrorCode = 10074
	codeNotStored    natsjs.ErrorCode = 10077
	codeStreamClosed natsjs.ErrorCode = 10096
	codeCapRequired  natsjs.ErrorCode = 10113
	codeOffline      natsjs.ErrorCode = 10118
	codeNoTier       natsjs.ErrorCode = 10120
	codeCapTooHigh   natsjs.ErrorCode = 10122
	// These two refuse an expected sequence. The second, in a cluster, says that
	// another message is being decided.
	codeDecided                   = natsjs.JSErrCodeStreamWrongLastSequence
	codeDeciding natsjs.ErrorCode = 10164
)

var errDisabled = errors.New("JetStream is not enabled; start the server with --jetstream or, on a leaf node, name the hub's domain with ?domain=")

func isDisabled(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || errors.Is(err, natsjs.ErrJetStreamNotEnabled) || errors.Is(err, natsjs.ErrJetStreamNotEnabledForAccount)
}

func codeOf(err error) natsjs.ErrorCode {
	if answer, ok := errors.AsType[*natsjs.APIError](err); ok {
		return answer.ErrorCode
	}
	return 0
}

// isUnplaced reports whether a cluster had no servers for a stream, for one of
// these reasons. It gives them only as text.
func isUnplaced(err error, reasons ...string) bool {
	return codeOf(err) == codeNoPeers && slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(err.Error(), reason) })
}

// isAtCap reports whether a stream refused a message for its own cap.
func isAtCap(err error) bool {
	return codeOf(err) == codeNotStored && strings.Contains(err.Error(), "maximum bytes")
}

// isPermanent reports whether waiting cannot help, as it does while a cluster
// elects a leader or lacks a server.
func isPermanent(err error) bool {
	answer, ok := errors.AsType[*natsjs.APIError](err)
	if !ok {
		return errors.Is(err, plugins.ErrPermanent) || errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrConnectionClosed)
	}
	passing := answer.Code == http.StatusServiceUnavailable || answer.Code == http.StatusTooManyRequests ||
		slices.Contains([]natsjs.ErrorCode{codeNotAssigned, codeNotLeader, codeOffline}, answer.ErrorCode) ||
		isUnplaced(err, "peer offline", "miscellaneous issue") // the second: a peer that the leader has not heard from yet
	return !passing
}

// isPassing reports whether a classified error may go away by itself.
func isPassing(err error) bool {
	return err != nil && !errors.Is(err, plugins.ErrPermanent) && !errors.Is(err, plugins.ErrNotFound) && !errors.Is(err, plugins.ErrStoreFull)
}

// classify puts an error in the terms of a [plugins.Store].
func classify(err error) error {
	switch code := codeOf(err); {
	case errors.Is(err, natsjs.ErrStreamNotFound):
		return plugins.ErrNotFound
	case code == codeNoStorage, code == codeServerFull, code == codeAccountFull, isUnplaced(err, "insufficient storage"):
		return plugins.ErrStoreFull
	case code == codeCapTooHigh:
		return fmt.Errorf("%w under the account's limit for one stream", plugins.ErrStoreFull)
	case code != 0 && strings.Contains(err.Error(), "no space left"):
		return fmt.Errorf("%w on the server's disk", plugins.ErrStoreFull)
	case code == codeNoFiles && strings.Contains(err.Error(), "creating store"): // it tells only its log why
		return fmt.Errorf("%w on the server's disk, or it cannot write there", plugins.ErrStoreFull)
	case isPermanent(err) && !errors.Is(err, plugins.ErrPermanent):
		return plugins.Permanent(err)
	default:
		return err
	}
}

var errNoResponders = errors.New("no JetStream stream takes the message")

func isUnheard(err error) bool {
	return errors.Is(err, errNoResponders) || errors.Is(err, nats.ErrNoResponders)
}

// errorIn returns the error in a publish ack or an answer of the API, or nil.
func errorIn(answer []byte) error {
	_, err := parseAck(answer)
	return err
}

// parseAck returns the sequence under which a message was stored, or why it was not.
func parseAck(answer []byte) (uint64, error) {
	var ack struct {
		Seq   uint64           `json:"seq"`
		Error *natsjs.APIError `json:"error"`
	}
	if json.Unmarshal(answer, &ack) != nil {
		return 0, errNoResponders
	} else if ack.Error != nil {
		return 0, ack.Error
	}
	return ack.Seq, nil
}

// explain adds the cure to a failure to connect.
func explain(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return plugins.Permanent(fmt.Errorf("its certificate is not trusted; check the URL's ca and server-name: %w", err))
	}
	// This is the only form in which crypto/tls reports a peer's alert.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return plugins.Permanent(fmt.Errorf("it refused this node's certificate; check the URL's cert and key: %w", err))
	}
	switch {
	case errors.Is(err, nats.ErrNoServers):
		return errors.New("no server answers; start one there, as with 'weir serve', or correct the URL")
	case errors.Is(err, nats.ErrTLS): // a server that refuses a certificate may hang up before its alert is read
		return fmt.Errorf("%w; if the server wants a certificate, check the URL's cert and key", err)
	case errors.Is(err, io.EOF), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("it did not greet this node (%w); if it has handshake_first, add ?tls-first=true, and for a WebSocket port use ws:// or wss://", err)
	case errors.Is(err, nats.ErrAuthorization):
		return plugins.Permanent(fmt.Errorf("%w: the credentials are missing or wrong; give them in the URL, as user:password@, password-file, token-file, nkey or creds", err))
	default:
		return err
	}
}
