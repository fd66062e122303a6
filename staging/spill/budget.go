// Package spill holds data in memory up to a budget, and on disk beyond it: a Log in arrival order, and a Sorter
// in key order.
package spill

import (
	"sync"
	"sync/atomic"
)

const (
	firstChunkSize = 1 << 10
	chunkSize      = 1 << 20
)

var chunkPool = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Budget is the memory that a set of logs and sorters share. Each may pass it by a small minimum, so none waits.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{limit: bytes} }

func (b *Budget) exhausted() bool { return b.used.Load() >= b.limit }

// arena is memory taken from a budget in chunks. They start small, since most tables change little.
type arena struct {
	budget *Budget
	chunks [][]byte
	size   int64
}

// room is the space left in the last chunk.
func (a *arena) room() int {
	if len(a.chunks) == 0 {
		return 0
	}
	last := a.chunks[len(a.chunks)-1]
	return cap(last) - len(last)
}

// grow adds a chunk of at least n bytes.
func (a *arena) grow(n int) {
	size := max(n, firstChunkSize, int(min(a.size, chunkSize)))
	if size > chunkSize/8 {
		size = max(size, chunkSize)
	}
	if size == chunkSize {
		a.chunks = append(a.chunks, chunkPool.Get().(*[chunkSize]byte)[:0])
	} else {
		a.chunks = append(a.chunks, make([]byte, 0, size))
	}
	a.charge(int64(size))
}

func (a *arena) charge(bytes int64) {
	a.size += bytes
	a.budget.used.Add(bytes)
}

func (a *arena) release() {
	for _, chunk := range a.chunks {
		if cap(chunk) == chunkSize {
			chunkPool.Put((*[chunkSize]byte)(chunk[:chunkSize]))
		}
	}
	a.chunks = nil
	a.charge(-a.size)
}
