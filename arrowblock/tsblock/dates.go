package tsblock

import (
	"time"

	"github.com/apache/arrow/go/v15/arrow"
)

// IoTDB keeps a DATE as the decimal number yyyymmdd, and allows only these years.
const firstYear, lastYear = 1000, 9999

const secondsPerDay = 86400

func dateFromDigits(digits int32) (arrow.Date32, bool) {
	year, month, day := int(digits/10000), time.Month(digits/100%100), int(digits%100)
	t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	// time.Date turns 30 February into a day of March, which shows in the month.
	return arrow.Date32(t.Unix() / secondsPerDay), year >= firstYear && year <= lastYear && t.Month() == month
}

func digitsFromDate(date arrow.Date32) (int32, bool) {
	year, month, day := time.Unix(int64(date)*secondsPerDay, 0).UTC().Date()
	return int32(year*10000 + int(month)*100 + day), year >= firstYear && year <= lastYear
}
