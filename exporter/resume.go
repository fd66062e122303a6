package exporter

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// An interrupted init keeps two kinds of work: finished tables in the lake, and finished ranges in the state folder.
// Later tries read at later positions than the lake's. A failover or a restore can lose those while the log still
// goes on from the lake's, so each has to be proved by itself.

// originOf describes the server of a snapshot that is open.
func (s *session) originOf(ctx context.Context, read manifest.Position) (manifest.Origin, error) {
	server, err := s.source.Describe(ctx)
	if err != nil {
		return manifest.Origin{}, err
	}
	landmark, err := s.source.Landmark(ctx, read)
	return manifest.Origin{Identity: server.Identity, Started: server.Started, Landmark: landmark}, err
}

// sourceHasPassed reports whether the source is sure to have the history in which rows were read at a position.
func (s *session) sourceHasPassed(ctx context.Context, read manifest.Position, origin manifest.Origin) (bool, error) {
	server, err := s.source.Describe(ctx)
	switch {
	case err != nil, server.Identity != origin.Identity:
		return false, err
	case origin.Started == 0 && origin.Landmark == manifest.Landmark{}:
		return true, nil
	case server.Started != origin.Started:
		return false, nil
	}
	err = s.source.CheckContinuity(ctx, origin.Identity, read, origin.Landmark)
	if errors.Is(err, source.ErrContinuity) {
		return false, nil
	}
	return err == nil, err
}

// reviewStaged has the finished tables read again that may hold transactions which the source has lost.
func (s *session) reviewStaged(ctx context.Context, d *draft) (err error) {
	if s.m.Phase != manifest.Initialising {
		return nil
	}
	type point struct {
		until  manifest.Position
		origin manifest.Origin
	}
	proved := map[point]bool{}
	for name, entry := range s.m.Tables {
		if entry.Staged == nil {
			continue
		}
		at := point{entry.Staged.Until, entry.Staged.Origin}
		passed, asked := proved[at]
		if !asked {
			if passed, err = s.sourceHasPassed(ctx, at.until, at.origin); err != nil {
				return err
			}
			proved[at] = passed
		}
		if !passed {
			s.reload(d, name, "the source may have lost transactions since it was read")
			s.census.identified = false
		}
	}
	return nil
}

// resumePoint says how the rows in a table's state folder were read: at positions from From to Until, the last of
// them from Origin.
type resumePoint struct {
	Init, From, Until manifest.Position
	Time              time.Time
	Origin            manifest.Origin
	Plan, Fingerprint string
	Ranges            []source.Range
}

// rangeNote stands for a range in the state folder. The range itself may hold key values.
func rangeNote(piece source.Range) string { return manifest.Hash([]byte(piece)) }

// unnoted returns the ranges that have none of the notes.
func unnoted(pieces []source.Range, notes []string) []source.Range {
	notes = slices.Sorted(slices.Values(notes))
	return slices.DeleteFunc(slices.Clone(pieces), func(piece source.Range) bool {
		_, noted := slices.BinarySearch(notes, rangeNote(piece))
		return noted
	})
}

// openRowSet returns a set for the table's rows, and gives point the table's ranges. During init a large keyed table's
// set lives in a folder of its own; if that has rows of the same table from an earlier try, point is changed to how
// those were read.
func (l *loader) openRowSet(ctx context.Context, p *plan, point *resumePoint, resumable bool) (set *staging.RowSet, dir string, err error) {
	hashedKey := slices.ContainsFunc(p.schema.Key, func(column int) bool { return p.schema.Columns[column].Hashed })
	// Without an ID, ranges are by key value, and those of a hashed key must not be written down.
	resumable = resumable && len(p.schema.Key) > 0 && (!hashedKey || p.found.ID != "")
	dir = filepath.Join(l.resumeDir, manifest.Hash([]byte(p.name)))
	if resumable {
		if set, err = l.resume(ctx, p, point, dir); set != nil || err != nil {
			return set, dir, err
		}
	}
	if point.Ranges, err = l.snapshot.Ranges(ctx, p.read); err != nil {
		return nil, "", err
	}
	if !resumable || len(point.Ranges) == 1 {
		return l.stage.NewRowSet(p.schema), "", nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700), point.save(dir)); err != nil {
		return nil, "", stateError(err)
	}
	set, err = l.stage.ResumeRowSet(p.schema, dir)
	return set, dir, err
}

// resume returns no set unless the folder has rows to go on from.
func (l *loader) resume(ctx context.Context, p *plan, point *resumePoint, dir string) (*staging.RowSet, error) {
	var earlier resumePoint
	text, _ := os.ReadFile(resumePointPath(dir)) // without it, the load starts over
	if json.Unmarshal(text, &earlier) != nil || earlier.Init != point.Init || earlier.Plan != point.Plan || earlier.Fingerprint != point.Fingerprint {
		return nil, nil
	}
	if passed, err := l.session.sourceHasPassed(ctx, earlier.Until, earlier.Origin); !passed {
		return nil, err
	}
	earlier.Until, earlier.Origin = point.Until, point.Origin
	if err := earlier.save(dir); err != nil {
		return nil, stateError(err)
	}
	set, err := l.stage.ResumeRowSet(p.schema, dir)
	if err != nil {
		return nil, err
	}
	if resumed, _, _ := set.Resumed(); !resumed {
		return nil, nil
	}
	*point = earlier
	return set, nil
}

func resumePointPath(dir string) string { return filepath.Join(dir, "load.json") }

func (p *resumePoint) save(dir string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return os.WriteFile(resumePointPath(dir), text, 0o600)
}
