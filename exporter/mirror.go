package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	successName = "_SUCCESS"
	guardText   = "lakefeed is changing the files in this folder. This file is not Parquet, so that a reader fails " +
		"instead of counting rows twice. Read again in a moment, or query the Iceberg table.\n"
)

// mirror keeps the base and current folders, which hold copies of parts under plain names.
type mirror struct {
	store    objstore.Store
	settings config.Storage
	lease    *lease
	lists    *listCache
	damaged  func(table string, cause error)
}

// copyFolder is one base or current folder as it should be.
type copyFolder struct {
	path string
	// pattern matches its Parquet files and its guard.
	pattern, guard string
	content        manifest.Copy
	name           func(number int, file *manifest.File) string
	// marked is set if the folder has a _SUCCESS file.
	marked bool
}

// success is the content of _SUCCESS.
type success struct {
	Commit   int64             `json:"commit"`
	Position manifest.Position `json:"position"`
	Time     time.Time         `json:"time"`
}

func (mr *mirror) foldersOf(entry *manifest.Table) [2]copyFolder {
	base := copyFolder{
		path: manifest.BaseFolder(entry.Path), pattern: "base_*.parquet", guard: "base_refreshing.parquet",
		name: func(number int, _ *manifest.File) string {
			return fmt.Sprintf("base_%06d.parquet", entry.Base.FirstNumber+number)
		},
	}
	current := copyFolder{
		path: manifest.CurrentFolder(entry.Path), pattern: "part-*-current.parquet", guard: "part-refreshing-current.parquet",
		name: func(_ int, file *manifest.File) string { return "part-" + file.Hash + "-current.parquet" },
	}
	if mr.settings.Base {
		base.content = manifest.Copy{Parts: entry.Base.Parts, FirstNumber: entry.Base.FirstNumber}
	}
	if mr.settings.Current {
		current.content, current.marked = entry.Current, entry.Current.Parts != ""
	}
	return [2]copyFolder{base, current}
}

// sync mends the folders that differ between two commits, and those of the tables in recheck. It returns the
// tables that it could not finish.
func (mr *mirror) sync(ctx context.Context, from, to *manifest.Manifest, recheck map[string]bool) (unfinished map[string]bool, err error) {
	type job struct {
		table, path string
		folder      copyFolder
	}
	var jobs []job
	for name, entry := range to.Tables {
		_, doubtful := recheck[entry.Path]
		old := cmp.Or(from.Tables[name], &manifest.Table{})
		if entry.Path == "" || old == entry && !doubtful {
			continue
		}
		before := mr.foldersOf(old)
		for i, folder := range mr.foldersOf(entry) {
			if doubtful || folder.content != before[i].content {
				jobs = append(jobs, job{name, entry.Path, folder})
			}
		}
	}
	unfinished = map[string]bool{}
	var mu sync.Mutex
	var first error
	err = requestEach(ctx, jobs, func(ctx context.Context, j job) error {
		if err := mr.mend(ctx, j.folder, recheck[j.path]); err != nil {
			if isDamage(err) {
				mr.damaged(j.table, err)
			}
			mu.Lock()
			defer mu.Unlock()
			unfinished[j.path], first = recheck[j.path], cmp.Or(first, fmt.Errorf("%s is not up to date: %w", j.folder.path, err))
		}
		return nil
	})
	return unfinished, cmp.Or(first, err)
}

// folderChanges is what it takes to make a folder right.
type folderChanges struct {
	// copies has the original of each file to write, by key.
	copies  map[string]string
	deletes []string
	// guarded is set if the guard is there, and complete if _SUCCESS is as it should be, as far as a listing tells.
	guarded, complete bool
	// present counts the Parquet files that are there.
	present int
}

func (c folderChanges) none() bool {
	return len(c.copies)+len(c.deletes) == 0 && !c.guarded && c.complete
}

