package rpc

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreMasked(t *testing.T) {
	m := newMasker("x://me:open%20sesame@host?token=abracadabra")
	for text, want := range map[string]string{
		"dial redis://me:pw@host:1/0 failed": "dial redis://me:xxxxx@host:1/0 failed",
		"redis://:p/w@d@host":                "redis://:xxxxx@host",
		"nats://token@host":                  "nats://xxxxx@host",
		"tcp://host?a=1&token=t&b=2":         "tcp://host?a=1&token=xxxxx&b=2",
		"open sesame, or abracadabra":        "xxxxx, or xxxxx",
		"dir:///home/a@b and tcp://host:1":   "dir:///home/a@b and tcp://host:1",
	} {
		if got := m.mask(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestALongLineIsCutBetweenWords(t *testing.T) {
	var got []string
	w := lineWriter{emit: func(line string) { got = append(got, line) }}
	filler := strings.Repeat("a", maxLine-15) + " "
	for _, part := range []string{"one\r\ntw", "o\n\n" + filler + "x://me:secret-word@host\nlast"} {
		if n, err := w.Write([]byte(part)); n != len(part) || err != nil {
			t.Fatal(n, err)
		}
	}
	w.flush()
	if want := []string{"one", "two", filler + "[cut]", "last"}; !slices.Equal(got, want) {
		t.Errorf("got %.40q", got)
	}
}
