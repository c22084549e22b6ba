//go:build linux || darwin || freebsd

package embedded

import "syscall"

const seesDiskSpace = true

// fewFiles is about what some new streams need.
const fewFiles = 64

func diskSpace(dir string) (space, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return space{}, err
	}
	block := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	if disk.Files > 0 && disk.Ffree < fewFiles {
		disk.Bavail = 0 // with no inode left, free blocks are of no use
	}
	return space{free: max(int64(disk.Bavail), 0) * block, size: int64(disk.Blocks) * block}, nil
}
