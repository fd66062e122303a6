package spill

import (
	"bytes"
	"encoding/binary"
	"sort"
)

// A record is the uvarint sizes of its key and value, then both.
func appendRecordHeader(dst []byte, key, value []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(value)))
}

const maxRecordHeader = 2 * binary.MaxVarintLen32

// splitRecord takes the first record off data.
func splitRecord(data []byte) (key, value, rest []byte) {
	keySize, n := uvarint(data)
	valueSize, m := uvarint(data[n:])
	data = data[n+m:]
	return data[:keySize], data[keySize:][:valueSize], data[keySize+valueSize:]
}

func uvarint(data []byte) (value, size int) {
	if data[0] < 0x80 {
		return int(data[0]), 1
	}
	long, size := binary.Uvarint(data)
	return int(long), size
}

// slot locates a record in a buffer. While sorting, prefix holds eight bytes of its key.
type slot struct {
	prefix        uint64
	chunk, offset uint32
}

const slotSize = 16

// buffer is a run in memory. While keys come in order its chunks are that run, and it needs no slots.
type buffer struct {
	arena
	records int
	lastKey []byte
	// shared is the start that all keys have in common, which the sort skips.
	shared []byte
	// shuffled is set if the keys did not come in order. The budget has been charged for the slots of so many records.
	shuffled bool
	charged  int
	slots    []slot
}

// extend adds a chunk of at least n bytes.
func (b *buffer) extend(n int) {
	b.chargeSlots()
	b.grow(n)
}

func (b *buffer) chargeSlots() {
	if b.shuffled {
		b.charge(int64(b.records-b.charged) * slotSize)
		b.charged = b.records
	}
}

// add needs room in the last chunk.
func (b *buffer) add(key, value []byte) {
	chunk := &b.chunks[len(b.chunks)-1]
	b.records++
	b.shuffled = b.shuffled || bytes.Compare(key, b.lastKey) < 0
	data := append(appendRecordHeader(*chunk, key, value), key...)
	b.lastKey = data[len(data)-len(key):]
	*chunk = append(data, value...)
	if b.records == 1 {
		b.shared = b.lastKey
	}
	for !bytes.HasPrefix(key, b.shared) {
		b.shared = b.shared[:len(b.shared)-1]
	}
}

func (b *buffer) record(s slot) (key, value []byte) {
	key, value, _ = splitRecord(b.chunks[s.chunk][s.offset:])
	return key, value
}

func (b *buffer) key(s slot) []byte {
	key, _ := b.record(s)
	return key
}

// sort orders the records by key, and equal keys by arrival.
func (b *buffer) sort() {
	if !b.shuffled {
		return
	}
	b.chargeSlots()
	b.slots = make([]slot, 0, b.records)
	for number, chunk := range b.chunks {
		for offset := 0; offset < len(chunk); {
			key, _, rest := splitRecord(chunk[offset:])
			b.slots = append(b.slots, slot{prefix: prefixOf(key, len(b.shared)), chunk: uint32(number), offset: uint32(offset)})
			offset = len(chunk) - len(rest)
		}
	}
	b.sortFrom(b.slots, make([]slot, len(b.slots)), len(b.shared))
	b.lastKey = b.key(b.slots[len(b.slots)-1])
}

func (b *buffer) bounds() (first, last []byte) {
	if b.shuffled {
		return b.key(b.slots[0]), b.lastKey
	}
	return b.key(slot{}), b.lastKey
}

func (b *buffer) open(from []byte) (cursor, error) {
	reaches := func(s slot) bool { return bytes.Compare(b.key(s), from) >= 0 }
	if b.shuffled {
		start := sort.Search(len(b.slots), func(i int) bool { return reaches(b.slots[i]) })
		return &slotCursor{buffer: b, slots: b.slots[start:]}, nil
	}
	start := sort.Search(len(b.chunks)-1, func(i int) bool { return reaches(slot{chunk: uint32(i + 1)}) })
	c := &chunkCursor{rest: b.chunks[start], later: b.chunks[start+1:]}
	for len(c.rest) > 0 {
		key, _, rest := splitRecord(c.rest)
		if bytes.Compare(key, from) >= 0 {
			break
		}
		c.rest = rest
	}
	return c, nil
}

func (b *buffer) remove() { b.release() }

// chunkCursor reads records in the order they came.
type chunkCursor struct {
	rest, current []byte
	later         [][]byte
}

func (c *chunkCursor) next() (key []byte, ok bool, err error) {
	if len(c.rest) == 0 {
		if len(c.later) == 0 {
			return nil, false, nil
		}
		c.rest, c.later = c.later[0], c.later[1:]
	}
	key, c.current, c.rest = splitRecord(c.rest)
	return key, true, nil
}

func (c *chunkCursor) value() ([]byte, error) { return c.current, nil }

func (c *chunkCursor) close() {}

// slotCursor reads records in the order of their slots.
type slotCursor struct {
	buffer  *buffer
	slots   []slot
	current []byte
	touched byte
}

// touchAhead reads a little of the next records. Their cache misses then overlap, instead of coming one by one.
func (c *slotCursor) touchAhead() {
	const cacheLine = 64
	touched := c.touched
	for _, s := range c.slots[:min(len(c.slots), touchedRecords)] {
		data := c.buffer.chunks[s.chunk][s.offset:]
		last := len(data) - 1
		touched += data[0] + data[min(last, cacheLine)] + data[min(last, 2*cacheLine)] + data[min(last, 3*cacheLine)]
	}
	c.touched = touched
}

const touchedRecords = 32

func (c *slotCursor) next() (key []byte, ok bool, err error) {
	if len(c.slots) == 0 {
		return nil, false, nil
	}
	if len(c.slots)%touchedRecords == 0 {
		c.touchAhead()
	}
	key, c.current = c.buffer.record(c.slots[0])
	c.slots = c.slots[1:]
	return key, true, nil
}

func (c *slotCursor) value() ([]byte, error) { return c.current, nil }

func (c *slotCursor) close() {}
