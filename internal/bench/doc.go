// Package bench measures Weir beside its peers, through its public API and with its
// default settings. docs/performance.md has the method.
//
// May import: weir, arrowblock, broker, plugins, sinks, sources.
package bench
