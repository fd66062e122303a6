package exporter

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/config"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const successName = "_SUCCESS"

// parallelLocalFolders is high so that many folders share each wait for the disk.
const parallelLocalFolders = 512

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
	// outdated is set while the folder waits for a fold. Damage to the files that it stems from no longer matters.
	outdated bool
}

func (f copyFolder) guardKey() string { return f.path + "/" + f.guard }

func (f copyFolder) successKey() string { return f.path + "/" + successName }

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
		current.outdated, current.content.Outdated = entry.Current.Outdated, false
	}
	return [2]copyFolder{base, current}
}

// refreshes are due for the folders that differ between two commits, and for those in recheck.
func (mr *mirror) refreshes(from, to *manifest.Manifest, recheck map[string]bool) (due []refresh) {
	for name, entry := range to.Tables {
		old := cmp.Or(from.Tables[name], &manifest.Table{})
		if entry.Path == "" || old == entry && len(recheck) == 0 {
			continue
		}
		before := mr.foldersOf(old)
		for i, folder := range mr.foldersOf(entry) {
			anew, doubtful := recheck[folder.path]
			if was := before[i].content; doubtful || folder.content != was {
				due = append(due, refresh{
					table: name, folder: folder, anew: anew,
					blank: old.SchemaVersion == 0 && !doubtful, replaces: was.Parts != "" && was.Parts != folder.content.Parts,
				})
			}
		}
	}
	return due
}

// sync makes the refreshes, and returns the folders to recheck next time. If only some tables' damage is in the way,
// the error is a *catalog.PartialError.
func (mr *mirror) sync(ctx context.Context, refreshes []refresh) (unfinished map[string]bool, err error) {
	if len(refreshes) == 0 {
		return nil, nil
	}
	parallel := parallelRequests
	if mr.settings.Bucket == "" {
		parallel = parallelLocalFolders
	}
	unfinished = map[string]bool{}
	var mu sync.Mutex
	var failure error
	var damage catalog.PartialError
	err = fanOut(ctx, parallel, refreshes, func(ctx context.Context, r refresh) error {
		var err error
		waits := r.anew && r.folder.outdated
		if !waits {
			err = mr.mend(ctx, r)
		}
		if err == nil && !waits {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		unfinished[r.folder.path] = r.anew
		switch {
		case waits, isDamage(err) && r.folder.outdated:
		case isDamage(err):
			mr.damaged(r.table, err)
			damage.Behind, damage.Err = append(damage.Behind, r.table), fmt.Errorf("%s is not up to date: %w", r.folder.path, err)
		default:
			failure = cmp.Or(failure, fmt.Errorf("%s is not up to date: %w", r.folder.path, err))
		}
		return nil
	})
	if err = cmp.Or(failure, err, mr.store.Sync(ctx)); err == nil && damage.Err != nil {
		err = &damage
	}
	return unfinished, err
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
	if i := slices.IndexFunc(listing, func(o objstore.Object) bool { return o.Key == folder.successKey() }); i >= 0 {
		markedAt, changes.complete = listing[i].Modified, folder.marked && listing[i].Size > 0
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
