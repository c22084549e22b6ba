package monitor

import (
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker/internal/census"
)

const (
	// An exchange is measured over several of its longest pauses, within these bounds.
	leastWindow, mostWindow = 5 * time.Second, time.Minute
	// marksPerWindow is how many snapshots of an end are kept for that.
	marksPerWindow = 5
	// settleFor is how long a verdict from rates must be out of date before it is changed.
	settleFor = 1500 * time.Millisecond
)

// A memory turns one census after another into reports. It has no clock, and asks nothing.
type memory struct {
	least   time.Duration // of a window, beside leastWindow
	last    time.Time     // of the latest census
	running map[census.Key]*track
	// steady is false until there has been a report, with which a new verdict could disagree.
	steady bool
}

// A track is what is remembered of an exchange while it runs.
type track struct {
	since time.Time
	rows  int64
	marks map[endID][]weir.EndStats // oldest first
	shown verdicts
	// doubted has since when the latest verdict on a task has differed from the one shown.
	doubted map[task]time.Time
}

// observe takes a census. The first only gives the next something to be measured from.
func (m *memory) observe(c census.Census, now time.Time) Report {
	scene, running := newScene(c, now), map[census.Key]*track{}
	for key, x := range scene.exchanges {
		t := m.running[key]
		if t == nil || !t.continuesAs(x) {
			t = &track{since: now}
		}
		running[key] = t
		t.measure(x, m.least)
		if verdicts := x.judge(); m.steady {
			t.settle(verdicts, now)
		} else {
			t.shown = verdicts
		}
		x.summarize(t.shown)
		t.count(x)
	}
	m.running, m.steady, m.last = running, !m.last.IsZero(), now
	report := scene.report()
	report.Ended, report.Alone = scene.ended(), c.Alone
	return report
}

// continuesAs is false for a new run under the same name, which has none of the same nodes.
func (t *track) continuesAs(x *exchange) bool {
	runs := map[string]bool{}
	for id := range t.marks {
		runs[id.run] = true
	}
	return slices.ContainsFunc(x.ends, func(e end) bool { return runs[e.node.Run] })
}

// measure joins the exchange over a window that suits its pace.
func (t *track) measure(x *exchange, least time.Duration) {
	window := leastWindow
	for _, e := range x.ends {
		window = max(window, pauses*e.Pause)
	}
	window = max(min(window, mostWindow), least)

	kept := map[endID][]weir.EndStats{}
	x.join(func(e end) (then weir.EndStats) {
		marks := t.marks[e.id()]
		for len(marks) > 1 && e.Age-marks[1].Age >= window-window/marksPerWindow/2 {
			marks = slices.Delete(marks, 0, 1)
		}
		if len(marks) > 0 && marks[0].Age < e.Age {
			then = marks[0]
		}
		if len(marks) == 0 || e.Age-marks[len(marks)-1].Age >= window/(marksPerWindow+1) {
			marks = append(marks, e.EndStats)
		}
		kept[e.id()] = marks
		return then
	})
	t.marks = kept
}

// settle moves what is shown towards the latest verdicts.
func (t *track) settle(latest verdicts, now time.Time) {
	shown, doubted := verdicts{}, map[task]time.Time{}
	decide := func(task task) {
		old, v := t.shown[task], latest[task]
		if old.reason.isFact() {
			old = verdict{}
		}
		if v.reason != old.reason && !v.reason.isFact() {
			since, ok := t.doubted[task]
			if !ok {
				since = now
			}
			if now.Sub(since) < settleFor {
				v, doubted[task] = old, since
			}
		}
		shown.blame(task.role, task.index, v)
	}
	for task := range t.shown {
		decide(task)
	}
	for task := range latest {
		decide(task)
	}
	t.shown, t.doubted = shown, doubted
}

// count keeps an exchange's rows from falling as its ends come and go.
func (t *track) count(x *exchange) {
	if x.Stored {
		x.Rows = x.storedRows(t.since)
	}
	t.rows = max(t.rows, x.Rows)
	x.Rows = t.rows
}

// storedRows adds to the rows of the open ends those of the ends that went before them.
func (x *exchange) storedRows(since time.Time) int64 {
	rows, open := map[weir.Role]int64{}, map[string]*node{}
	for _, e := range x.ends {
		rows[e.Role] += e.rows()
		open[e.node.Run] = e.node
	}
	// A node's own answer is of one moment. The news may be later, and count an open end again.
	endings := slices.DeleteFunc(slices.Clone(x.scene.endings[x.key]), func(e census.Ending) bool { return open[e.Run] != nil || e.Ended.Before(since) })
	for _, n := range open {
		endings = append(endings, n.Endings...)
	}
	for _, e := range endings {
		if e.Key == x.key && e.State == weir.Finished {
			rows[e.Role] += e.Rows
		}
	}
	return max(rows[weir.RoleSink], rows[weir.RoleSource])
}
