package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
)

// A record is the uvarint sizes of its key and value, then both.
func appendRecordHeader(dst []byte, key, value []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(key))), uint64(len(value)))
}

const maxRecordHeader = 2 * binary.MaxVarintLen32

// recordSizes returns where the key begins and ends, and where the value ends.
func recordSizes(data []byte) (keyStart, keyEnd, end int) {
	keySize, n := uvarint(data)
	valueSize, m := uvarint(data[n:])
	return n + m, n + m + keySize, n + m + keySize + valueSize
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

// buffer is a run in memory.
type buffer struct {
	arena
	slots   []slot
	lastKey []byte
	// shuffled is set if the keys did not come in order.
	shuffled bool
}

// add needs room in the last chunk.
func (b *buffer) add(key, value []byte) {
	index := len(b.chunks) - 1
	chunk := b.chunks[index]
	if len(b.slots) == cap(b.slots) {
		before := cap(b.slots)
		b.slots = slices.Grow(b.slots, max(16, before))
		b.charge(int64(cap(b.slots)-before) * slotSize)
	}
	b.slots = append(b.slots, slot{chunk: uint32(index), offset: uint32(len(chunk))})
	b.shuffled = b.shuffled || bytes.Compare(key, b.lastKey) < 0
	chunk = append(appendRecordHeader(chunk, key, value), key...)
	b.lastKey = chunk[len(chunk)-len(key):]
	b.chunks[index] = append(chunk, value...)
}

func (b *buffer) record(s slot) (key, value []byte) {
	data := b.chunks[s.chunk][s.offset:]
	keyStart, keyEnd, end := recordSizes(data)
	return data[keyStart:keyEnd], data[keyEnd:end]
}

func (b *buffer) key(i int) []byte {
	key, _ := b.record(b.slots[i])
	return key
}

// sort orders the slots by key, and equal keys by arrival.
func (b *buffer) sort() {
	if b.shuffled {
		b.sortFrom(b.slots, make([]slot, len(b.slots)), 0)
	}
}

// sortFrom stably sorts slots whose keys agree before depth, eight bytes at a time.
func (b *buffer) sortFrom(slots, scratch []slot, depth int) {
	const fewSlots = 24
	longer := false
	if len(slots) > fewSlots {
		for i := range slots {
			key, _ := b.record(slots[i])
			var prefix [8]byte
			copy(prefix[:], key[min(depth, len(key)):])
			slots[i].prefix = binary.BigEndian.Uint64(prefix[:])
			longer = longer || len(key) > depth
		}
	}
	if !longer {
		slices.SortStableFunc(slots, func(x, y slot) int {
			xKey, _ := b.record(x)
			yKey, _ := b.record(y)
			return bytes.Compare(xKey, yKey)
		})
		return
	}
	sortByPrefix(slots, scratch[:len(slots)])
	for len(slots) > 0 {
		n := 1
		for n < len(slots) && slots[n].prefix == slots[0].prefix {
			n++
		}
		if n > 1 {
			b.sortFrom(slots[:n], scratch, depth+8)
		}
		slots = slots[n:]
	}
}

// sortByPrefix is a stable radix sort that skips the bytes in which all prefixes agree.
func sortByPrefix(slots, scratch []slot) {
	if len(slots) < 256 {
		slices.SortStableFunc(slots, func(x, y slot) int { return cmp.Compare(x.prefix, y.prefix) })
		return
	}
	var varying uint64
	for _, s := range slots {
		varying |= s.prefix ^ slots[0].prefix
	}
	from, to := slots, scratch
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var starts [256]int
		for _, s := range from {
			starts[byte(s.prefix>>shift)]++
		}
		total := 0
		for i, count := range starts {
			starts[i], total = total, total+count
		}
		for _, s := range from {
			digit := byte(s.prefix >> shift)
			to[starts[digit]] = s
			starts[digit]++
		}
		from, to = to, from
	}
	copy(slots, from)
}

func (b *buffer) bounds() (first, last []byte) { return b.key(0), b.key(len(b.slots) - 1) }

func (b *buffer) open(from []byte) (cursor, error) {
	start := sort.Search(len(b.slots), func(i int) bool { return bytes.Compare(b.key(i), from) >= 0 })
	return &bufferCursor{buffer: b, slots: b.slots[start:]}, nil
}

func (b *buffer) remove() { b.release() }

type bufferCursor struct {
	buffer  *buffer
	slots   []slot
	current []byte
	touched byte
}

// touchAhead reads a little of the next records. Their cache misses then overlap, instead of coming one by one.
func (c *bufferCursor) touchAhead() {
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

func (c *bufferCursor) next() (key []byte, ok bool, err error) {
	if len(c.slots) == 0 {
		return nil, false, nil
	}
	if c.buffer.shuffled && len(c.slots)%touchedRecords == 0 {
		c.touchAhead()
	}
	key, c.current = c.buffer.record(c.slots[0])
	c.slots = c.slots[1:]
	return key, true, nil
}

func (c *bufferCursor) value() ([]byte, error) { return c.current, nil }

func (c *bufferCursor) close() {}
