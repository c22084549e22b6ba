package jetstream

import (
	"fmt"
	"regexp"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/plugins"
)

// A refusal is a permission that the server denied.
type refusal struct{ action, subject string }

func (r *refusal) Error() string {
	return fmt.Sprintf("NATS does not let this user %s to %q; add that to its permissions", r.action, r.subject)
}

func (r *refusal) Unwrap() []error { return []error{plugins.ErrPermanent, nats.ErrPermissionViolation} }

const publishing, subscribing = "publish", "subscribe"

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) to "([^"]*)"`)

// asRefusal returns nil for any other error.
func asRefusal(err error) *refusal {
	switch found := violation.FindStringSubmatch(fmt.Sprint(err)); {
	case found == nil:
		return nil
	case found[1] == "Publish":
		return &refusal{publishing, found[2]}
	default:
		return &refusal{subscribing, found[2]}
	}
}
