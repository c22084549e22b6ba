// Package testkit has what the tests of several packages share, such as random records and
// real servers. Its folder rig runs one test over every channel type. Only tests import either.
//
// May import: weir, arrowblock, broker, plugins, sinks, sources, internal/columnar/layout.
package testkit
