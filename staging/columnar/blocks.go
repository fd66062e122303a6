package columnar

import (
	"crypto/sha256"
	"sync"
)

const blockBytes = 512 << 10

var blockPool = sync.Pool{New: func() any { return new([blockBytes]byte) }}

// blocks holds a row group's bytes in memory that later groups use again. Groups differ too widely in size to share
// whole buffers.
type blocks struct {
	list [][]byte
	size int64
}

func (b *blocks) append(data []byte) {
	b.size += int64(len(data))
	for len(data) > 0 {
		if len(b.list) == 0 || len(b.list[len(b.list)-1]) == blockBytes {
			b.list = append(b.list, blockPool.Get().(*[blockBytes]byte)[:0])
		}
		last := &b.list[len(b.list)-1]
		n := min(len(data), blockBytes-len(*last))
		*last, data = append(*last, data[:n]...), data[n:]
	}
}

func (b *blocks) digest() (sum [sha256.Size]byte) {
	hash := sha256.New()
	for _, block := range b.list {
		hash.Write(block)
	}
	hash.Sum(sum[:0])
	return sum
}

func (b *blocks) release() {
	for _, block := range b.list {
		if cap(block) == blockBytes {
			blockPool.Put((*[blockBytes]byte)(block[:blockBytes]))
		}
	}
	b.list = nil
}
