package exporter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
	"github.com/lakefeed/lakefeed/staging/spill"
)

// tableRead is one table's share of a snapshot.
type tableRead struct {
	// ctx ends when the table's load is given up.
	ctx   context.Context
	load  *load
	entry *manifest.Table
	// rows and bytes are estimates.
	rows, bytes int64
	// lastID is the highest field id whose type readers depend on.
	lastID int
}

// rangeNote stands for a range in the state folder. The range itself may hold key values.
func rangeNote(piece source.Range) string { return manifest.Hash([]byte(piece)) }

// loader turns a snapshot's tables into parts.
type loader struct {
	*reader
	session *session
	// resumeDir has the rows of resumable loads.
	resumeDir string
	// server is the source's identity. Rows from before a failover may hold transactions that were lost in it.
	server string
	// retries is set if no stream depends on the plans, so a table can be read again under another at once.
	retries bool
}

// launchReads loads tables from one snapshot: the given one, or a new one.
func (s *session) launchReads(ctx context.Context, reads []tableRead, snapshot source.Snapshot) {
	l := &loader{session: s, resumeDir: s.state.loads(), server: s.m.Source.Identity, retries: s.together() && s.stream.intake == nil}
	// Where tables have no ID, only the log tells whether a name now stands for a table that the policy excludes.
	var renames *gate
	if snapshot == nil && s.followsLog() && s.policy.Restricts() && reads[0].load.result.plan.found.ID == "" {
		renames, l.retries = newGate(), false
	}
	var tables []*manifest.SourceTable
	for _, read := range reads {
		read.load.gate, tables = renames, append(tables, read.load.result.plan.read)
	}
	slices.SortStableFunc(reads, func(a, b tableRead) int { return cmp.Compare(b.bytes, a.bytes) })

	s.helpers.Go(func() {
		err := s.loads.snapshots.Acquire(ctx, 1)
		if err == nil {
			defer s.loads.snapshots.Release(1)
		}
		if err == nil && snapshot == nil {
			snapshot, err = s.source.Snapshot(ctx, tables)
		}
		if err == nil {
			defer snapshot.Close()
			l.reader = s.newReader(snapshot)
		}
		if err == nil && renames != nil {
			err = renames.wait(ctx, snapshot.Position(), s.wake)
		}
		var tasks errgroup.Group
		tasks.SetLimit(parallelTables)
		for _, read := range reads {
			tasks.Go(func() error {
				if read.load.err = cmp.Or(err, read.ctx.Err()); read.load.err == nil {
					read.load.err = l.loadTable(read)
				}
				close(read.load.done)
				s.wake.raise()
				return nil
			})
		}
		_ = tasks.Wait() // each load has its own error
	})
}

// loadTable makes a new column a string, and reads the table again, for as long as values do not fit.
func (l *loader) loadTable(read tableRead) error {
	result, a := &read.load.result, read.load.ancestry
	for {
		err := l.loadOnce(read)
		if errors.Is(err, staging.ErrDuplicateKey) {
			err = duplicateKeyMisfit(result.plan)
		}
		misfit, ok := errors.AsType[*source.MisfitError](err)
		if !ok || !l.retries || !l.mayBecomeString(result.plan, misfit.Column, read.lastID) {
			return err
		}
		l.session.log.Warn("a column becomes a string", "table", result.plan.name, "column", misfit.Column, "reason", misfit.Reason)
		a.misfits = withMisfit(a.misfits, misfit)
		omitted := slices.DeleteFunc(slices.Clone(result.plan.schema.Omitted), func(c manifest.OmittedColumn) bool { return c.Reason == excludedByPolicy })
		if result.plan, err = l.plan(result.plan.found, omitted, a); err != nil {
			return err
		}
	}
}

// duplicateKeyMisfit blames a key column whose stated forms, such as a date for infinity, can make two keys one.
func duplicateKeyMisfit(p *plan) error {
	blamed := p.schema.Columns[p.schema.Key[0]]
	for _, column := range slices.Backward(p.schema.Key) {
		if kind := p.schema.Columns[column].Type.Kind; kind == manifest.Date || kind == manifest.Timestamp || kind == manifest.Timestamptz {
			blamed = p.schema.Columns[column]
		}
	}
	return &source.MisfitError{Column: blamed.Name, Reason: "two keys would become one"}
}

