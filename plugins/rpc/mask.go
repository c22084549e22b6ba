package rpc

import (
	"net/url"
	"regexp"
	"strings"
)

const masked = "xxxxx"

// These go by the look of the text, since a URL in an error is often one that
// did not parse. They would rather hide too much.
var (
	passwordInURL = regexp.MustCompile(`(://[^\s/:]*:)\S*@`)
	tokenInURL    = regexp.MustCompile(`(://)[^\s/:]+@`)
	secretInQuery = regexp.MustCompile(`(?i)([?&][\w-]*(?:password|token|secret)=)[^\s&"]+`)
)

// A masker hides secrets in text. It holds those of the node's own URL, which a
// plugin may also print alone.
type masker []string

func newMasker(rawURL string) masker {
	var secrets []string
	if _, rest, ok := strings.Cut(rawURL, "://"); ok && !strings.HasPrefix(rest, "/") {
		if at := strings.LastIndex(rest, "@"); at >= 0 {
			secrets = append(secrets, rest[strings.Index(rest[:at], ":")+1:at])
		}
	}
	for _, match := range secretInQuery.FindAllStringSubmatch(rawURL, -1) {
		secrets = append(secrets, strings.TrimPrefix(match[0], match[1]))
	}
	var m masker
	for _, secret := range secrets {
		// A short one would be found inside ordinary words.
		if len(secret) < 6 {
			continue
		}
		m = append(m, secret)
		if plain, err := url.PathUnescape(secret); err == nil {
			m = append(m, plain)
		}
	}
	return m
}

func (m masker) mask(text string) string {
	for _, secret := range m {
		text = strings.ReplaceAll(text, secret, masked)
	}
	text = passwordInURL.ReplaceAllString(text, "${1}"+masked+"@")
	text = tokenInURL.ReplaceAllString(text, "${1}"+masked+"@")
	return secretInQuery.ReplaceAllString(text, "${1}"+masked)
}
