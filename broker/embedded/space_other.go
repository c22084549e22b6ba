//go:build !linux && !darwin && !freebsd && !windows

package embedded

import "errors"

const seesDiskSpace = false

func diskSpace(string) (space, error) { return space{}, errors.ErrUnsupported }
