// Package backup copies stored exchanges into a folder of Arrow files, and from
// there into any store. docs/backup.md has the format.
package backup

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/broker"
)

// A Job is one backup or restore.
type Job struct {
	Node *broker.Node
	Dir  string
	// Names picks exchanges. By default the job takes all.
	Names []string
	// Force lets a backup drop exchanges that the folder's earlier backup has, and a
	// restore replace an exchange that differs from its copy.
	Force bool
	// Replicas and Compression are those of the exchanges that a restore creates.
	Replicas    int
	Compression broker.Compression
	// Progress grows by the bytes of rows as they move. It may be read at any time.
	Progress atomic.Int64
}

// A Result says what became of one exchange.
type Result struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Rows, Bytes and Pending describe the copy in the folder, if there is one.
	Rows    int64 `json:"rows"`
	Bytes   int64 `json:"bytes"`
	Pending []int `json:"pending"`
	// KeptEarlier says that the exchange was left out, and that the copy from the
	// folder's earlier backup stays.
	KeptEarlier bool `json:"kept_earlier,omitempty"`
}

// A State is an outcome for one exchange.
type State string

// The states. Only Failed calls for the operator.
const (
	Saved    State = "saved"
	Gone     State = "gone" // deleted or expired while the backup ran
	Restored State = "restored"
	Present  State = "present" // the store had all its rows already
	Expired  State = "expired" // since the backup
	Failed   State = "failed"
)

func (x exchange) result(state State) Result {
	r := Result{Name: x.name(), State: state, Pending: append([]int{}, x.Pending...)}
	if x.Continuous != nil { // which is never incomplete
		r.Pending = []int{}
	}
	for _, c := range x.Channels {
		r.Rows, r.Bytes = r.Rows+c.Rows, r.Bytes+c.Bytes
	}
	return r
}

func failed(name string, err error) Result {
	// A stored sink fails as a whole, whichever channel says so first. The name is in the result.
	if channel := new(weir.ChannelError); errors.As(err, &channel) {
		err = channel.Err
	}
	return Result{Name: name, State: Failed, Error: err.Error(), Pending: []int{}}
}

func (j *Job) folder() folder { return folder{j.Dir, &j.Progress} }

// lookup is Node.Lookup without the exchange's name in its error.
func (j *Job) lookup(ctx context.Context, name string) (broker.Info, error) {
	info, err := j.Node.Lookup(ctx, name)
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return withPending(info), err
}

// fatal returns an error if what went wrong with one exchange would befall the rest
// too. A silent store would otherwise cost its timeout once for each.
func (j *Job) fatal(ctx context.Context, name string, err error) error {
	if ctx.Err() != nil || !errors.Is(err, weir.ErrDeliveryTimeout) {
		return ctx.Err()
	}
	const election = 10 * time.Second // the longest that a cluster which works may not answer
	asking, cancel := context.WithTimeout(ctx, election)
	defer cancel()
	if _, down := j.Node.StoreStatus(asking); down != nil {
		return fmt.Errorf("stopped at exchange %q: %s", name, failed(name, err).Error)
	}
	return nil
}
