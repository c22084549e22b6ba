// Package expiring is a map that forgets, with no clock or goroutine of its own.
package expiring

import "time"

// A Map keeps an entry for between one and two times its TTL. It drops whole
// generations, which, unlike deleting keys, gives the memory back. It is not
// safe for concurrent use.
type Map[K comparable, V any] struct {
	TTL time.Duration

	age        time.Duration // of young
	young, old map[K]V       // Put writes to young; each TTL, young replaces old
}

// Put adds or renews an entry.
func (m *Map[K, V]) Put(key K, value V) {
	if m.young == nil {
		m.young = map[K]V{}
	}
	m.young[key] = value
}

// Get returns an entry, if it is still there.
func (m *Map[K, V]) Get(key K) (V, bool) {
	value, ok := m.young[key]
	if !ok {
		value, ok = m.old[key]
	}
	return value, ok
}

// Delete forgets an entry now.
func (m *Map[K, V]) Delete(key K) {
	delete(m.young, key)
	delete(m.old, key)
}

// Advance lets time pass.
func (m *Map[K, V]) Advance(elapsed time.Duration) {
	m.age += elapsed
	if m.age >= m.TTL {
		m.age, m.young, m.old = 0, nil, m.young
	}
}
