// Package integration holds the tests that need a real server, the weir binary or
// another program. The contract that every channel type keeps is tested beside
// sinks, sources and broker.
//
// Tests of sizes and counts run small by default. The flag -long runs them in full.
package integration
