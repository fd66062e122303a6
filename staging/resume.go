package staging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// Besides the notes of its ranges, a set leaves one for each part that it has uploaded, and one when it has taken
// those back.
const (
	partNotePrefix  = "part "
	partsSortedNote = "parts sorted"
)

func partNote(part manifest.File) (string, error) {
	part.Columns = nil
	described, err := json.Marshal(part)
	return partNotePrefix + string(described), err
}

// ResumeRowSet returns a set of keyed rows that spills to dir, and has what an earlier one spilled there.
// Of rows with one key it keeps one. The caller removes dir.
func (s *Stage) ResumeRowSet(schema *manifest.Schema, dir string) (*RowSet, error) {
	sorter, err := spill.ResumeSorter(dir, s.sortMemory)
	if err != nil {
		return nil, err
	}
	set := &RowSet{shape: s.shapeOf(schema), sorter: sorter}
	for _, note := range sorter.Summary().Notes {
		if described, ok := strings.CutPrefix(note, partNotePrefix); ok {
			var part manifest.File
			if err := json.Unmarshal([]byte(described), &part); err != nil {
				return nil, fmt.Errorf("%w: %s", spill.ErrCorrupt, dir)
			}
			set.earlierParts = append(set.earlierParts, part)
		} else if note == partsSortedNote {
			set.earlierParts = nil
		}
	}
	set.resumed = sorter.Summary().Records > 0 || len(set.earlierParts) > 0
	return set, nil
}

// Resumed reports whether the set began with an earlier one's rows, and returns their number and that set's notes.
func (r *RowSet) Resumed() (resumed bool, rowCount int64, notes []string) {
	summary := r.sorter.Summary()
	for _, part := range r.earlierParts {
		rowCount += part.Rows
	}
	return r.resumed, rowCount + summary.Records, summary.Notes
}

// sortEarlierParts takes back the rows that an earlier set had uploaded. No commit lists those parts, so garbage
// collection takes them in time.
func (s *Stage) sortEarlierParts(ctx context.Context, set *RowSet) error {
	if len(set.earlierParts) == 0 {
		return nil
	}
	err := s.pour(ctx, s.Blank("", set.shape.schema), pointersTo(set.earlierParts), set, takeAll)
	if errors.Is(err, manifest.ErrDamaged) {
		return fmt.Errorf("%w: it describes parts that the lake no longer has", spill.ErrCorrupt)
	}
	if err == nil {
		err = set.sorter.Spill()
	}
	if err != nil {
		return err
	}
	set.earlierParts = nil
	return set.sorter.Remember([]string{partsSortedNote})
}
