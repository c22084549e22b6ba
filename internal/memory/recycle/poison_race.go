//go:build race

package recycle

// poison overwrites a freed buffer, so that a use after Free shows in tests.
func poison(b []byte) {
	if len(b) == 0 {
		return
	}
	b[0] = 0xDB
	for n := 1; n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
}
