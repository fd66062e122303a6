// Package wire reads the packets and integers of the MySQL protocol without copying or allocating.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that the server sent bytes that its protocol does not allow.
var ErrMalformed = errors.New("the server sent malformed data")

// Reader consumes a byte slice. A read past the end yields zeros and makes Err fail from then on.
type Reader struct {
	Rest   []byte
	failed bool
}

// Err reports whether any read went past the end.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Bytes reads n bytes, which point into the slice.
func (r *Reader) Bytes(n int) []byte {
	if uint(n) > uint(len(r.Rest)) {
		r.Rest, r.failed = nil, true
		return nil
	}
	b := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return b
}

// Uint reads a little-endian integer of up to 8 bytes.
func (r *Reader) Uint(size int) uint64 { return Little(r.Bytes(size)) }

// Int is Uint for a count or a length.
func (r *Reader) Int(size int) int { return int(r.Uint(size)) }

// Length reads a length-encoded integer.
func (r *Reader) Length() int {
	switch first := r.Int(1); first {
	case 0xfc:
		return r.Int(2)
	case 0xfd:
		return r.Int(3)
	case 0xfe:
		return r.Int(8)
	default:
		return first
	}
}

// Counted reads a length-encoded string.
func (r *Reader) Counted() []byte { return r.Bytes(r.Length()) }

// Little is the value of a little-endian integer.
func Little(b []byte) (n uint64) {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 8:
		return binary.LittleEndian.Uint64(b)
	}
	for i := len(b) - 1; i >= 0; i-- {
		n = n<<8 | uint64(b[i])
	}
	return n
}

// Big is the value of a big-endian integer.
func Big(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// Signed extends the sign of a little-endian integer.
func Signed(b []byte) int64 {
	shift := uint(64 - 8*len(b))
	return int64(Little(b)<<shift) >> shift
}

// Bit reports whether bit i of a bitmap is set.
func Bit(bitmap []byte, i int) bool { return i>>3 < len(bitmap) && bitmap[i>>3]&(1<<(i&7)) != 0 }
