package sending

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A retention is the value of --retain.
type retention struct {
	age   time.Duration
	bytes int64
}

func (r *retention) Type() string   { return "retention" }
func (r *retention) String() string { return "" }

// Set takes a size only with its B, as 10m would be either.
func (r *retention) Set(text string) error {
	for limit := range strings.SplitSeq(text, ",") {
		limit = strings.TrimSpace(limit)
		age, ageErr := time.ParseDuration(limit)
		days, daysErr := strconv.ParseUint(strings.TrimSuffix(limit, "d"), 10, 16)
		bytes, sizeErr := humanize.ParseBytes(limit)
		switch {
		case ageErr == nil && age > 0:
			r.age = age
		case daysErr == nil && days > 0 && strings.HasSuffix(limit, "d"):
			r.age = time.Duration(days) * 24 * time.Hour
		case sizeErr == nil && bytes > 0 && bytes <= 1<<60 && strings.HasSuffix(strings.ToUpper(limit), "B"):
			r.bytes = int64(bytes)
		default:
			return errors.New("write an age like 90m, 12h or 7d, or a size like 10GiB")
		}
	}
	return nil
}
