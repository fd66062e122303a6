package exporter

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// Verification is how the lake compares with the source at one position.
type Verification struct {
	Position manifest.Position `json:"position"`
	Tables   []TableVerdict    `json:"tables"`
}

// TableVerdict is how one table compares.
type TableVerdict struct {
	Name string `json:"name"`
	// Rows is how many the source has.
	Rows      int64        `json:"rows"`
	Missing   int64        `json:"missing"`
	Extra     int64        `json:"extra"`
	Differing int64        `json:"differing"`
	Examples  []Difference `json:"examples,omitempty"`
	// Problem says why the table could not be compared, or names a damaged file.
	Problem string `json:"problem,omitempty"`
}

// Difference is one row that is missing, extra or differing.
type Difference = staging.Difference

// Clean reports whether every table was compared and none differs.
func (v *Verification) Clean() bool {
	return !slices.ContainsFunc(v.Tables, func(t TableVerdict) bool { return t.Missing+t.Extra+t.Differing > 0 || t.Problem != "" })
}

// verification compares a commit's files, with the changes from there to a snapshot's position, to that snapshot.
// The session collects those changes until the gate is passed, and then leaves the tables to the job.
type verification struct {
	from   *manifest.Manifest
	tables []*tableCheck
	gate   *gate
	cancel context.CancelFunc
	done   chan struct{}
	result Verification
	err    error
}

type tableCheck struct {
	TableVerdict
	entry *manifest.Table
	plan  *plan
	held  []*staging.Batch
}

func (v *verification) close() {
	v.cancel()
	<-v.done
	for _, table := range v.tables {
		for _, batch := range table.held {
			batch.Close()
		}
	}
}

// advanceVerification starts, lets through or finishes a task's verification, after a commit.
func (s *session) advanceVerification(ctx context.Context, t *task) {
	v := t.verification
	switch {
	case v == nil:
		// One runs at a time, since it takes over the batches.
		if !anyLoading(s.m, t.tableNames(s.m)) && !slices.ContainsFunc(s.tasks, func(other *task) bool { return other.verification != nil }) {
			t.verification = s.launchVerification(ctx, t.tableNames(s.m))
			s.janitor.see(s.m, s.pins())
		}
	case closed(v.done):
		t.finished, t.verdicts, t.err = true, &v.result, v.err
		t.close()
	case closed(v.gate.passed):
	case slices.ContainsFunc(v.tables, s.movedOn):
		// It begins again once that table is active.
		t.close()
		s.advanceVerification(ctx, t)
	case s.due(v.gate):
		close(v.gate.passed)
	}
}

// movedOn reports whether a table has been given up or loaded anew since its check began.
func (s *session) movedOn(check *tableCheck) bool {
	entry := s.m.Tables[check.Name]
	return check.Problem == "" && (entry.Status != manifest.Active || entry.SchemaVersion != check.entry.SchemaVersion)
}

// holdForVerification takes over the step's batches that a verification needs.
func (s *session) holdForVerification(got *received) error {
	for _, t := range s.tasks {
		if t.verification == nil || closed(t.verification.gate.passed) {
			continue
		}
		for _, table := range t.verification.tables {
			if batch := got.batches[table.Name]; batch != nil {
				table.held = append(table.held, batch)
				delete(got.batches, table.Name)
				if err := batch.Park(); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *session) launchVerification(ctx context.Context, names []string) *verification {
	v := &verification{from: s.m, gate: newGate(), done: make(chan struct{})}
	var described []*manifest.SourceTable
	for _, name := range names {
		table := &tableCheck{TableVerdict: TableVerdict{Name: name}, entry: s.m.Tables[name]}
		v.tables = append(v.tables, table)
		if table.entry.Status != manifest.Active {
			table.Problem = "it is " + string(table.entry.Status) + ": " + table.entry.Reason
			continue
		}
		var err error
		if table.plan, err = s.planAsCommitted(s.m, name); err != nil || !table.plan.schema.SameFiles(s.m.Schemas[name]) {
			table.Problem = "the configuration gives it other columns than its files have"
			continue
		}
		described = append(described, table.plan.read)
	}
	ctx, v.cancel = context.WithCancel(ctx)
	s.helpers.Go(func() {
		defer s.wake.raise()
		defer close(v.done)
		v.err = s.runVerification(ctx, v, described)
	})
	return v
}

func (s *session) runVerification(ctx context.Context, v *verification, described []*manifest.SourceTable) error {
	snapshot, err := s.source.Snapshot(ctx, described)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	v.gate.closeAt(snapshot.Position(), s.wake)
	var folders []string
	for _, table := range v.tables {
		if table.Problem == "" {
			folders = append(folders, table.entry.Path)
		}
	}
	c := &comparer{session: s, reader: s.newReader(snapshot), gate: v.gate}
	c.listing = inBackground(ctx, func(ctx context.Context) (map[string][]objstore.Object, error) {
		return listFolders(ctx, s.store, folders)
	})
	defer c.listing.abandon()
	err = eachTable(ctx, v.tables, func(ctx context.Context, table *tableCheck, holds func(int64)) error {
		if table.Problem != "" {
			return nil
		}
		err := c.compare(ctx, table, holds)
		// Until then, the session may find that the table has moved on, and begin again.
		if err := v.gate.wait(ctx); err != nil {
			return err
		}
		if isDamage(err) {
			s.postDamage(table.Name, err)
		}
		if isTableFault(err) || errors.Is(err, source.ErrChanged) {
			table.Problem, _ = problem.Explain(err)
			return nil
		}
		return err
	})
	v.result.Position = snapshot.Position()
	for _, table := range v.tables {
		v.result.Tables = append(v.result.Tables, table.TableVerdict)
	}
	return cmp.Or(err, v.gate.wait(ctx))
}
