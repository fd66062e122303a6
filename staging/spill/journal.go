package spill

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// journal lists a sorter's spilled runs, one JSON line each. It is not synced: a crash leaves a prefix of it, which
// is a valid state, and the checksums of the runs catch the rest.
type journal struct {
	mu   sync.Mutex
	path string
}

type journalEntry struct {
	Run     *runFile // nil if there are only notes
	Summary Summary
}

// ResumeSorter returns a sorter whose spilled runs outlive it, with those that an earlier one left in dir.
// The caller removes dir when it is done.
func ResumeSorter(dir string, budget *Budget) (*Sorter, error) {
	s := NewSorter(dir, budget)
	s.journal = &journal{path: filepath.Join(dir, "runs.jsonl")}
	lines, err := os.ReadFile(s.journal.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("read spilled rows: %w", err)
	}
	valid := 0
	for line := range bytes.Lines(lines) {
		var entry journalEntry
		if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &entry) != nil {
			break
		}
		if run := entry.Run; run != nil {
			run.dir = dir
			if info, err := os.Stat(run.path()); err != nil || info.Size() != run.Offsets[len(run.Offsets)-1] {
				break
			}
			s.runs = append(s.runs, run)
		}
		s.summary.add(entry.Summary)
		valid += len(line)
	}
	return s, os.Truncate(s.journal.path, int64(valid))
}

// Spill moves the records of all writers to disk. None of them may be in use.
func (s *Sorter) Spill() error {
	for _, w := range s.open {
		if err := w.spill(); err != nil {
			return err
		}
	}
	return nil
}

// Remember leaves notes for a resumed sorter that depend on none of its records.
func (s *Sorter) Remember(notes []string) error {
	return s.journal.record(journalEntry{Summary: Summary{Notes: notes}})
}

func (j *journal) record(entry journalEntry) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(entry), file.Close())
	}
	if err != nil {
		return fmt.Errorf("spill rows: %w", err)
	}
	return nil
}

func (j *journal) discard() error {
	if j == nil {
		return nil
	}
	return os.RemoveAll(j.path)
}
