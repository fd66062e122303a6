package exporter

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

// foldState is a session's folding.
type foldState struct {
	job *foldJob
	// last is the latest full fold of this session, if there has been one.
	last *fullFold
	// restUntil keeps tables that are loaded one after another from having the lake folded without pause.
	restUntil time.Time
}

// foldRest is how many times as long as a full fold took the lake rests before a load alone may cause another.
const foldRest = 9

// fullFold is a state of the lake in which every table is folded.
type fullFold struct {
	at manifest.Copy
	// parts has the new lists of the current folders, by table.
	parts map[string]*manifest.FileList
}

// foldJob folds tables beside the commits.
type foldJob struct {
	// from is the commit whose files the job reads.
	from  *manifest.Manifest
	folds map[string]*staging.Fold
	// full is nil if only stale parts are folded.
	full *fullFold

	began time.Time
	done  chan struct{}
	// errs has the tables that could not be folded.
	errs map[string]error
	err  error
}

// needsFold reports whether a table's current folder is behind its rows.
func (s *session) needsFold(name string, entry *manifest.Table) bool {
	return entry.Parts != "" && entry.Status != manifest.Loading && s.loads.damaged[name] == nil &&
		(entry.Overlay != "" || entry.Current.Parts != entry.Parts || entry.Current.Outdated)
}

// wantFoldNow reports whether one of the tables has been loaded since the last full fold, and so wants another at once.
func (s *session) wantFoldNow(m *manifest.Manifest, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return m.Tables[name].Current.Outdated && s.needsFold(name, m.Tables[name]) })
}

// addFolds adds a finished job to the updates, and has them fold everything if that is cheap or nothing else is
// waiting. It returns the full fold that the step completes, if any.
func (s *session) addFolds(d *draft, updates map[string]*update) (*fullFold, error) {
	finished, err := s.takeInFold(d, updates)
	if err != nil {
		return nil, err
	}
	var cost int64
	behind := map[string]bool{}
	for name, entry := range d.m.Tables {
		behind[name] = s.needsFold(name, entry)
		if behind[name] && updates[name] == nil {
			cost += entry.RawBytes
		}
	}
	for name, u := range updates {
		size := u.foldCost(behind[name])
		cost += size
		u.fold = size <= s.scaled(tinyTableBytes)
	}
	if s.folds.job != nil || cost > s.scaled(cheapFoldBytes) && (s.goal == untilStopped || !s.tasksWantFold()) {
		return finished, nil
	}
	for name := range behind {
		if behind[name] || updates[name] != nil {
			s.updateOf(d, updates, name).fold = true
		}
	}
	return &fullFold{at: manifest.Copy{Commit: d.m.Commit, Position: s.stream.position, Time: d.m.UpdatedAt}}, nil
}

// foldCost is the size of the rows that folding the table may rewrite.
func (u *update) foldCost(behind bool) int64 {
	bytes := bytesOf(u.changes.Batches)
	switch {
	case bytes == 0 && !behind:
		return 0
	case u.load == nil:
		return bytes + u.entry.RawBytes
	case u.load.result.table != nil:
		return bytes + u.load.result.table.RawBytes()
	default:
		return bytes + cheapFoldBytes
	}
}

// bytesOf is above zero for any batch, even one that only truncates.
func bytesOf(batches []*staging.Batch) (bytes int64) {
	for _, batch := range batches {
		bytes += batch.Bytes() + 1
	}
	return bytes
}

// foldWantsStep leaves a fold of stale parts to the next commit, unless a task waits behind it. A step of its own would
// commit the changes that came meanwhile, and those can make the parts stale again without end.
func (s *session) foldWantsStep() bool {
	job := s.folds.job
	if job == nil || !closed(job.done) {
		return false
	}
	return job.full != nil || s.compactionUnderWay() || s.tasksWantFold() || len(s.tasks) > 0 && s.wantFoldNow(s.m, s.m.TableNames())
}

func (s *session) takeInFold(d *draft, updates map[string]*update) (*fullFold, error) {
	job := s.folds.job
	if job == nil || !closed(job.done) {
		return nil, nil
	}
	s.folds.job = nil
	if job.err != nil {
		return nil, job.err
	}
	for name, fold := range job.folds {
		if job.errs[name] != nil {
			s.postDamage(name, job.errs[name])
		}
		if job.errs[name] == nil && !s.reloadedSince(d, job.from, name, updates) {
			s.updateOf(d, updates, name).finished = fold
		} else {
			s.opened[name] = s.opened[name].AbandonFold()
			delete(job.folds, name)
		}
	}
	if job.full == nil {
		return nil, nil
	}
	s.folds.restUntil = time.Now().Add(foldRest * time.Since(job.began))
	for name := range job.full.parts {
		if s.reloadedSince(d, job.from, name, updates) {
			delete(job.full.parts, name)
		}
	}
	return job.full, nil
}

