package spill

import (
	"bytes"
	"slices"
)

// run is a sorted sequence of records that is not empty.
type run interface {
	bounds() (first, last []byte)
	// open returns a cursor before the first key at or after from.
	open(from []byte) (cursor, error)
	remove()
}

// cursor reads a run. What it returns is valid until the next call of next.
type cursor interface {
	next() (key []byte, ok bool, err error)
	value() ([]byte, error)
	close()
}

// head is a run with its next key. A run is opened only when the merge reaches it.
type head struct {
	key    []byte
	age    int
	run    run
	cursor cursor
}

func (h *head) before(other *head) bool {
	order := bytes.Compare(h.key, other.key)
	return order < 0 || order == 0 && h.age < other.age
}

// Iterator merges runs. Key and Value are valid until the next call of Next.
type Iterator struct {
	Key, Value []byte

	heap     []*head
	from, to []byte
	started  bool
	err      error
}

func merge(runs []run, from, to []byte) *Iterator {
	it := &Iterator{from: from, to: to}
	for age, r := range runs {
		if first, last := r.bounds(); bytes.Compare(last, from) >= 0 && it.within(first) {
			it.heap = append(it.heap, &head{key: first, age: age, run: r})
		}
	}
	slices.SortStableFunc(it.heap, func(a, b *head) int { return bytes.Compare(a.key, b.key) })
	return it
}

func (it *Iterator) within(key []byte) bool { return it.to == nil || bytes.Compare(key, it.to) < 0 }

// Next moves to the next record, and reports false at the end or after an error.
func (it *Iterator) Next() bool {
	if it.started && len(it.heap) > 0 && it.err == nil {
		it.advance()
	}
	it.started = true
	for it.err == nil && len(it.heap) > 0 && it.heap[0].cursor == nil {
		if it.heap[0].cursor, it.err = it.heap[0].run.open(it.from); it.err == nil {
			it.advance()
		}
	}
	it.Key, it.Value = nil, nil
	if it.err != nil || len(it.heap) == 0 {
		return false
	}
	it.Key = it.heap[0].key
	it.Value, it.err = it.heap[0].cursor.value()
	return it.err == nil
}

// advance moves the first run on, and restores the heap.
func (it *Iterator) advance() {
	top := it.heap[0]
	var ok bool
	if top.key, ok, it.err = top.cursor.next(); !ok || !it.within(top.key) {
		top.cursor.close()
		last := len(it.heap) - 1
		top, it.heap = it.heap[last], it.heap[:last]
		if last == 0 {
			return
		}
	}
	at := 0
	for child := 1; child < len(it.heap); child = 2*at + 1 {
		if child+1 < len(it.heap) && it.heap[child+1].before(it.heap[child]) {
			child++
		}
		if !it.heap[child].before(top) {
			break
		}
		it.heap[at], at = it.heap[child], child
	}
	if it.heap[at] != top {
		it.heap[at] = top
	}
}

// Err is what stopped the iterator early.
func (it *Iterator) Err() error { return it.err }

// Close frees the iterator's files.
func (it *Iterator) Close() {
	for _, h := range it.heap {
		if h.cursor != nil {
			h.cursor.close()
		}
	}
	it.heap = nil
}
