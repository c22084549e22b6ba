package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

const windowWidth = 1000

// windows has the sums of each device in the seconds that are still open. A sum's time is the last
// millisecond of its second, so it is never behind a watermark that has gone before it.
type windows map[windowKey]row

type windowKey struct {
	time   int64
	device string
}

func (w windows) add(rows []row) {
	for _, r := range rows {
		key := windowKey{r.Time/windowWidth*windowWidth + windowWidth - 1, r.Device}
		w[key] = row{key.time, key.device, w[key].Count + r.Count, w[key].Sum + r.Sum}
	}
}

// closeBefore removes and returns the sums that no later event can add to.
func (w windows) closeBefore(watermark int64) (closed []row) {
	for key, r := range w {
		if key.time < watermark {
			closed = append(closed, r)
			delete(w, key)
		}
	}
	return closed
}

func (w windows) open() []row { return slices.Collect(maps.Values(w)) }

// totals returns a line for each second of sums: its number, devices, events and sum, and its top device.
func totals(sums []row) (lines string) {
	bySecond := map[int64][]row{}
	for _, r := range sums {
		bySecond[r.Time/windowWidth] = append(bySecond[r.Time/windowWidth], r)
	}
	for _, second := range slices.Sorted(maps.Keys(bySecond)) {
		var total row
		for _, r := range bySecond[second] {
			total.Count, total.Sum = total.Count+r.Count, total.Sum+r.Sum
		}
		top := slices.MaxFunc(bySecond[second], func(a, b row) int { return cmp.Or(cmp.Compare(a.Sum, b.Sum), cmp.Compare(a.Device, b.Device)) })
		lines += fmt.Sprintf("%d,%d,%d,%d,%s\n", second, len(bySecond[second]), total.Count, total.Sum, top.Device)
	}
	return lines
}
