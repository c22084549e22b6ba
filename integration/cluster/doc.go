// Package cluster tests Weir against stock nats-server processes: under faults,
// for a long time, and with authentication. docs/reliability.md has the results.
package cluster
