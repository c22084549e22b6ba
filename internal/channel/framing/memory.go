// Package framing turns rows into the messages that channels carry, and back: it merges
// small blocks, splits big ones, encodes, compresses and decodes. It knows nothing of sinks,
// routes or where a message goes.
//
// Nothing here is safe for concurrent use.
package framing

import (
	"cmp"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/weir/weir/arrowblock"
	"github.com/weir/weir/internal/memory/budget"
	"github.com/weir/weir/internal/memory/recycle"
)

// The size that a batch aims at. It is less than the greatest where a budget is
// spread over many channels, and never so small that framing outweighs the rows.
const (
	maxBatch = 508 << 10 // with its metadata, a frame then fits buffers of 512 KiB
	minBatch = 4 << 10
)

// Memory is where one sink's rows wait, and what pays for that.
type Memory struct {
	Schema  *arrow.Schema
	Account *budget.Account
	// Blocks allocates what reaches a reader, and Work batches and frames.
	Blocks, Work memory.Allocator
	// Overhead is about what a block takes beyond its values: Arrow's objects, and padding.
	Overhead int
	// BatchSize is the most that any batch should aim at.
	BatchSize int

	// staged is the memory of all batches, and charged how much of it the account has been
	// told of. One block may touch thousands of batches, and the account has a lock.
	staged, charged int64
}

// NewMemory returns that of a sink with so many channels. The allocator may be nil.
func NewMemory(schema *arrow.Schema, account *budget.Account, allocator memory.Allocator, channels int) *Memory {
	return &Memory{
		Schema: schema, Account: account, Overhead: 256 * (1 + schema.NumFields()),
		Blocks: cmp.Or(allocator, memory.DefaultAllocator), Work: cmp.Or[memory.Allocator](allocator, recycle.Allocator{}),
		// Half-full batches with room to double then take a quarter of the budget.
		BatchSize: min(maxBatch, max(minBatch, int(account.Limit())/(4*channels))),
	}
}

// Staged returns the memory of all batches, spare capacity included.
func (m *Memory) Staged() int64 { return m.staged }

// UpdateAccount brings the account up to date with the batches.
func (m *Memory) UpdateAccount() {
	m.Account.Add(m.staged - m.charged)
	m.charged = m.staged
}

// Footprint returns the bytes that holding a block keeps alive.
func (m *Memory) Footprint(block arrowblock.Block) int64 { return int64(block.Retained() + m.Overhead) }
