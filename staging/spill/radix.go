package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

const prefixBytes = 8

// prefixOf returns a key's bytes from depth on, with zeros past its end.
func prefixOf(key []byte, depth int) uint64 {
	var prefix [prefixBytes]byte
	copy(prefix[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(prefix[:])
}

// sortFrom stably sorts slots whose keys agree before depth, and whose prefixes begin there.
func (b *buffer) sortFrom(slots, scratch []slot, depth int) {
	sortByPrefix(slots, scratch[:len(slots)])
	for len(slots) > 0 {
		n := 1
		for n < len(slots) && slots[n].prefix == slots[0].prefix {
			n++
		}
		if n > 1 {
			b.sortTies(slots[:n], scratch, depth+prefixBytes)
		}
		slots = slots[n:]
	}
}

// sortTies stably sorts slots whose keys agree before depth.
func (b *buffer) sortTies(slots, scratch []slot, depth int) {
	const fewSlots = 24
	longer := false
	if len(slots) > fewSlots {
		for i := range slots {
			key := b.key(slots[i])
			slots[i].prefix, longer = prefixOf(key, depth), longer || len(key) > depth
		}
	}
	if longer {
		b.sortFrom(slots, scratch, depth)
	} else {
		slices.SortStableFunc(slots, func(x, y slot) int { return bytes.Compare(b.key(x), b.key(y)) })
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
