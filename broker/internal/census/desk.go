package census

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/plugins"
)

const (
	// tellAfter is how long endings wait for others to be told with.
	tellAfter = 100 * time.Millisecond
	// perMessage keeps news within 64 KiB, also with long names and causes.
	perMessage = 16
	// closeWithin is how long a node that closes waits for its last news to be taken.
	closeWithin = time.Second
)

// A Desk is one node's part in the census. It is safe for concurrent use.
type Desk struct {
	Waits Waits

	run  string
	self func() Node
	// Open sets these. They stay nil where the channel types cannot be surveyed.
	survey  plugins.Survey
	news    plugins.NewsSurvey // the same, if it spreads news
	openErr error
	listen  func() error

	telling sync.Mutex // keeps news in order, and comes before mu

	mu       sync.Mutex // comes after the node's
	own      ownEndings
	timer    *time.Timer // set while endings wait to be told
	roll     roll
	recalled bool
}

// news is what a node tells unasked, or when another has it recall.
type news struct {
	Endings []Ending  `json:"endings,omitempty"`
	Absent  []absence `json:"absent,omitempty"`
	// Closed is the run of a node that will answer no more.
	Closed string `json:"closed,omitempty"`
}

// NewDesk returns the desk of a node, for which self answers.
func NewDesk(run string, self func() Node) *Desk {
	return &Desk{run: run, self: self, roll: newRoll()}
}

// Open lets other nodes see this one. It comes before any other call. If it fails the node
// still works, so the error is kept for whoever asks.
func (d *Desk) Open(ctx context.Context, driver plugins.SurveyDriver, options plugins.Options) {
	d.survey, d.openErr = driver.OpenSurvey(ctx, options, func() []byte { return encode(d.self()) })
	if d.news, _ = d.survey.(plugins.NewsSurvey); d.news != nil {
		d.listen = sync.OnceValue(func() error { return d.news.Listen(d.hear) })
		d.openErr = d.news.Remember(d.remember)
	}
}

// Close tells what is still untold, and that the node has gone on purpose.
func (d *Desk) Close() error {
	if d.survey == nil {
		return nil
	}
	if d.news != nil {
		told := make(chan struct{})
		go func() { // as a server that hangs can hold a write up
			defer close(told)
			d.tell()
			_ = d.news.Tell(encode(news{Closed: d.run}))
		}()
		select {
		case <-told:
		case <-time.After(closeWithin):
		}
	}
	return d.survey.Close()
}

// Note enters one sink or source that has ended, with its error if it has one. It never waits.
func (d *Desk) Note(e Ending, err error) {
	e, shown := forUsers(explain(e, err))
	if !shown {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.own.add(e); d.news != nil && d.timer == nil {
		d.timer = time.AfterFunc(tellAfter, d.tell)
	}
}

func (d *Desk) tell() {
	d.telling.Lock()
	defer d.telling.Unlock()
	d.mu.Lock()
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
	endings := d.own.takeUntold()
	d.mu.Unlock()
	for some := range slices.Chunk(endings, perMessage) {
		_ = d.news.Tell(encode(news{Endings: some})) // no exchange depends on it
	}
}

// Current returns the Endings of a [Node]. began has when its first open end of each exchange was made.
func (d *Desk) Current(began map[Key]time.Time) []Ending {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.own.current(began)
}

// Ask returns the nodes that answer promptly, or else this one alone.
func (d *Desk) Ask(ctx context.Context) ([]Node, error) {
	if d.survey == nil {
		return []Node{d.self()}, d.openErr
	}
	answers, err := d.survey.Ask(ctx)
	var nodes []Node
	for _, answer := range answers {
		if n := new(Node); json.Unmarshal(answer, n) == nil {
			nodes = append(nodes, *n)
		}
	}
	return nodes, err
}

// Take takes a census. From the first one on, the node listens for news. It starts from what
// the others remember.
func (d *Desk) Take(ctx context.Context) (Census, error) {
	var recalling errgroup.Group
	recalling.Go(func() error { return d.recall(ctx) })
	asked := time.Now()
	nodes, err := d.Ask(ctx)
	if err := cmp.Or(err, recalling.Wait()); err != nil {
		return Census{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.news != nil {
		nodes = d.roll.call(nodes, asked, time.Now())
	}
	return Census{Nodes: nodes, Endings: d.endings(), Alone: d.survey == nil}, nil
}

func (d *Desk) recall(ctx context.Context) error {
	d.mu.Lock()
	needless := d.recalled || d.news == nil
	d.mu.Unlock()
	if needless {
		return nil
	}
	if err := cmp.Or(d.openErr, d.listen()); err != nil {
		return err
	}
	answers, err := d.news.Recall(ctx)
	for _, answer := range answers {
		d.hear(answer)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recalled = err == nil
	return err
}

func (d *Desk) hear(text []byte) {
	var n news
	if json.Unmarshal(text, &n) != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.roll.hear(n, time.Now())
}

func (d *Desk) remember() []byte {
	d.mu.Lock()
	n := news{Endings: d.endings(), Absent: d.roll.absent(time.Now())}
	d.mu.Unlock()
	return encode(n)
}

// endings returns the node's own and those that it has heard, each once.
func (d *Desk) endings() []Ending {
	all := map[endingID]Ending{}
	maps.Copy(all, d.roll.endings.entries)
	for _, e := range d.own.list {
		all[e.id()] = e.Ending
	}
	return slices.Collect(maps.Values(all))
}

func encode[T Node | news](message T) []byte {
	text, _ := json.Marshal(message) // strings, numbers and times of today cannot fail
	return text
}
