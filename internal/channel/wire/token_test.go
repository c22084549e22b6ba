package wire

import (
	"strings"
	"testing"
)

func TestTokensAreSafeAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a", "a.b", "a_b", "a b", "*", ">", "", "é", "è", "a--b", Token("a.b"), strings.Repeat("x", 99), strings.Repeat("x", 100)} {
		token := Token(name)
		if !IsToken(token) || seen[token] {
			t.Errorf("%q gets %q", name, token)
		}
		seen[token] = true
	}
	if Token("worker-1_a") != "worker-1_a" {
		t.Error("a plain name was changed")
	}
}
