package integration

import (
	"flag"
	"testing"

	"github.com/weir/weir/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "3") // many of these tests wait for processes
	rig.Main(m)
}

const kiB, miB = 1 << 10, 1 << 20

// Short names for what most files here need of the rig.
var (
	scale       = rig.Scale
	fired       = rig.Fired
	natsRig     = rig.OnNATS
	startServer = rig.StartServer
	pluginDir   = rig.PluginDir
)
