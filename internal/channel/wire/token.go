package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// MaxToken is the length of the longest token.
const MaxToken = 48

// Token makes a name safe for a subject, topic or header. A short name of ASCII
// letters, digits, '-' and '_' stays as it is. Any other becomes a readable
// stub, "--" and a hash, so different names never share a token.
func Token(name string) string {
	if IsToken(name) && !strings.Contains(name, "--") {
		return name
	}
	stub, sum := strings.Map(safe, name), sha256.Sum256([]byte(name))
	return stub[:min(len(stub), MaxToken-34)] + "--" + hex.EncodeToString(sum[:16])
}

// IsToken reports whether s is as safe as what Token returns.
func IsToken(s string) bool { return s != "" && len(s) <= MaxToken && strings.Map(safe, s) == s }

// safe returns r if a token may contain it, and otherwise '_'.
func safe(r rune) rune {
	if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
		return r
	}
	return '_'
}
