package census

import (
	"sync"
	"time"
)

// A Wait is for a stored exchange that cannot be read yet.
type Wait struct {
	Key
	Age time.Duration `json:"age_ns"`
	// Partitions is zero while the exchange does not exist. Pending has the producers that have not committed.
	Producers  int   `json:"producers"`
	Partitions int   `json:"partitions"`
	Pending    []int `json:"pending,omitempty"`
}

// Waits is those of one node. The zero value has none, and it is safe for concurrent use.
type Waits struct {
	mu     sync.Mutex
	byName map[string]*waiting
}

type waiting struct {
	readers int
	since   time.Time
	last    Wait // zero until the store has answered
}

// Begin adds a reader that waits for a name, until done is called.
func (w *Waits) Begin(name string) (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byName == nil {
		w.byName = map[string]*waiting{}
	}
	if w.byName[name] == nil {
		w.byName[name] = &waiting{since: time.Now()}
	}
	w.byName[name].readers++
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byName[name].readers--
		if w.byName[name].readers == 0 {
			delete(w.byName, name)
		}
	})
}

// Update notes what the store said of a name, if anybody waits for it.
func (w *Waits) Update(name string, last Wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry := w.byName[name]; entry != nil {
		entry.last = last
	}
}

// List returns the waits of which the store has said something.
func (w *Waits) List() (all []Wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.byName {
		if wait := entry.last; wait.Stored {
			wait.Age = time.Since(entry.since)
			all = append(all, wait)
		}
	}
	return all
}
