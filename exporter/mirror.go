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
	}
	return [2]copyFolder{base, current}
}

// sync mends the folders that differ between two commits, and those of the tables in recheck. It returns the
// tables that it could not finish.
func (mr *mirror) sync(ctx context.Context, from, to *manifest.Manifest, recheck map[string]bool) (unfinished map[string]bool, err error) {
	var refreshes []refresh
	for name, entry := range to.Tables {
		anew, doubtful := recheck[entry.Path]
		old := cmp.Or(from.Tables[name], &manifest.Table{})
		if entry.Path == "" || old == entry && !doubtful {
			continue
		}
		before := mr.foldersOf(old)
		for i, folder := range mr.foldersOf(entry) {
			if was := before[i].content; doubtful || folder.content != was {
				refreshes = append(refreshes, refresh{
					table: name, tablePath: entry.Path, folder: folder, anew: anew,
					blank: old.SchemaVersion == 0 && !doubtful, replaces: was.Parts != "" && was.Parts != folder.content.Parts,
				})
			}
		}
	}
	if len(refreshes) == 0 {
		return nil, nil
	}
	parallel := parallelRequests
	if mr.settings.Bucket == "" {
		parallel = parallelLocalFolders
	}
	unfinished = map[string]bool{}
	var mu sync.Mutex
	var first error
	err = fanOut(ctx, parallel, refreshes, func(ctx context.Context, r refresh) error {
		if err := mr.mend(ctx, r); err != nil {
			if isDamage(err) {
				mr.damaged(r.table, err)
			}
			mu.Lock()
			defer mu.Unlock()
			unfinished[r.tablePath], first = r.anew, cmp.Or(first, fmt.Errorf("%s is not up to date: %w", r.folder.path, err))
		}
		return nil
	})
	return unfinished, cmp.Or(first, err, mr.store.Sync(ctx))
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
