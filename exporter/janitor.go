package exporter

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// janitor audits the lake and collects its garbage.
//
// A name is never used again, so a file is listed for one unbroken run of commits. Now and then the janitor keeps
// a copy of a manifest that the catalog has reached: a checkpoint. Once that is older than the retention, a file
// that was made before it, and that neither it nor the latest manifest lists, has not been listed for that long.
// The run has one exception: a fold can list a table's old parts again as its current copy. No query reads those
// directly.
type janitor struct {
	session *session
	store   objstore.Store
	lists   *listCache
	checked checked
	// takenOverAt is the session's first commit.
	takenOverAt int64
	wake        signal
	// roots are the latest commit and then those that running work reads.
	roots atomic.Pointer[[]*manifest.Manifest]
	// sweeping keeps collections apart.
	sweeping *semaphore.Weighted
	// found has the checkpoints that the session began with, until the first collection.
	found *[]checkpoint
}

func (s *session) newJanitor(view lakeView) *janitor {
	j := &janitor{
		session: s, store: s.store, lists: s.lists, takenOverAt: s.m.Commit + 1, wake: newSignal(),
		sweeping: semaphore.NewWeighted(1), found: &view.checkpoints,
	}
	j.see(s.m, nil)
	return j
}

func (j *janitor) see(m *manifest.Manifest, pins []*manifest.Manifest) {
	roots := append([]*manifest.Manifest{m}, pins...)
	j.roots.Store(&roots)
}

func (j *janitor) lastSeen() *manifest.Manifest { return (*j.roots.Load())[0] }

func (j *janitor) run(ctx context.Context) {
	s := j.session
	pause := min(maxAuditPause, max(time.Second, s.config.Storage.Retention/checkpointsPerRetention))
	for j.wake.wait(ctx, pause) == nil {
		err := j.tend(ctx)
		s.projector.ask(func() { s.projector.relist = true })
		if ctx.Err() == nil {
			s.health.note("upkeep", err)
		}
	}
}

func (j *janitor) tend(ctx context.Context) error {
	if _, err := j.audit(ctx, j.lastSeen(), false); err != nil {
		return err
	}
	checkpoints, err := j.collect(ctx)
	if err != nil {
		return err
	}
	return j.takeCheckpoint(ctx, checkpoints)
}

// collect sweeps by the newest checkpoint that is older than the retention. It returns those that it found.
func (j *janitor) collect(ctx context.Context) ([]checkpoint, error) {
	if err := j.sweeping.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.sweeping.Release(1)
	all, err := j.checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	return all, j.sweepAged(ctx, all)
}

func (j *janitor) sweepAged(ctx context.Context, all []checkpoint) error {
	retention, reached := j.session.config.Storage.Retention, j.session.projector.lastReached()
	aged := slices.DeleteFunc(slices.Clone(all), func(c checkpoint) bool { return time.Since(c.time) < retention })
	// Until this session has reached the catalog, it may be one that has not seen the checkpoint.
	if len(aged) == 0 || reached.m == nil {
		return nil
	}
	newest := aged[len(aged)-1]
	data, _, err := j.store.Get(ctx, newest.key)
	if err != nil {
		return err
	}
	if m, err := manifest.Parse(data, newest.key); err == nil && m.Commit <= reached.m.Commit && !m.UpdatedAt.After(reached.m.UpdatedAt) {
		if err := j.sweep(ctx, projected{m: m, floor: newest.floor, behind: reached.behind}, false); err != nil {
			return err
		}
	}
	return j.discard(ctx, aged, retention)
}

// erase sweeps by a commit that the catalog has reached, without waiting for the retention.
func (j *janitor) erase(ctx context.Context, reached projected) error {
	if err := j.sweeping.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.sweeping.Release(1)
	all, err := j.checkpoints(ctx)
	if err == nil {
		err = j.discard(ctx, all, 0)
	}
	if err != nil {
		return err
	}
	return j.sweep(ctx, reached, true)
}

// discard deletes checkpoints, and the replies that nobody has fetched for a time.
func (j *janitor) discard(ctx context.Context, checkpoints []checkpoint, age time.Duration) error {
	replies, err := j.store.List(ctx, manifest.RepliesFolder)
	if err != nil {
		return err
	}
	var keys []string
	for _, c := range checkpoints {
		keys = append(keys, c.key)
	}
	for _, reply := range replies {
		if time.Since(reply.Modified) > max(age, time.Minute) {
			keys = append(keys, reply.Key)
		}
	}
	return j.store.Delete(ctx, keys...)
}

// sweep deletes the immutable files from before a commit's floor that neither it nor any root lists.
// With erasing set, files of earlier writers go whatever their commit. Tables that the commit lacks, or that are
// behind it, are left alone.
func (j *janitor) sweep(ctx context.Context, by projected, erasing bool) error {
	roots := append(slices.Clone(*j.roots.Load()), by.m)
	folders, names := tableFolders(roots[0])
	names = slices.DeleteFunc(names, func(name string) bool { return by.m.Tables[name] == nil || slices.Contains(by.behind, name) })
	listing, err := listFolders(ctx, j.store, folders)
	if err != nil {
		return err
	}
	var deleted sync.Map
	var count atomic.Int64
	err = requestEach(ctx, names, func(ctx context.Context, name string) error {
		listed, err := j.listedKeys(ctx, roots, name)
		if isDamage(err) {
			return nil // what a lost list held is not known, so all stays until the table is reloaded
		}
		var garbage []string
		for _, object := range listing[roots[0].Tables[name].Path] {
			stamp, ours := manifest.StampOf(object.Key)
			if ours && !listed[object.Key] && (stamp.Commit < by.floor || erasing && stamp.Epoch < by.m.Epoch) {
				garbage = append(garbage, object.Key)
				deleted.Store(object.Key, true)
				j.checked.tags.Delete(object.Key)
			}
		}
		if err != nil || len(garbage) == 0 {
			return err
		}
		count.Add(int64(len(garbage)))
		return j.store.Delete(ctx, garbage...)
	})
	j.session.stage.Forget(func(key string) bool {
		_, gone := deleted.Load(key)
		return gone
	})
	if count.Load() > 0 && err == nil {
		j.session.log.Info("collected garbage", "files", count.Load())
	}
	return err
}

// listedKeys returns the keys of all that the commits list for a table. A lost list leaves out only its own files, and
// gives manifest.ErrDamaged.
func (j *janitor) listedKeys(ctx context.Context, roots []*manifest.Manifest, name string) (listed map[string]bool, damage error) {
	listed = map[string]bool{}
	for _, root := range roots {
		entry := root.Tables[name]
		if entry == nil {
			continue
		}
		for _, snapshot := range icebergSnapshots(entry) {
			for _, key := range snapshot.Keys() {
				listed[key] = true
			}
		}
		for _, key := range listKeys(entry) {
			if listed[key] {
				continue
			}
			listed[key] = true
			list, err := j.lists.load(ctx, key)
			if isDamage(err) {
				damage = err
				continue
			}
			if err != nil {
				return nil, err
			}
			for _, file := range slices.Concat(list.Data, list.Deletes) {
				listed[file.Key] = true
			}
		}
	}
	return listed, damage
}
