//go:build screenshots

package integration

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
)

var screenshots = flag.String("screenshots", ".", "a folder for pictures of the status page")

// TestScreenshots takes pictures of the status page, for a person to look at.
func TestScreenshots(t *testing.T) {
	for name, shape := range map[string][2]int{"small": {2, 2}, "medium": {4, 8}, "large": {64, 256}} {
		t.Run(name, func(t *testing.T) {
			sh, server := slowExchange(t, "q17/by-device", shape[0], shape[1])
			sh.ok("send", "sensors", sensors, "--by", "device")
			sh.browse(server, "--window-size=1280,1100", fmt.Sprint("--virtual-time-budget=", max(300, 10_000/shape[0]/2)), "--screenshot="+filepath.Join(*screenshots, name+".png"))
		})
	}
}