// compare works out the changes from a listing of the folder or of one above it.
func (mr *mirror) compare(ctx context.Context, folder copyFolder, listing []objstore.Object) (folderChanges, error) {
	list, err := mr.lists.load(ctx, folder.content.Parts)
	if err != nil {
		return folderChanges{}, err
	}
	changes := folderChanges{copies: map[string]string{}, complete: !folder.marked}
	wanted := map[string]*manifest.File{}
	for i := range list.Data {
		key := folder.path + "/" + folder.name(i, &list.Data[i])
		wanted[key], changes.copies[key] = &list.Data[i], list.Data[i].Key
	}
	var markedAt time.Time
	if i := slices.IndexFunc(listing, func(o objstore.Object) bool { return o.Key == folder.path+"/"+successName }); i >= 0 {
		markedAt, changes.complete = listing[i].Modified, folder.marked
	}
	for _, object := range listing {
		name, inside := strings.CutPrefix(object.Key, folder.path+"/")
		if ours, _ := path.Match(folder.pattern, name); !inside || !ours { // the pattern is valid
			continue
		}
		file := wanted[object.Key]
		switch {
		case name == folder.guard:
			changes.guarded = true
			continue
		case file == nil:
			changes.deletes = append(changes.deletes, object.Key)
		// Some stores give a copy another tag, so only one that changed after the folder was finished is suspect.
		case object.Size == file.Size && (object.Tag == file.Tag || markedAt.IsZero() || !object.Modified.After(markedAt)):
			delete(changes.copies, object.Key)
		}
		changes.present++
	}
	return changes, nil
}

// mend makes a folder right. While it has neither its old files nor its new ones, it has the guard; after an error
// it may still have it.
func (mr *mirror) mend(ctx context.Context, folder copyFolder, anew bool) error {
	listing, err := mr.store.List(ctx, folder.path+"/")
	if err != nil {
		return err
	}
	changes, err := mr.compare(ctx, folder, listing)
	if err == nil && anew {
		var all folderChanges
		all, err = mr.compare(ctx, folder, nil)
		changes.copies = all.copies
	}
	if err != nil {
		return err
	}
	guardKey, successKey := folder.path+"/"+folder.guard, folder.path+"/"+successName
	putGuard := func(ctx context.Context) error {
		_, err := mr.store.Put(ctx, guardKey, strings.NewReader(guardText))
		return err
	}
	// One file appearing in an empty folder shows no state in between.
	guarded := changes.guarded || len(changes.deletes) > 0 || len(changes.copies) > 1 || len(changes.copies) == 1 && changes.present > 0
	var steps []func(context.Context) error
	if guarded {
		steps = append(steps, putGuard)
	}
	if !folder.marked && !changes.complete {
		changes.deletes = append(changes.deletes, successKey)
	}
	steps = append(steps, func(ctx context.Context) error {
		return atOnce(func() error { return mr.copyFiles(ctx, changes.copies) }, func() error { return deleteAny(ctx, mr.store, changes.deletes) })
	})
	if folder.marked {
		mark := success{folder.content.Commit, folder.content.Position, folder.content.Time}
		steps = append(steps, func(ctx context.Context) error { return writeControl(ctx, mr.store, successKey, mark) })
	}
	if guarded {
		steps = append(steps, func(ctx context.Context) error { return mr.store.Delete(ctx, guardKey) })
	}
	for _, step := range steps {
		if err := mr.fenced(ctx, guardKey, step); err != nil {
			return err
		}
	}
	return nil
}

// fenced runs a write only for as long as no rival can have the lease. These writes are not conditional, so one
// that a stalled process lets go late could spoil a rival's folder. The guard then goes back, and the rival is asked to
// look again.
func (mr *mirror) fenced(ctx context.Context, guardKey string, write func(context.Context) error) error {
	if err := mr.lease.check(); err != nil {
		return err
	}
	err := write(withLease(ctx, mr.lease))
	if mr.lease.check() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		_, guardErr := mr.lease.store.Put(ctx, guardKey, strings.NewReader(guardText))
		_, requestErr := leaveRequest(ctx, mr.lease.store, request{Kind: auditRequest})
		return errors.Join(errLeaseLapsed, guardErr, requestErr)
	}
	return err
}

func (mr *mirror) copyFiles(ctx context.Context, copies map[string]string) error {
	return inParallel(ctx, sortedKeys(copies), func(ctx context.Context, key string) error {
		err := mr.store.Copy(ctx, copies[key], key)
		if errors.Is(err, objstore.ErrNotFound) {
			return fmt.Errorf("%w: %s", manifest.ErrDamaged, copies[key])
		}
		return err
	})
}
