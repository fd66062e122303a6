package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// SyncResult counts Glue tables by what Sync did to them.
type SyncResult struct{ Created, Updated, Deleted, Unchanged int }

// PartialError is a lasting fault of some tables. All others are up to date.
type PartialError struct {
	Err error
	// Behind has those of them, by their names in the source, whose readers may still be led to older files.
	Behind []string
}

func (e *PartialError) Error() string { return e.Err.Error() }

func (e *PartialError) Unwrap() error { return e.Err }

// Sync makes Glue match the manifest, and leaves alone any table that a later manifest has written.
// The first call lists the database; later ones make requests only for the tables that changed.
// A table that cannot be registered gives a *PartialError, after all the others have been registered.
func (g *Glue) Sync(ctx context.Context, m *manifest.Manifest) (SyncResult, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	run := syncRun{Glue: g, lakeID: m.LakeID, at: revisionOf(m)}
	if g.newest.after(run.at) {
		return SyncResult{}, nil
	}
	g.newest = run.at
	if g.view == nil {
		if err := g.open(ctx); err != nil {
			return SyncResult{}, err
		}
	}
	err := run.apply(ctx, run.plan(m))
	return run.result, err
}

// Forget makes the next Sync list the database again, and so mend what others have changed.
func (g *Glue) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.view = nil
}

// Purge deletes the tables of one lake and counts them. The database stays.
func (g *Glue) Purge(ctx context.Context, lakeID string) (deleted int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.newest = revision{}
	if g.view, err = g.listTables(ctx); err != nil {
		return 0, except(err, errNotFound)
	}
	run := syncRun{Glue: g, lakeID: lakeID, at: endOfTime}
	err = run.apply(ctx, run.leftovers(nil))
	return run.result.Deleted, err
}

func (g *Glue) open(ctx context.Context) (err error) {
	if g.view, err = g.listTables(ctx); !errors.Is(err, errNotFound) {
		return err
	}
	if err = g.createDatabase(ctx); err == nil {
		g.view = map[string]*types.Table{}
	}
	return err
}

// syncRun is one pass over the database, under the Glue's lock.
type syncRun struct {
	*Glue
	lakeID   string
	at       revision
	result   SyncResult
	problems []error
	behind   []string
}

// step brings one Glue table to its definition, or without one deletes it.
type step struct {
	name    string
	defined *types.Table
	// known is set if the table may exist, which calls for reading it first.
	known bool
	// absent is set if the lake turned out to have no table of that name.
	absent bool

	// What the step found or left in Glue, and the counter of its result. Both hold only if err is nil.
	stored  *types.Table
	counter *int
	err     error
}

func (r *syncRun) owns(table *types.Table) bool {
	return r.lakeID != "" && table.Parameters[lakeParameter] == r.lakeID
}

func (r *syncRun) plan(m *manifest.Manifest) []*step {
	entries := entriesOf(m, r.format)
	steps := r.leftovers(entries)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		stored, known := r.view[name]
		chosen := r.choose(name, entries[name])
		defined, err := r.define(name, r.lakeID, chosen)
		switch {
		case chosen.unfolded():
			// It waits for the next fold.
		case err != nil:
			r.problems = append(r.problems, err)
			if known && (stored == nil || r.owns(stored)) {
				r.behind = append(r.behind, chosen.source)
			}
		case stored != nil && matches(stored, defined):
			r.result.Unchanged++
		default:
			steps = append(steps, &step{name: name, defined: defined, known: known})
		}
	}
	return steps
}

// leftovers plans to delete the lake's tables that have no entry.
func (r *syncRun) leftovers(entries map[string][]entry) (steps []*step) {
	for name, stored := range r.view {
		if entries[name] == nil && (stored == nil || r.owns(stored)) {
			steps = append(steps, &step{name: name, known: true})
		}
	}
	return steps
}

// choose gives a contested name to the entry that has it already.
func (r *syncRun) choose(name string, claims []entry) entry {
	chosen := 0
	if stored := r.view[name]; stored != nil && len(claims) > 1 {
		chosen = max(0, slices.IndexFunc(claims, func(e entry) bool { return e.source == stored.Parameters[sourceParameter] }))
	}
	for i, loser := range claims {
		if i != chosen {
			r.problems = append(r.problems, problem.New("%s and %s both need the Glue name %s", claims[chosen].source, loser.source, name).
				WithTry("rename %s, or add it to tables.exclude", loser.source))
		}
	}
	return claims[chosen]
}

func (r *syncRun) apply(ctx context.Context, steps []*step) error {
	// More than so many denials are taken to hold for the whole database.
	const maxDenials = 100
	var denials atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, s := range steps {
		group.Go(func() error {
			s.err = r.take(ctx, s)
			if own, ok := errors.AsType[tableProblem](s.err); ok && (!own.denied || denials.Add(1) <= maxDenials) {
				return nil
			}
			return s.err
		})
	}
	failure := group.Wait()
	for _, s := range steps {
		r.record(s)
	}
	if errors.Is(failure, errNotFound) {
		r.view = nil // the database is gone
	}
	if failure != nil || len(r.problems) == 0 {
		return failure
	}
	const maxShown = 10
	if more := len(r.problems) - maxShown; more > 0 {
		r.problems = append(r.problems[:maxShown], fmt.Errorf("and %d more tables are not registered", more))
	}
	return &PartialError{Err: errors.Join(r.problems...), Behind: r.behind}
}

func (r *syncRun) record(s *step) {
	r.view[s.name] = s.stored
	switch {
	case s.err != nil:
		// A write may have landed although it failed.
		r.view[s.name] = nil
		r.problems = append(r.problems, s.err)
		// A table that should go is one whose files are to be erased.
		if s.defined != nil && !s.absent {
			r.behind = append(r.behind, s.defined.Parameters[sourceParameter])
		}
	case s.stored == nil:
		delete(r.view, s.name)
	}
	if s.err == nil && s.counter != nil {
		*s.counter++
	}
}

// take reads before it writes, since Glue tells a table's version only to a reader, and deletes unconditionally.
func (r *syncRun) take(ctx context.Context, s *step) (err error) {
	const attempts = 5
	for attempt := range attempts {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.known || attempt > 0 {
			if s.stored, err = r.getTable(ctx, s.name); err != nil {
				return err
			}
		}
		if err = r.mend(ctx, s); !errors.Is(err, errRaced) && !errors.Is(err, errNotFound) {
			break
		}
	}
	return err
}

func (r *syncRun) mend(ctx context.Context, s *step) error {
	stored := s.stored
	s.absent = stored == nil || !r.owns(stored)
	switch {
	case s.defined == nil && s.absent:
		s.counter = nil
	case stored == nil:
		s.stored, s.counter = revise(s.defined, nil, r.at), &r.result.Created
		return r.createTable(ctx, s.stored)
	case !r.owns(stored):
		return tableProblem{error: problem.New("the Glue table %s.%s does not belong to this lake, so %s is not registered",
			r.database, s.name, s.defined.Parameters[sourceParameter]).
			WithTry("another catalog.database, or aws glue delete-table --database-name %s --name %s", r.database, s.name)}
	case storedRevision(stored).after(r.at), s.defined != nil && matches(stored, s.defined):
		s.counter = &r.result.Unchanged
	case s.defined == nil:
		s.stored, s.counter = nil, &r.result.Deleted
		return r.deleteTable(ctx, s.name)
	default:
		s.stored, s.counter = revise(s.defined, stored, r.at), &r.result.Updated
		return r.updateTable(ctx, s.stored, stored.VersionId)
	}
	return nil
}
