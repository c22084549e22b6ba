package sinks_test

import (
	"testing"

	"github.com/weir/weir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const kiB, miB = 1 << 10, 1 << 20
