package channeltest_test

import (
	"context"
	"slices"

	"github.com/weir/weir/plugins"
)

// Short names for the seam's types, which the tables of faults use in every line.
type (
	ctx    = context.Context
	vol    = plugins.Volume
	frame  = plugins.Frame
	frames = []plugins.Frame
	cell   = plugins.Cell
)

// A transport has a sound one's methods as fields, for a fault to replace.
type transport struct {
	node     string
	opening  ctx                              // that Open was given
	life     ctx                              // that ends with the test, for what a fault leaves running
	connect  func(ctx) (plugins.Store, error) // makes a round trip to the server
	send     func(ctx, string, frames) error
	receive  func(ctx, func(frame)) error
	maxFrame int
	close    func() error
}

func (t *transport) Send(c ctx, node string, fs frames) error { return t.send(c, node, fs) }
func (t *transport) Receive(c ctx, deliver func(frame)) error { return t.receive(c, deliver) }
func (t *transport) MaxFrame() int                            { return t.maxFrame }
func (t *transport) Close() error                             { return t.close() }

// A store is the same for a store.
type store struct {
	backEnd *memory // nil if it is a real server
	life    ctx

	create   func(ctx, vol) (vol, error)
	find     func(ctx, string) (vol, error)
	list     func(ctx) ([]vol, error)
	delete   func(ctx, vol) error
	shrink   func(ctx, vol) error
	append   func(ctx, vol, frames) error
	read     func(ctx, vol, string, string, int) ([]plugins.Entry, error)
	drop     func(ctx, vol, string) error
	claim    func(ctx, vol, string, []byte) ([]byte, error)
	get      func(ctx, vol, string) ([]byte, error)
	swap     func(ctx, vol, cell, frames) (cell, error)
	load     func(ctx, vol, string) (cell, error)
	keys     func(ctx, vol, string) ([]string, error)
	watch    func(ctx, vol, string, func(cell)) error
	count    func(ctx, vol, string) (map[string]uint64, error)
	scan     func(ctx, vol, string, string, int) ([]plugins.Entry, error)
	status   func(ctx) (plugins.StoreStatus, error)
	maxFrame int
	close    func() error
}

func (s *store) Create(c ctx, v vol) (vol, error)       { return s.create(c, v) }
func (s *store) Find(c ctx, name string) (vol, error)   { return s.find(c, name) }
func (s *store) List(c ctx) ([]vol, error)              { return s.list(c) }
func (s *store) Delete(c ctx, v vol) error              { return s.delete(c, v) }
func (s *store) Shrink(c ctx, v vol) error              { return s.shrink(c, v) }
func (s *store) Append(c ctx, v vol, fs frames) error   { return s.append(c, v, fs) }
func (s *store) Drop(c ctx, v vol, prefix string) error { return s.drop(c, v, prefix) }
func (s *store) Claim(c ctx, v vol, key string, b []byte) ([]byte, error) {
	return s.claim(c, v, key, b)
}
func (s *store) Get(c ctx, v vol, key string) ([]byte, error)          { return s.get(c, v, key) }
func (s *store) Swap(c ctx, v vol, next cell, fs frames) (cell, error) { return s.swap(c, v, next, fs) }
func (s *store) Load(c ctx, v vol, key string) (cell, error)           { return s.load(c, v, key) }
func (s *store) Keys(c ctx, v vol, prefix string) ([]string, error)    { return s.keys(c, v, prefix) }
func (s *store) Watch(c ctx, v vol, prefix string, f func(cell)) error {
	return s.watch(c, v, prefix, f)
}
func (s *store) Status(c ctx) (plugins.StoreStatus, error) { return s.status(c) }
func (s *store) MaxFrame() int                             { return s.maxFrame }
func (s *store) Close() error                              { return s.close() }

func (s *store) Read(c ctx, v vol, log, after string, maxBytes int) ([]plugins.Entry, error) {
	return s.read(c, v, log, after, maxBytes)
}

func (s *store) Count(c ctx, v vol, prefix string) (map[string]uint64, error) {
	return s.count(c, v, prefix)
}

func (s *store) Scan(c ctx, v vol, prefix, after string, maxBytes int) ([]plugins.Entry, error) {
	return s.scan(c, v, prefix, after, maxBytes)
}

// A fault is one way to break a sound channel type. Its functions are given what that has just
// opened, with a copy whose methods stay sound.
type fault struct {
	name string
	// check is the one that catches it, and says is part of what that reports.
	check, says string

	options   func(*plugins.Options) error
	transport func(t *transport, sound transport)
	store     func(s *store, sound store)
	// isHidden says that the boundary of a plugin's process would hide it from the host.
	isHidden bool
}

// planted is a driver with a fault.
type planted struct {
	fault
	sound plugins.StoreDriver
	life  ctx
}

func (p planted) Open(c ctx, options plugins.Options) (plugins.Transport, error) {
	if p.options != nil {
		if err := p.options(&options); err != nil {
			return nil, err
		}
	}
	sound, err := p.sound.Open(c, options)
	if err != nil {
		return nil, err
	}
	connect := func(c ctx) (plugins.Store, error) { return p.sound.OpenStore(c, options) }
	t := &transport{options.Node, c, p.life, connect, sound.Send, sound.Receive, sound.MaxFrame(), sound.Close}
	if p.transport != nil {
		p.transport(t, *t)
	}
	return t, nil
}

func (p planted) OpenStore(c ctx, options plugins.Options) (plugins.Store, error) {
	opened, err := p.sound.OpenStore(c, options)
	if err != nil {
		return nil, err
	}
	sound := opened.(plugins.CellStore)
	backEnd, _ := opened.(*memory)
	s := &store{
		backEnd, p.life, sound.Create, sound.Find, sound.List, sound.Delete, sound.Shrink, sound.Append, sound.Read, sound.Drop, sound.Claim, sound.Get,
		sound.Swap, sound.Load, sound.Keys, sound.Watch,
		opened.(plugins.LogCounter).Count, opened.(plugins.RecordScanner).Scan, opened.(plugins.StatusReporter).Status, sound.MaxFrame(), sound.Close,
	}
	if p.store != nil {
		p.store(s, *s)
	}
	return s, nil
}

// changed returns a copy of frames, each with a change.
func changed(fs frames, change func(*frame)) (all frames) {
	for _, f := range fs {
		f.Headers, f.Payload = slices.Clone(f.Headers), slices.Clone(f.Payload)
		change(&f)
		all = append(all, f)
	}
	return all
}

// sending and appending are faults that change each frame on its way in.
func sending(change func(*frame)) func(*transport, transport) {
	return func(t *transport, sound transport) {
		t.send = func(c ctx, node string, fs frames) error { return sound.send(c, node, changed(fs, change)) }
	}
}

func appending(change func(*frame)) func(*store, store) {
	return func(s *store, sound store) {
		s.append = func(c ctx, v vol, fs frames) error { return sound.append(c, v, changed(fs, change)) }
	}
}
