// Package support groups small helpers that could be in any program: a gate to wait at, a map
// that forgets, a log that counts repeats, and plurals. What knows of blocks or channels
// belongs elsewhere.
//
// May import: nothing.
package support
