package wire

import (
	"bufio"
	"io"
	"slices"
)

const (
	bufferSize = 256 << 10
	// A payload of this size goes on in the next packet.
	fullPayload = 1<<24 - 1
	// keptSize bounds the memory that one large payload leaves behind.
	keptSize = 4 << 20
)

// Packets splits a stream into payloads.
type Packets struct {
	in    *bufio.Reader
	large []byte
}

// NewPackets reads from a connection whose other readers have nothing buffered.
func NewPackets(in io.Reader) *Packets { return &Packets{in: bufio.NewReaderSize(in, bufferSize)} }

// Next returns a payload, which is never empty and is valid until the next call. Of one that is longer than the
// limit it returns only the start, with cut set.
func (p *Packets) Next(limit int) (payload []byte, cut bool, err error) {
	if cap(p.large) > keptSize {
		p.large = nil
	}
	size, err := p.header()
	switch {
	case err != nil:
		return nil, false, err
	case size == 0:
		return nil, false, ErrMalformed
	case size > bufferSize:
		return p.assemble(size, limit)
	}
	if payload, err = p.in.Peek(size); err == nil {
		_, err = p.in.Discard(size)
	}
	return payload, false, err
}

func (p *Packets) header() (int, error) {
	header, err := p.in.Peek(4)
	if err != nil {
		return 0, err
	}
	size := int(header[0]) | int(header[1])<<8 | int(header[2])<<16
	_, err = p.in.Discard(4)
	return size, err
}

// assemble collects the pieces before it joins them, so that a payload costs twice its size at most.
func (p *Packets) assemble(size, limit int) (payload []byte, cut bool, err error) {
	p.large = slices.Grow(p.large[:0], size)[:size]
	if _, err := io.ReadFull(p.in, p.large); err != nil || size < fullPayload {
		return p.large, false, err
	}
	pieces := [][]byte{p.large}
	for total := size; size == fullPayload && err == nil; {
		if size, err = p.header(); err != nil {
			break
		}
		if total += size; total > limit {
			pieces, cut = [][]byte{p.large}, true
			_, err = p.in.Discard(size)
			continue
		}
		pieces = append(pieces, make([]byte, size))
		_, err = io.ReadFull(p.in, pieces[len(pieces)-1])
	}
	return slices.Concat(pieces...), cut, err
}
