package rpc

import (
	"os"
	"syscall"
)

// mutualTLS guards the loopback port that go-plugin uses on Windows.
const mutualTLS = true

func killGroup(p *os.Process) error { return p.Kill() }

func socketRoot() string { return os.TempDir() }

// processAttributes keeps Ctrl-C for the host, which then closes the plugin.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
