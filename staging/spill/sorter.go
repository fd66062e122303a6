package spill

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// maxMinRun is the most that a writer may hold although the budget is spent.
	maxMinRun = 4 << 20
	// maxFanIn bounds the runs that an iterator reads at once.
	maxFanIn = 128
)

// Sorter is an external merge sort. Records go in through writers; after Finish, any number of iterators read
// ranges of keys at once. Records of one writer that have equal keys keep their order.
type Sorter struct {
	dir    string
	budget *Budget
	// journal is set if the runs are to outlive the process.
	journal *journal

	mu      sync.Mutex
	runs    []run
	open    []*Writer
	summary Summary
}

// Summary describes the records of a sorter.
type Summary struct {
	Records, Bytes int64
	// Largest is the size of the largest value.
	Largest int
	// Marks are the keys given to Writer.Mark; Finish sorts them and drops repeats.
	Marks [][]byte
	// Notes are those given to Writer.Note.
	Notes []string
}

func (s *Summary) add(other Summary) {
	s.Records += other.Records
	s.Bytes += other.Bytes
	s.Largest = max(s.Largest, other.Largest)
	s.Marks = append(s.Marks, other.Marks...)
	s.Notes = append(s.Notes, other.Notes...)
}

// NewSorter returns an empty sorter that spills to files in dir.
func NewSorter(dir string, budget *Budget) *Sorter { return &Sorter{dir: dir, budget: budget} }

// Summary covers the records that are in runs: after Finish, all of them.
func (s *Sorter) Summary() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.summary
}

// Bytes is the size of all values. No writer may be in use.
func (s *Sorter) Bytes() int64 {
	total := s.summary.Bytes
	for _, w := range s.open {
		total += w.summary.Bytes
	}
	return total
}

// Writer adds records from one goroutine.
type Writer struct {
	sorter  *Sorter
	limit   int64
	buffer  *buffer
	summary Summary
}

// Writer returns a writer that uses at most one of so many shares of the budget.
func (s *Sorter) Writer(shares int) *Writer {
	w := &Writer{sorter: s, limit: s.budget.limit / int64(shares), buffer: &buffer{arena: arena{budget: s.budget}}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, w)
	return w
}

// Add copies a record. The key is not empty.
func (w *Writer) Add(key, value []byte) error {
	if need := maxRecordHeader + len(key) + len(value); w.buffer.room() < need {
		held := w.buffer.size
		if held+int64(need) > w.limit || held >= min(maxMinRun, w.limit/4) && w.sorter.budget.exhausted() {
			if err := w.spill(); err != nil {
				return err
			}
		}
		w.buffer.extend(need)
	}
	w.buffer.add(key, value)
	w.summary.Records++
	w.summary.Bytes += int64(len(value))
	w.summary.Largest = max(w.summary.Largest, len(value))
	return nil
}

// Mark remembers the key of a record that was just added.
func (w *Writer) Mark(key []byte) { w.summary.Marks = append(w.summary.Marks, bytes.Clone(key)) }

// Note remembers a text. A resumed sorter has it only if it has every record that the writer added before.
func (w *Writer) Note(note string) { w.summary.Notes = append(w.summary.Notes, note) }

func (w *Writer) spill() error {
	if w.buffer.records == 0 {
		return nil
	}
	w.buffer.sort()
	file, err := writeRun(w.sorter.dir, merge([]run{w.buffer}, nil, nil))
	if err != nil {
		return err
	}
	w.buffer.release()
	w.buffer = &buffer{arena: w.buffer.arena}
	summary := w.handOver(file)
	return w.sorter.journal.record(journalEntry{Run: file, Summary: summary})
}

func (w *Writer) handOver(r run) Summary {
	s, summary := w.sorter, w.summary
	w.summary = Summary{}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs, r)
	s.summary.add(summary)
	return summary
}

// finish sorts what is left, and keeps it in memory if the budget allows.
func (w *Writer) finish() error {
	if w.buffer.size > min(maxMinRun, w.limit/4) && w.sorter.budget.exhausted() {
		if err := w.spill(); err != nil {
			return err
		}
	}
	if w.buffer.records == 0 {
		w.buffer.release()
		return nil
	}
	w.buffer.sort()
	w.handOver(w.buffer)
	w.buffer = &buffer{arena: arena{budget: w.sorter.budget}}
	return nil
}

// Finish ends the writers, and merges runs on so many goroutines until few enough of them overlap.
func (s *Sorter) Finish(ctx context.Context, workers int) error {
	var group errgroup.Group
	for _, w := range s.open {
		group.Go(w.finish)
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.open = nil
	slices.SortFunc(s.summary.Marks, bytes.Compare)
	s.summary.Marks = slices.CompactFunc(s.summary.Marks, bytes.Equal)
	for len(s.runs) > maxFanIn && overlap(s.runs) > maxFanIn {
		if err := s.mergeRuns(ctx, workers); err != nil {
			return err
		}
	}
	return nil
}

// overlap is the most runs that any one key lies within.
func overlap(runs []run) (most int) {
	firsts, lasts := make([][]byte, len(runs)), make([][]byte, len(runs))
	for i, r := range runs {
		firsts[i], lasts[i] = r.bounds()
	}
	slices.SortFunc(firsts, bytes.Compare)
	slices.SortFunc(lasts, bytes.Compare)
	ended := 0
	for i, first := range firsts {
		for bytes.Compare(lasts[ended], first) < 0 {
			ended++
		}
		most = max(most, i+1-ended)
	}
	return most
}

// mergeRuns merges neighbours, which keeps equal keys in order.
func (s *Sorter) mergeRuns(ctx context.Context, workers int) error {
	// The journal cannot describe half-merged runs.
	if err := s.journal.discard(); err != nil {
		return err
	}
	fanIn := min(maxFanIn, 2*len(s.runs)/maxFanIn+1)
	sets := slices.Collect(slices.Chunk(s.runs, fanIn))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, set := range sets {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			merged, err := writeRun(s.dir, merge(set, nil, nil))
			if err != nil {
				return err
			}
			for _, r := range set {
				r.remove()
			}
			sets[i] = []run{merged}
			return nil
		})
	}
	err := group.Wait()
	s.runs = slices.Concat(sets...)
	return err
}

// Range iterates over the keys from one key up to but not including another. A nil key is no bound.
func (s *Sorter) Range(from, to []byte) *Iterator { return merge(s.runs, from, to) }

// Bounds returns the least and the greatest key of a finished sorter, or nil if it is empty.
func (s *Sorter) Bounds() (least, greatest []byte) {
	for i, r := range s.runs {
		first, last := r.bounds()
		if i == 0 || bytes.Compare(first, least) < 0 {
			least = first
		}
		if bytes.Compare(last, greatest) > 0 {
			greatest = last
		}
	}
	return bytes.Clone(least), bytes.Clone(greatest)
}

// Join returns a finished sorter with the records of others, for as long as those are open. It is not to be closed.
func Join(finished []*Sorter) *Sorter {
	joined := &Sorter{}
	for _, s := range finished {
		joined.runs = append(joined.runs, s.runs...)
		joined.summary.add(s.summary)
	}
	return joined
}

// Close frees the sorter's memory, and its files unless it is resumable.
func (s *Sorter) Close() {
	for _, w := range s.open {
		w.buffer.release()
	}
	for _, r := range s.runs {
		if _, onDisk := r.(*runFile); !onDisk || s.journal == nil {
			r.remove()
		}
	}
	s.open, s.runs = nil, nil
}
