package rpc

import "testing"

type Patience = patience

// Limits returns the host's limits, for a test to change until it ends.
func Limits(t *testing.T) *Patience {
	t.Helper()
	old := limits
	t.Cleanup(func() { limits = old })
	return &limits
}
