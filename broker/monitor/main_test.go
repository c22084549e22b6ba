package monitor_test

import (
	"testing"

	"github.com/weir/weir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const miB = 1 << 20
