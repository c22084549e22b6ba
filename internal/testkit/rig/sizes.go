package rig

import (
	"flag"
	"testing"

	"github.com/weir/weir/internal/testkit"
)

var (
	long        = flag.Bool("long", false, "run tests of sizes and counts in full")
	natsVersion = flag.String("nats", "", "run the library's tests on this `version` of the stock nats-server, such as "+testkit.NATS210)
)

// Long reports whether the flag -long is set.
func Long() bool { return *long }

// Scale picks a test's size: full under -long, and else quick.
func Scale(quick, full int) int {
	if *long {
		return full
	}
	return quick
}

// Light picks a smaller size under the race detector, which makes every byte that
// is copied many times dearer, and under -short. The flag -long overrides both.
//
// A light size must still cross the limits that its test is about, such as a budget
// or the size of a frame. Where it would not, make the limit smaller too.
func Light(usual, light int) int {
	if !*long && (raceDetector || testing.Short()) {
		return light
	}
	return usual
}
