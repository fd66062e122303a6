package exporter

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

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

// loader turns a snapshot's tables into parts.
type loader struct {
	*reader
	session *session
	// resumeDir has the rows of resumable loads.
	resumeDir string
	origin    manifest.Origin
	// retries is set if no stream depends on the plans, so a table can be read again under another at once.
	retries bool
}

// launchReads loads tables from one snapshot: the given one, or a new one.
func (s *session) launchReads(ctx context.Context, reads []tableRead, snapshot source.Snapshot) {
	l := &loader{session: s, resumeDir: s.state.loads(), origin: manifest.Origin{Identity: s.m.Source.Identity}, retries: s.together() && s.stream.intake == nil}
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

	m := s.m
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
		if err == nil && m.Phase == manifest.Initialising && snapshot.Position() != m.Source.InitPosition {
			l.origin, err = s.originOf(ctx, snapshot.Position())
		}
		if err == nil && renames != nil {
			renames.closeAt(snapshot.Position(), s.wake)
			err = renames.wait(ctx)
		}
		// Each load has its own error, and has to end even if the session does.
		_ = eachTable(context.WithoutCancel(ctx), reads, func(_ context.Context, read tableRead, holds func(int64)) error {
			if read.load.err = cmp.Or(err, read.ctx.Err()); read.load.err == nil {
				read.load.err = l.loadTable(read, holds)
			}
			close(read.load.done)
			s.wake.raise()
			return nil
		})
	})
}

// loadTable makes a new column a string, and reads the table again, for as long as values do not fit.
func (l *loader) loadTable(read tableRead, holds func(bytes int64)) error {
	result, a := &read.load.result, read.load.ancestry
	for {
		err := l.loadOnce(read, holds)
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

func (l *loader) loadOnce(read tableRead, holds func(bytes int64)) (err error) {
	ctx, result := read.ctx, &read.load.result
	p := result.plan
	progress := l.session.tracker.StartLoad(p.name, read.rows)
	defer progress.Done()
	at := l.snapshot.Position()
	begun := resumePoint{
		Init: read.load.from, From: at, Until: at, Origin: l.origin,
		Time: l.snapshot.Time(), Plan: p.digest(), Fingerprint: p.found.Fingerprint,
	}
	set, dir, err := l.openRowSet(ctx, p, &begun, read.load.resumable)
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

	result.from, result.until, result.time, result.origin = at, at, l.snapshot.Time(), l.origin
	ranges := begun.Ranges
	if resumed, count, notes := set.Resumed(); resumed {
		result.from, result.time, result.outcome = begun.From, begun.Time, manifest.Resumed
		ranges = unnoted(begun.Ranges, notes)
		progress.Add(count)
		l.session.log.Info("resuming a table", "table", p.name, "ranges_left", len(ranges), "ranges", len(begun.Ranges))
	}
	reuses := read.entry.Parts != "" && !read.load.distrusts
	err = l.read(ctx, p, ranges, progress.Add, func(ranges staging.Ranges) error {
		if reuses {
			return l.stage.Fill(ctx, set, ranges)
		}
		return l.stage.FillAhead(ctx, set, ranges, read.entry.Path, read.load.stamp)
	})
	if err != nil {
		return err
	}
	progress.Writing()
	holds(set.Bytes())
	listed := &manifest.FileList{}
	if reuses {
		if listed, err = l.session.lists.load(ctx, read.entry.Parts); err != nil {
			return err
		}
	}
	result.table, err = l.stage.Load(ctx, read.entry.Path, set, listed, read.load.stamp)
	return err
}
