package rpc

import "syscall"

// processAttributes has the kernel kill the plugin with its host, even if it is
// stopped or does not watch its stdin.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
