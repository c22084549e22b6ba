package embedded

import "golang.org/x/sys/windows"

const seesDiskSpace = true

func diskSpace(dir string) (space, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return space{}, err
	}
	var free, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	return space{free: int64(free), size: int64(size)}, err
}
