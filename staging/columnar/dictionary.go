package columnar

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

const (
	maxDictionaryBytes   = 1 << 20
	maxDictionaryEntries = 1 << 16
	// A column whose first values are nearly all distinct gets no dictionary, at little cost.
	sampleValues, maxSampleEntries = 2048, 2020
)

// dictionary numbers a column chunk's distinct values in the order they appear.
type dictionary struct {
	width int    // of a value, or 0 for byte arrays
	plain []byte // the values, as the dictionary page holds them
	// starts has the offset in plain of each byte array.
	starts []uint32
	// hashes has each entry's hash; for numbers that is one-to-one, so it stands for the value.
	hashes []uint64
	// table is open-addressed by the top bits of a hash, and holds entry numbers plus one.
	table  []int32
	shift  uint
	values int
}

func (d *dictionary) reset() {
	d.plain, d.starts, d.hashes, d.values = d.plain[:0], d.starts[:0], d.hashes[:0], 0
	d.resize(6)
}

func (d *dictionary) resize(bits uint) {
	d.table = append(d.table[:0], make([]int32, 1<<bits)...)
	d.shift = 64 - bits
	for entry, hash := range d.hashes {
		slot := int(hash >> d.shift)
		for d.table[slot] != 0 {
			slot = (slot + 1) & (len(d.table) - 1)
		}
		d.table[slot] = int32(entry) + 1
	}
}

// encode appends the entry number of each value of a page. If a dictionary does not pay, it reports false and
// forgets that page's entries; it must then not be used again before reset.
func (d *dictionary) encode(indexes []int32, plain []byte) ([]int32, bool) {
	entries, size := len(d.hashes), len(d.plain)
	ok := true
	for ok && len(plain) > 0 {
		before := len(indexes)
		if d.width == 4 || d.width == 8 {
			indexes, plain = d.encodeNumbers(indexes, plain)
		} else {
			indexes, plain, ok = d.encodeBytes(indexes, plain)
		}
		d.values += len(indexes) - before
		ok = ok && len(d.hashes) <= maxDictionaryEntries && (d.values > sampleValues || len(d.hashes) <= maxSampleEntries)
	}
	if !ok || 3*len(d.hashes) > 2*d.values {
		d.hashes, d.plain = d.hashes[:entries], d.plain[:size]
		return indexes, false
	}
	return indexes, true
}

// encodeNumbers takes up to sampleValues values.
func (d *dictionary) encodeNumbers(indexes []int32, plain []byte) ([]int32, []byte) {
	const oddMultiplier = 0x9e3779b97f4a7c15
	width := d.width
	batch := plain[:min(len(plain), sampleValues*width)]
	for at := 0; at < len(batch); at += width {
		var hash uint64
		if width == 4 {
			hash = uint64(binary.LittleEndian.Uint32(batch[at:])) * oddMultiplier
		} else {
			hash = binary.LittleEndian.Uint64(batch[at:]) * oddMultiplier
		}
		slot := int(hash >> (d.shift & 63))
		entry := d.table[slot]
		for entry != 0 && d.hashes[entry-1] != hash {
			slot = (slot + 1) & (len(d.table) - 1)
			entry = d.table[slot]
		}
		if entry == 0 {
			entry = d.insert(slot, hash, batch[at:at+width])
		}
		indexes = append(indexes, entry-1)
	}
	return indexes, plain[len(batch):]
}

// encodeBytes takes up to sampleValues values, and reports false if the dictionary would grow too large.
func (d *dictionary) encodeBytes(indexes []int32, plain []byte) ([]int32, []byte, bool) {
	for n := 0; n < sampleValues && len(plain) > 0; n++ {
		size := d.width
		if size == 0 {
			size = 4 + int(binary.LittleEndian.Uint32(plain))
		}
		value := plain[:size]
		plain = plain[size:]
		hash := xxh3.Hash(value)
		slot := int(hash >> (d.shift & 63))
		entry := d.table[slot]
		for entry != 0 && (d.hashes[entry-1] != hash || !bytes.HasPrefix(d.plain[d.starts[entry-1]:], value)) {
			slot = (slot + 1) & (len(d.table) - 1)
			entry = d.table[slot]
		}
		if entry == 0 {
			if len(d.plain)+size > maxDictionaryBytes {
				return indexes, nil, false
			}
			d.starts = append(d.starts, uint32(len(d.plain)))
			entry = d.insert(slot, hash, value)
		}
		indexes = append(indexes, entry-1)
	}
	return indexes, plain, true
}

func (d *dictionary) insert(slot int, hash uint64, value []byte) int32 {
	d.plain = append(d.plain, value...)
	d.hashes = append(d.hashes, hash)
	entry := int32(len(d.hashes))
	d.table[slot] = entry
	if 4*len(d.hashes) > len(d.table) {
		d.resize(64 - d.shift + 2)
	}
	return entry
}
