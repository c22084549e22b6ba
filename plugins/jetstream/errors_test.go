package jetstream

import (
	"errors"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/plugins"
)

// A cluster gives these only in moments that a test cannot aim at.
func TestWhatAnElectionCausesIsTriedAgain(t *testing.T) {
	const unplaced = "no suitable peers for placement"
	for answer, want := range map[natsjs.APIError]error{
		{Code: 500, ErrorCode: codeOffline}:                                                   nil,
		{Code: 500, ErrorCode: codeNotLeader}:                                                 nil,
		{Code: 429, ErrorCode: 10167}:                                                         nil,
		{Code: 400, ErrorCode: codeNoPeers, Description: unplaced + ", peer offline"}:         nil,
		{Code: 400, ErrorCode: codeNoPeers, Description: unplaced + ", insufficient storage"}: plugins.ErrStoreFull,
		{Code: 400, ErrorCode: codeNoPeers, Description: unplaced}:                            plugins.ErrPermanent,
	} {
		got := classify(&answer)
		if errors.Is(got, plugins.ErrPermanent) != errors.Is(want, plugins.ErrPermanent) || want != nil && !errors.Is(got, want) {
			t.Errorf("%v: got %v, want %v", &answer, got, want)
		}
	}
}
