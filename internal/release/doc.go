// Release builds an archive of the commands for each platform, into dist. Run it at the
// top of a checkout, whose tag or commit becomes the version:
//
//	go run ./internal/release [OS/ARCH...]
//
// May import: nothing.
package main
