//go:build unix

package rpc

import (
	"os"
	"path/filepath"
	"syscall"
)

// mutualTLS is not needed where the plugin listens in a private folder.
const mutualTLS = false

func killGroup(p *os.Process) error { return syscall.Kill(-p.Pid, syscall.SIGKILL) }

// socketRoot returns where the private folder goes. A socket's path has room for
// about 100 bytes, and the folder's name and the socket's take 40.
func socketRoot() string {
	if dir := filepath.Clean(os.TempDir()); filepath.IsAbs(dir) && len(dir) <= 60 {
		return dir
	}
	return "/tmp"
}
