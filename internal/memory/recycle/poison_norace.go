//go:build !race

package recycle

func poison([]byte) {}