// reloadedSince reports whether a table has got, or is getting, files that do not descend from those of a commit.
func (s *session) reloadedSince(d *draft, from *manifest.Manifest, name string, updates map[string]*update) bool {
	entry := d.m.Tables[name]
	return entry.Status == manifest.Loading || entry.Base != from.Tables[name].Base || updates[name] != nil && updates[name].load != nil
}

// recordFolds moves the current folders to a full fold. One without lists is that of the draft itself.
func (s *session) recordFolds(d *draft, full *fullFold, updates map[string]*update) {
	if full == nil {
		return
	}
	for name, entry := range d.m.Tables {
		parts := full.parts[name]
		switch u := updates[name]; {
		case u != nil && u.err != nil:
			continue
		case full.parts == nil && u != nil && u.table != nil:
			parts = u.table.Parts
		case u != nil && u.finished != nil:
			parts = u.finished.Parts
		}
		if parts != nil && (parts.Key != entry.Current.Parts || entry.Current.Outdated) {
			at := full.at
			at.Parts, at.Files = parts.Key, len(parts.Data)
			d.edit(name).Current = at
		}
	}
	d.m.FoldedAt, s.folds.last = full.at.Time, full
}

// launchFold starts a job on the last commit, if a full fold is due or parts are stale.
func (s *session) launchFold(ctx context.Context) error {
	if s.folds.job != nil || s.goal != untilStopped && s.tasksWantFold() {
		return nil
	}
	mayFollowLoad := len(s.tasks) > 0 || time.Now().After(s.folds.restUntil)
	full := mayFollowLoad && s.wantFoldNow(s.m, s.m.TableNames()) || s.tasksWantFold() || time.Since(s.m.FoldedAt) >= s.config.Flush.FoldInterval
	var names []string
	for name, entry := range s.m.Tables {
		if table := s.opened[name]; s.needsFold(name, entry) && (full || table != nil && table.Stale()) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	job := &foldJob{from: s.m, began: time.Now(), folds: map[string]*staging.Fold{}, errs: map[string]error{}, done: make(chan struct{})}
	if full {
		job.full = &fullFold{at: manifest.Copy{Commit: s.m.Commit, Position: s.stream.position, Time: time.Now().UTC()}, parts: map[string]*manifest.FileList{}}
	}
	for _, name := range names {
		table, err := s.opener(name)(ctx)
		switch {
		case isDamage(err):
			s.postDamage(name, err)
		case err != nil:
			return err
		case table.Folded() && full:
			job.full.parts[name] = table.Parts
		default:
			s.opened[name], job.folds[name] = table.BeginFold(full)
		}
	}
	s.folds.job = job
	s.janitor.see(s.m, s.pins())
	s.helpers.Go(func() {
		defer s.wake.raise()
		defer close(job.done)
		job.err = job.run(ctx, s.background)
	})
	return nil
}

func (job *foldJob) run(ctx context.Context, stage *staging.Stage) error {
	stamp := manifest.Stamp{Epoch: job.from.Epoch, Commit: job.from.Commit + 1}
	var mu sync.Mutex
	return eachTable(ctx, sortedKeys(job.folds), func(ctx context.Context, name string, holds func(int64)) error {
		holds(job.from.Tables[name].RawBytes)
		err := job.folds[name].Run(ctx, stage, stamp)
		if !isTableFault(err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		job.errs[name] = err
		return nil
	})
}

// floor is the lowest commit in the names of files that running work may yet get listed.
func (s *session) floor() int64 {
	floor := s.m.Commit + 1
	if job := s.folds.job; job != nil {
		floor = min(floor, job.from.Commit+1)
	}
	for _, f := range s.followed {
		if f.load != nil {
			floor = min(floor, f.load.stamp.Commit)
		}
	}
	return floor
}

// pins are earlier commits whose files running work still reads.
func (s *session) pins() (pins []*manifest.Manifest) {
	if job := s.folds.job; job != nil {
		pins = append(pins, job.from)
	}
	for _, t := range s.tasks {
		if t.verification != nil {
			pins = append(pins, t.verification.from)
		}
	}
	return pins
}
