package spill

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sort"
	"sync"
)

// A run file is blocks of sorted records, each block led by its CRC-32C. A record larger than a block has one to
// itself, and its value is read only when its turn comes.
const (
	blockSize    = 64 << 10
	checksumSize = 4
	writeSize    = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrCorrupt means that a spilled run does not read back as it was written.
var ErrCorrupt = errors.New("a file in the state folder is corrupt")

// runFile is a run on disk. Its exported fields describe it to a later process.
type runFile struct {
	Name        string
	First, Last []byte
	// Offsets has the start of each block, and then the size of the file.
	Offsets []int64
	dir     string
}

func (r *runFile) path() string { return filepath.Join(r.dir, r.Name) }

func (r *runFile) bounds() (first, last []byte) { return r.First, r.Last }

func (r *runFile) remove() { _ = os.Remove(r.path()) } // a leftover goes when the folder is next cleared

type runWriter struct {
	run     *runFile
	file    *os.File
	pending []byte // whole blocks, then the open one from blockAt on
	blockAt int
	written int64
}

var writeBuffers = sync.Pool{New: func() any { return new([writeSize + 3*blockSize]byte) }}

// writeRun writes the records of an iterator, which has some, to a new file in dir.
func writeRun(dir string, records *Iterator) (run *runFile, err error) {
	defer records.Close()
	file, err := os.CreateTemp(dir, "run-")
	if err != nil {
		return nil, fmt.Errorf("spill rows: %w", err)
	}
	space := writeBuffers.Get().(*[writeSize + 3*blockSize]byte)
	defer writeBuffers.Put(space)
	w := runWriter{run: &runFile{Name: filepath.Base(file.Name()), dir: dir}, file: file, pending: space[:0]}
	for err == nil && records.Next() {
		err = w.add(records.Key, records.Value)
	}
	w.endBlock(nil)
	if err = errors.Join(err, records.Err(), w.write(nil), file.Close()); err != nil {
		w.run.remove()
		return nil, fmt.Errorf("spill rows: %w", err)
	}
	w.run.Offsets = append(w.run.Offsets, w.written)
	return w.run, nil
}

func (w *runWriter) add(key, value []byte) error {
	if w.run.First == nil {
		w.run.First = bytes.Clone(key)
	}
	w.run.Last = append(w.run.Last[:0], key...)
	large := len(value) > blockSize
	if large || len(w.pending)-w.blockAt >= blockSize {
		w.endBlock(nil)
		if len(w.pending) >= writeSize {
			if err := w.write(nil); err != nil {
				return err
			}
		}
	}
	if len(w.pending) == w.blockAt {
		w.pending = append(w.pending, make([]byte, checksumSize)...)
	}
	w.pending = append(appendRecordHeader(w.pending, key, value), key...)
	if !large {
		w.pending = append(w.pending, value...)
		return nil
	}
	w.endBlock(value)
	return w.write(value)
}

// endBlock closes the open block, which goes on with tail.
func (w *runWriter) endBlock(tail []byte) {
	block := w.pending[w.blockAt:]
	if len(block) == 0 {
		return
	}
	binary.LittleEndian.PutUint32(block, crc32.Update(crc32.Checksum(block[checksumSize:], castagnoli), castagnoli, tail))
	w.run.Offsets = append(w.run.Offsets, w.written+int64(w.blockAt))
	w.blockAt = len(w.pending)
}

func (w *runWriter) write(tail []byte) error {
	_, err := w.file.Write(w.pending)
	if err == nil && len(tail) > 0 {
		_, err = w.file.Write(tail)
	}
	w.written += int64(len(w.pending) + len(tail))
	w.pending, w.blockAt = w.pending[:0], 0
	return err
}

const readBufferSize = 2*blockSize + 4<<10

var readBuffers = sync.Pool{New: func() any { return new([readBufferSize]byte) }}

type fileCursor struct {
	run     *runFile
	file    *os.File
	space   *[readBufferSize]byte
	block   int    // the next one to read
	rest    []byte // the unread records of the last one
	from    []byte
	current []byte
	// deferred is set when the current record is a large one whose value has not been read.
	deferred bool
}

func (r *runFile) open(from []byte) (cursor, error) {
	file, err := os.Open(r.path())
	if err != nil {
		return nil, fmt.Errorf("read spilled rows: %w", err)
	}
	c := &fileCursor{run: r, file: file, space: readBuffers.Get().(*[readBufferSize]byte), from: from}
	if bytes.Compare(from, r.First) > 0 {
		// The block keys stay on disk, so that memory does not grow with the rows.
		c.block = sort.Search(len(r.Offsets)-2, func(i int) bool {
			key, keyErr := c.firstKey(i + 1)
			err = errors.Join(err, keyErr)
			return bytes.Compare(key, from) >= 0
		})
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// read returns up to limit bytes from the start of a block.
func (c *fileCursor) read(block, limit int) ([]byte, error) {
	start := c.run.Offsets[block]
	data := resize(c.space[:], min(limit, c.blockSize(block)))
	if _, err := c.file.ReadAt(data, start); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrCorrupt, c.run.path(), err)
	}
	return data, nil
}

func (c *fileCursor) blockSize(block int) int {
	return int(c.run.Offsets[block+1] - c.run.Offsets[block])
}

func (c *fileCursor) firstKey(block int) ([]byte, error) {
	head, err := c.read(block, 256)
	if err != nil {
		return nil, err
	}
	keySize, n := binary.Uvarint(head[checksumSize:])
	_, m := binary.Uvarint(head[checksumSize+max(n, 0):])
	if n <= 0 || m <= 0 || keySize > uint64(c.blockSize(block)-checksumSize-n-m) {
		return nil, fmt.Errorf("%w: %s", ErrCorrupt, c.run.path())
	}
	start := checksumSize + n + m
	if start+int(keySize) > len(head) {
		if head, err = c.read(block, start+int(keySize)); err != nil {
			return nil, err
		}
	}
	return head[start : start+int(keySize)], nil
}

func (c *fileCursor) readRecords(block int) ([]byte, error) {
	data, err := c.read(block, c.blockSize(block))
	if err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint32(data) != crc32.Checksum(data[checksumSize:], castagnoli) {
		return nil, fmt.Errorf("%w: %s", ErrCorrupt, c.run.path())
	}
	return data[checksumSize:], nil
}

func (c *fileCursor) next() (key []byte, ok bool, err error) {
	for {
		if key, ok, err = c.step(); !ok || c.from == nil || bytes.Compare(key, c.from) >= 0 {
			c.from = nil
			return key, ok, err
		}
	}
}

func (c *fileCursor) step() (key []byte, ok bool, err error) {
	if len(c.rest) == 0 {
		c.current, c.rest = nil, nil
		if c.block == len(c.run.Offsets)-1 {
			return nil, false, nil
		}
		c.block++
		if c.deferred = c.holdsLargeRecord(c.block - 1); c.deferred {
			key, err = c.firstKey(c.block - 1)
			return key, err == nil, err
		}
		if c.rest, err = c.readRecords(c.block - 1); err != nil {
			return nil, false, err
		}
	}
	key, c.current, c.rest = splitRecord(c.rest)
	return key, true, nil
}

// holdsLargeRecord relies on keys being far smaller than a chunk.
func (c *fileCursor) holdsLargeRecord(block int) bool { return c.blockSize(block) > chunkSize }

func (c *fileCursor) value() ([]byte, error) {
	if !c.deferred {
		return c.current, nil
	}
	record, err := c.readRecords(c.block - 1)
	if err != nil {
		return nil, err
	}
	_, value, _ := splitRecord(record)
	return value, nil
}

func (c *fileCursor) close() {
	_ = c.file.Close()
	readBuffers.Put(c.space)
}
