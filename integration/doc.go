// Package integration holds the tests that use Weir from outside: the contract
// that every channel type keeps, and tests over real servers and processes.
//
// Tests of sizes and counts run small by default. The flag -long runs them in full.
package integration
