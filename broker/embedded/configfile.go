package embedded

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

var (
	// quotation is where one of nats-server's complaints begins to repeat the file.
	quotation = regexp.MustCompile(`(\[?['"]|, got ).*`)
	// sequel is what is worth keeping after that.
	sequel = regexp.MustCompile(` on line \d+[a-z ]*| is out of the range$`)
	// inclusions come before a complaint about an included file, one for each level.
	// The last one names the file at fault.
	inclusions = regexp.MustCompile(`^(?:error parsing include file '([^'\n]*)', )+`)
	// unreadable is the system's word on a file, which has a path and none of the text.
	unreadable = regexp.MustCompile(`^(?:error opening config file: )?(?:open|read) (.*)$`)
)

// readConfig says where a file is wrong but not what stands there, which may be a password.
func readConfig(path string) (*server.Options, error) {
	config, err := server.ProcessConfigFile(path)
	if err == nil {
		return config, nil
	}
	text, included := strings.TrimSpace(err.Error()), ""
	if match := inclusions.FindStringSubmatch(text); match != nil {
		text, included = text[len(match[0]):], match[1]
	}
	cause := unreadable.FindStringSubmatch(text)
	switch {
	case included == "" && cause != nil:
		return nil, fmt.Errorf("cannot read the configuration %s", cause[1])
	case included == "":
		text = withoutQuotations(text, path)
	case cause == nil:
		text = fmt.Sprintf("in the included file %s: %s", included, withoutQuotations(text, path))
	case strings.HasPrefix(included, "/"):
		text = fmt.Sprintf("cannot include %s; a path is relative to the file that includes it, even with a leading slash, so begin %s with ../ as needed", cause[1], included)
	default:
		text = "cannot include " + cause[1]
	}
	return nil, fmt.Errorf("correct the configuration %s: %s", path, text)
}

func withoutQuotations(text, path string) string {
	complaints := strings.Split(text, "\n")
	// A line that does not begin a complaint continues a quotation.
	complaints = append(complaints[:1], slices.DeleteFunc(complaints[1:], func(line string) bool { return !strings.HasPrefix(line, path+":") })...)
	for i, complaint := range complaints {
		complaints[i] = quotation.ReplaceAllStringFunc(complaint, func(quoted string) string { return "..." + sequel.FindString(quoted) })
	}
	return strings.Join(complaints, "; ")
}