func (l *loader) loadOnce(read tableRead) (err error) {
	ctx, result := read.ctx, &read.load.result
	p := result.plan
	progress := l.session.tracker.StartLoad(p.name, read.rows)
	defer progress.Done()
	ranges, err := l.snapshot.Ranges(ctx, p.read)
	if err != nil {
		return err
	}
	at := l.snapshot.Position()
	begun := resumePoint{Server: l.server, Init: read.load.from, From: at, Time: l.snapshot.Time(), Plan: p.digest(), Fingerprint: p.found.Fingerprint, Ranges: ranges}
	set, dir, err := l.openRowSet(p, &begun, read.load.resumable)
	if err != nil {
		return err
	}
	defer func() {
		set.Close()
		// What was read stays for another try, unless it is what went wrong or its work is done.
		if _, misfit := errors.AsType[*source.MisfitError](err); dir != "" && (err == nil || misfit || errors.Is(err, spill.ErrCorrupt)) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()

	result.from, result.until, result.time = at, at, l.snapshot.Time()
	if resumed, count, notes := set.Resumed(); resumed {
		result.from, result.time, result.outcome = begun.From, begun.Time, manifest.Resumed
		ranges = slices.DeleteFunc(slices.Clone(begun.Ranges), func(piece source.Range) bool { return slices.Contains(notes, rangeNote(piece)) })
		progress.Add(count)
		l.session.log.Info("resuming a table", "table", p.name, "ranges_left", len(ranges), "ranges", len(begun.Ranges))
	}
	if err := l.readInto(ctx, p, ranges, set, progress.Add); err != nil {
		return err
	}
	progress.Writing()
	listed := &manifest.FileList{}
	if !read.load.distrusts {
		if listed, err = l.session.lists.load(ctx, read.entry.Parts); err != nil {
			return err
		}
	}
	result.table, err = l.stage.Load(ctx, read.entry.Path, set, listed, read.load.stamp)
	return err
}

// resumePoint says how the rows in a table's state folder were read.
type resumePoint struct {
	Server            string
	Init, From        manifest.Position
	Time              time.Time
	Plan, Fingerprint string
	Ranges            []source.Range
}

// openRowSet returns a set for the table's rows. During init a large keyed table's set lives in a folder of its own;
// if that has rows of the same table from an earlier try, point is changed to how those were read.
func (l *loader) openRowSet(p *plan, point *resumePoint, resumable bool) (set *staging.RowSet, dir string, err error) {
	hashedKey := slices.ContainsFunc(p.schema.Key, func(column int) bool { return p.schema.Columns[column].Hashed })
	// Without an ID, ranges are by key value, and those of a hashed key must not be written down.
	if !resumable || len(p.schema.Key) == 0 || len(point.Ranges) == 1 || hashedKey && p.found.ID == "" {
		return l.stage.NewRowSet(p.schema), "", nil
	}
	dir = filepath.Join(l.resumeDir, manifest.Hash([]byte(p.name)))
	pointPath := filepath.Join(dir, "load.json")
	var earlier resumePoint
	text, _ := os.ReadFile(pointPath) // without it, the load starts over
	if json.Unmarshal(text, &earlier) == nil && earlier.Server == point.Server && earlier.Init == point.Init &&
		earlier.Plan == point.Plan && earlier.Fingerprint == point.Fingerprint {
		if set, err = l.stage.ResumeRowSet(p.schema, dir); err != nil {
			return nil, "", err
		}
		if resumed, _, _ := set.Resumed(); resumed {
			*point = earlier
			return set, dir, nil
		}
	}
	if text, err = json.Marshal(point); err == nil {
		err = errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700), os.WriteFile(pointPath, text, 0o600))
	}
	if err != nil {
		return nil, "", stateError(err)
	}
	set, err = l.stage.ResumeRowSet(p.schema, dir)
	return set, dir, err
}
