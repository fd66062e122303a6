package spill

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// minLogMemory is what a log may hold although the budget is spent.
const minLogMemory = 64 << 10

// Log is a sequence of records. After an error it can only be closed.
type Log struct {
	dir    string
	path   string // holds the oldest records, if it is set
	memory arena
}

// NewLog returns an empty log that spills to a file in dir.
func NewLog(dir string, budget *Budget) *Log {
	return &Log{dir: dir, memory: arena{budget: budget}}
}

// Append adds one record, made of the pieces.
func (l *Log) Append(pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if need := binary.MaxVarintLen32 + size; l.memory.room() < need {
		if need > chunkSize {
			return l.write(append([][]byte{binary.AppendUvarint(nil, uint64(size))}, pieces...))
		}
		if l.memory.size >= minLogMemory && l.memory.budget.exhausted() {
			if err := l.Flush(); err != nil {
				return err
			}
		}
		l.memory.grow(need)
	}
	chunk := &l.memory.chunks[len(l.memory.chunks)-1]
	*chunk = binary.AppendUvarint(*chunk, uint64(size))
	for _, piece := range pieces {
		*chunk = append(*chunk, piece...)
	}
	return nil
}

// Flush moves the records to disk.
func (l *Log) Flush() error { return l.write(nil) }

// write appends the records in memory to the file, and then the extra bytes.
func (l *Log) write(extra [][]byte) (err error) {
	var file *os.File
	if l.path == "" {
		file, err = os.CreateTemp(l.dir, "log-")
	} else {
		file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err != nil {
		return fmt.Errorf("spill changes: %w", err)
	}
	l.path = file.Name()
	for _, data := range slices.Concat(l.memory.chunks, extra) {
		if _, err = file.Write(data); err != nil {
			break
		}
	}
	l.memory.release()
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("spill changes: %w", err)
	}
	return nil
}

// Each visits the records in order. A record is valid until visit returns.
func (l *Log) Each(visit func(record []byte) error) error {
	if l.path != "" {
		if err := l.eachOnDisk(visit); err != nil {
			return err
		}
	}
	for _, chunk := range l.memory.chunks {
		for len(chunk) > 0 {
			size, n := binary.Uvarint(chunk)
			if err := visit(chunk[n : n+int(size)]); err != nil {
				return err
			}
			chunk = chunk[n+int(size):]
		}
	}
	return nil
}

func (l *Log) eachOnDisk(visit func(record []byte) error) error {
	file, err := os.Open(l.path)
	if err != nil {
		return fmt.Errorf("read spilled changes: %w", err)
	}
	defer func() { _ = file.Close() }()
	reader := bufio.NewReaderSize(file, 256<<10)
	var record []byte
	for {
		size, err := binary.ReadUvarint(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			record = resize(record, int(size))
			_, err = io.ReadFull(reader, record)
		}
		if err != nil {
			return fmt.Errorf("read spilled changes: %w", err)
		}
		if err := visit(record); err != nil {
			return err
		}
	}
}

// Close frees the log's memory and file.
func (l *Log) Close() {
	l.memory.release()
	if l.path != "" {
		_ = os.Remove(l.path) // a leftover goes when the folder is next cleared
		l.path = ""
	}
}

// resize returns a buffer of n bytes, with any content.
func resize(buffer []byte, n int) []byte {
	if cap(buffer) < n {
		return make([]byte, n, n+min(n/4, chunkSize))
	}
	return buffer[:n]
}
