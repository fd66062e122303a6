package exporter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxMetadataChecks bounds the metadata objects that one audit reads back. Later audits take others.
const maxMetadataChecks = 1000

// audit compares the lake's objects with a commit, and has what is missing or corrupt mended. A file is read only
// if the store's tag for it has changed. With takeover set no commit is under way, and unlisted feed files go at
// once, since a glob over the feed would count them.
func (j *janitor) audit(ctx context.Context, m *manifest.Manifest, takeover bool) error {
	folders, names := tableFolders(m)
	listing, err := listFolders(ctx, j.store, folders)
	if err != nil {
		return err
	}
	var budget atomic.Int64
	budget.Store(maxMetadataChecks)
	return requestEach(ctx, names, func(ctx context.Context, name string) error {
		entry := m.Tables[name]
		a := &tableAudit{janitor: j, entry: entry, listing: listing[entry.Path], budget: &budget, found: map[string]objstore.Object{}}
		for _, object := range a.listing {
			a.found[object.Key] = object
		}
		err := a.checkData(ctx, takeover)
		if err == nil {
			err = a.checkCopies(ctx)
		}
		if isDamage(err) {
			if !j.mayBeErased(m, name) {
				j.session.postDamage(name, err)
			}
			return nil
		}
		if err == nil {
			err = a.checkMetadata(ctx)
		}
		if isDamage(err) && j.mayBeErased(m, name) {
			return nil
		}
		if isDamage(err) {
			j.session.log.Warn("rewriting a table's Iceberg metadata", "table", name, "reason", err)
			j.session.post(func(l *letters) { l.staleMetadata = append(l.staleMetadata, name) })
			return nil
		}
		return err
	})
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
}

// checked remembers the tags under which objects were found to be right.
type checked struct{ tags sync.Map }

func (c *checked) has(object objstore.Object) bool {
	tag, ok := c.tags.Load(object.Key)
	return ok && tag == object.Tag
}

func (c *checked) add(object objstore.Object) { c.tags.Store(object.Key, object.Tag) }

func (a *tableAudit) checkData(ctx context.Context, takeover bool) error {
	keys := []string{a.entry.Parts, a.entry.Overlay}
	if a.entry.Staged != nil {
		keys = append(keys, a.entry.Staged.Parts)
	}
	var damage error
	listed := map[string]bool{}
	if a.entry.Feed != nil {
		for _, list := range a.entry.Feed.Lists {
			if err := a.checkList(ctx, list.Key, listed); isDamage(err) {
				a.lists.lost.Store(list.Key, true)
				damage = err
			} else if err != nil {
				return err
			}
		}
	}
	for _, key := range without(keys, "") {
		if err := a.checkList(ctx, key, listed); err != nil {
			return err
		}
	}
	if damage != nil || !takeover {
		return damage
	}
	// A commit that failed left these, after all that the manifest has seen.
	var orphans []string
	for _, object := range a.listing {
		stamp, ours := manifest.StampOf(object.Key)
		if ours && !listed[object.Key] && stamp.Commit >= a.takenOverAt && strings.HasPrefix(object.Key, manifest.DataFolder(manifest.FeedPath(a.entry.Path))+"/") {
			orphans = append(orphans, object.Key)
		}
	}
	return a.store.Delete(withLease(ctx, a.session.lease), orphans...)
}

func (a *tableAudit) checkList(ctx context.Context, key string, listed map[string]bool) error {
	if _, ok := a.found[key]; !ok {
		return fmt.Errorf("%w: %s", manifest.ErrDamaged, key)
	}
	list, err := a.lists.load(ctx, key)
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(list.Data, list.Deletes) {
		listed[file.Key] = true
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
		if err != nil {
			return err
		}
		if !changes.none() {
			projector.check(a.entry.Path)
		}
	}
	return nil
}

func (a *tableAudit) checkMetadata(ctx context.Context) error {
	for _, key := range metadataKeys(a.entry) {
		object, ok := a.found[key]
		if ok && (a.checked.has(object) || a.budget.Add(-1) < 0) {
			continue
		}
		data, _, err := a.store.Get(ctx, key)
		if errors.Is(err, objstore.ErrNotFound) || err == nil && !strings.Contains(key, manifest.Hash(data)) {
			return fmt.Errorf("%w: %s", manifest.ErrDamaged, key)
		}
		if err != nil {
			return err
		}
		a.checked.add(object)
	}
	return nil
}
