package sources

import "math"

// An eventTime is how far an input, or a Source, has come in an exchange with Watermarks.
type eventTime struct {
	watermark int64 // only rises
	idle      bool
}

var beforeAllTime = eventTime{watermark: math.MinInt64}

// combine returns where a Source stands that stood at from, given its inputs. It has the least
// watermark of those that are neither idle nor ended, unless it was further already.
//
// If the rest are all idle, so is the Source, and it has the greatest of their watermarks. That is where
// it would have come had they gone idle from the slowest on, so the order does not matter.
func combine(from eventTime, inputs []*input) eventTime {
	least, greatestIdle := int64(math.MaxInt64), from.watermark
	var anyActive, anyIdle bool
	for _, in := range inputs {
		switch t := in.eventTime; {
		case in.ended:
		case t.idle:
			anyIdle, greatestIdle = true, max(greatestIdle, t.watermark)
		case t.watermark <= from.watermark:
			return eventTime{watermark: from.watermark}
		default:
			anyActive, least = true, min(least, t.watermark)
		}
	}
	switch {
	case anyActive:
		return eventTime{watermark: least}
	case anyIdle:
		return eventTime{watermark: greatestIdle, idle: true}
	default:
		return from
	}
}
