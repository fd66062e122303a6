package exporter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxMetadataChecks bounds the Iceberg snapshots that one audit reads back. Later audits take others.
const maxMetadataChecks = 300

// leftovers are data files that no commit has listed.
type leftovers struct {
	// ofFeeds come from failed commits, and a glob over the feed would count them.
	ofFeeds []string
	// ofLoads come from unfinished loads. No schema in the manifest tells which columns they hold.
	ofLoads []string
}

// audit compares the lake's objects with a commit, and has what is missing or corrupt mended. A file is read only
// if the store's tag for it has changed. With takeover set the session has written no file yet, and the result has what
// earlier ones have left.
func (j *janitor) audit(ctx context.Context, m *manifest.Manifest, takeover bool) (left leftovers, err error) {
	folders, names := tableFolders(m)
	listing, err := listFolders(ctx, j.store, folders)
	if err != nil {
		return left, err
	}
	var budget atomic.Int64
	budget.Store(maxMetadataChecks)
	var mu sync.Mutex
	err = requestEach(ctx, names, func(ctx context.Context, name string) error {
		entry := m.Tables[name]
		a := &tableAudit{janitor: j, entry: entry, listing: listing[entry.Path], budget: &budget, found: map[string]objstore.Object{}, listed: map[string]bool{}}
		dataErr, metadataErr := a.run(ctx)
		switch err := cmp.Or(dataErr, metadataErr); {
		case err != nil && !isDamage(err):
			return err
		case err == nil, !takeover && j.mayBeErased(m, name):
		case dataErr != nil:
			j.session.postDamage(name, dataErr)
		default:
			j.session.log.Warn("rewriting a table's Iceberg metadata", "table", name, "reason", metadataErr)
			j.session.post(func(l *letters) { l.staleMetadata = append(l.staleMetadata, name) })
		}
		if takeover && dataErr == nil {
			ofLoad := a.leftByLoad(ctx, m, name)
			mu.Lock()
			defer mu.Unlock()
			left.ofFeeds = append(left.ofFeeds, a.unlistedSince(manifest.FeedPath(entry.Path), a.takenOverAt)...)
			left.ofLoads = append(left.ofLoads, ofLoad...)
		}
		return nil
	})
	return left, err
}

// mayBeErased reports whether a table's files of a commit may have been replaced and erased since.
func (j *janitor) mayBeErased(m *manifest.Manifest, name string) bool {
	now := j.lastSeen()
	return now.Tables[name] != m.Tables[name] && (m.Erasing || !now.CompactedAt.Equal(m.CompactedAt))
}

type tableAudit struct {
	*janitor
	entry   *manifest.Table
	listing []objstore.Object
	found   map[string]objstore.Object
	budget  *atomic.Int64
	// listed has the keys of the files that the lists name.
	listed map[string]bool
}

func (a *tableAudit) run(ctx context.Context) (dataErr, metadataErr error) {
	for _, object := range a.listing {
		a.found[object.Key] = object
	}
	var metadata sync.WaitGroup
	metadata.Go(func() { metadataErr = a.checkMetadata(ctx) })
	dataErr = a.checkFiles(ctx)
	metadata.Wait()
	return dataErr, metadataErr
}

func (a *tableAudit) checkFiles(ctx context.Context) error {
	// Any error comes again where its list is needed.
	_ = inParallel(ctx, listKeys(a.entry), func(ctx context.Context, key string) error {
		_, err := a.lists.load(ctx, key)
		return err
	})
	if err := a.checkData(ctx); err != nil {
		return err
	}
	return a.checkCopies(ctx)
}

// checked remembers the tags under which objects were found to be right.
type checked struct{ tags sync.Map }

func (c *checked) has(object objstore.Object) bool {
	tag, ok := c.tags.Load(object.Key)
	return ok && tag == object.Tag
}

func (c *checked) add(object objstore.Object) { c.tags.Store(object.Key, object.Tag) }

func (a *tableAudit) checkData(ctx context.Context) error {
	keys := []string{a.entry.Parts, a.entry.Overlay}
	if a.entry.Staged != nil {
		keys = append(keys, a.entry.Staged.Parts)
	}
	var damage error
	if a.entry.Feed != nil {
		for _, list := range a.entry.Feed.Lists {
			if err := a.checkList(ctx, list.Key); isDamage(err) {
				a.lists.lost.Store(list.Key, true)
				damage = err
			} else if err != nil {
				return err
			}
		}
	}
	for _, key := range without(keys, "") {
		if err := a.checkList(ctx, key); err != nil {
			return err
		}
	}
	return damage
}

// unlistedSince returns the unlisted data files below a path that were made for a commit or later ones.
func (a *tableAudit) unlistedSince(path string, commit int64) (keys []string) {
	for _, object := range a.listing {
		stamp, ours := manifest.StampOf(object.Key)
		if ours && !a.listed[object.Key] && stamp.Commit >= commit && strings.HasPrefix(object.Key, manifest.DataFolder(path)+"/") {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// leftByLoad returns the files that were made for a loading table since its last files were committed.
func (a *tableAudit) leftByLoad(ctx context.Context, m *manifest.Manifest, name string) []string {
	if a.entry.Status != manifest.Loading {
		return nil
	}
	// The sources of base/ and current/ may be in no other list. What a lost one named does not matter to a load.
	listed, err := a.listedKeys(ctx, []*manifest.Manifest{m}, name)
	if err != nil && !isDamage(err) {
		return nil
	}
	maps.Copy(a.listed, listed)
	parts, _ := manifest.StampOf(a.entry.Parts)
	overlay, _ := manifest.StampOf(a.entry.Overlay)
	return a.unlistedSince(a.entry.Path, max(parts.Commit, overlay.Commit))
}

func (a *tableAudit) checkList(ctx context.Context, key string) error {
	if _, ok := a.found[key]; !ok {
		return fmt.Errorf("%w: %s", manifest.ErrDamaged, key)
	}
	list, err := a.lists.load(ctx, key)
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(list.Data, list.Deletes) {
		a.listed[file.Key] = true
		switch object, ok := a.found[file.Key]; {
		case !ok || object.Size != file.Size:
			return fmt.Errorf("%w: %s", manifest.ErrDamaged, file.Key)
		case object.Tag != file.Tag && !a.checked.has(object):
			if err := a.session.background.CheckFile(ctx, file.Key, file); err != nil {
				return err
			}
			a.checked.add(object)
		}
	}
	return nil
}

func (a *tableAudit) checkCopies(ctx context.Context) error {
	projector := a.session.projector
	for _, folder := range projector.mirror.foldersOf(a.entry) {
		changes, err := projector.mirror.compare(ctx, folder, a.listing)
		switch {
		case isDamage(err) && folder.outdated:
		case err != nil:
			return err
		case !changes.none():
			projector.check(folder.path)
		}
	}
	return nil
}

func (a *tableAudit) checkMetadata(ctx context.Context) error {
	for _, snapshot := range icebergSnapshots(a.entry) {
		unchecked := false
		for _, key := range snapshot.Keys() {
			object, ok := a.found[key]
			if !ok {
				return fmt.Errorf("%w: %s", manifest.ErrDamaged, key)
			}
			unchecked = unchecked || !a.checked.has(object)
		}
		if !unchecked || a.budget.Add(-1) < 0 {
			continue
		}
		if err := a.session.iceberg.Check(ctx, snapshot); err != nil {
			return err
		}
		for _, key := range snapshot.Keys() {
			a.checked.add(a.found[key])
		}
	}
	return nil
}
