package simulation

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// lake is the store and the catalog, with what the checks remember of them. The world's lock guards it.
type lake struct {
	*reader
	manifest *manifest.Manifest
	catalog  map[string]registration
	// lastGood has each table's rows as of the last commit at which it was active.
	lastGood map[string][]string
	// needed has the files that the manifest or the catalog refers to: true for those that queries read, and false
	// for those that are only copied. releasedAt says when queries last came to a file.
	needed     map[string]bool
	releasedAt map[string]time.Time
	// erasingAt is the last time at which the manifest lifted the retention.
	erasingAt time.Time
	folders   map[string]*copyFolder
	// unsynced has the keys whose last write a power cut could undo, with the process that made it.
	unsynced map[string]*process
}

// copyFolder is a base or current folder.
type copyFolder struct {
	// versions has the contents that commits have called for, in order, and shown is the latest that a reader has met.
	versions []string
	shown    int
	// lateWrite is when a stalled writer last wrote to it, and wrongSince is set while that has spoiled it.
	lateWrite, wrongSince time.Time
}

func newLake() *lake {
	return &lake{
		reader: newReader(memstore.New()), catalog: map[string]registration{}, lastGood: map[string][]string{},
		releasedAt: map[string]time.Time{}, folders: map[string]*copyFolder{}, unsynced: map[string]*process{},
	}
}

// lakeClient is one process's access to the store. It checks the lake after each write.
type lakeClient struct {
	objstore.Store
	*process
}

func (c *lakeClient) write(key string, do func(context.Context) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := do(context.Background()); err != nil {
		return err
	}
	if folder := path.Dir(key); c.lake.folders[folder] != nil {
		c.check(c.checkFolder(folder))
		c.check(c.checkWriteOrder(key))
	}
	c.lake.unsynced[key] = c.process
	return nil
}

func (c *lakeClient) Sync(context.Context) error {
	c.locked(func() { maps.DeleteFunc(c.lake.unsynced, func(_ string, by *process) bool { return by == c.process }) })
	return nil
}

// checkWriteOrder demands that a guard is on disk before its folder changes, and the changes before it goes.
func (c *lakeClient) checkWriteOrder(key string) error {
	_, unguarded := c.lake.glob(path.Dir(key))
	for other, by := range c.lake.unsynced {
		if by != c.process || path.Dir(other) != path.Dir(key) || !c.pausedUntil.IsZero() {
			continue
		}
		if isGuard(other) && !isGuard(key) && !unguarded || isGuard(key) && !isGuard(other) && unguarded {
			return fmt.Errorf("%s wrote %s before %s was on disk", c.name, key, other)
		}
	}
	return nil
}

func isGuard(key string) bool { return strings.Contains(key, "refreshing") }

func (c *lakeClient) Put(_ context.Context, key string, body io.ReadSeeker) (tag string, err error) {
	err = c.write(key, func(ctx context.Context) error {
		tag, err = c.Store.Put(ctx, key, body)
		return err
	})
	return tag, err
}

func (c *lakeClient) Copy(_ context.Context, from, to string) error {
	return c.write(to, func(ctx context.Context) error { return c.Store.Copy(ctx, from, to) })
}

func (c *lakeClient) Swap(_ context.Context, key string, data []byte, expected objstore.Version) (version objstore.Version, err error) {
	err = c.write(key, func(ctx context.Context) error {
		_, before, _ := c.Get(ctx, key) // it may be absent
		if version, err = c.Store.Swap(ctx, key, data, expected); err == nil && key == manifest.Key && version != before {
			c.check(c.committed(data))
		}
		return err
	})
	return version, err
}

// Delete removes one key at a time, as S3 may.
func (c *lakeClient) Delete(_ context.Context, keys ...string) error {
	for _, key := range keys {
		err := c.write(key, func(ctx context.Context) error {
			released, was := c.lake.releasedAt[key]
			if _, needed := c.lake.needed[key]; needed {
				c.failLocked("%s deleted %s, which the manifest or the catalog needs", c.name, key)
			} else if age := time.Since(released); was && age < c.settings.Storage.Retention && released.After(c.lake.erasingAt) {
				c.failLocked("%s deleted %s only %v after its last use", c.name, key, age)
			}
			return c.Store.Delete(ctx, key)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *lakeClient) committed(data []byte) error {
	m, err := manifest.Parse(data, manifest.Key)
	if err != nil {
		return err
	}
	l, old := c.lake, c.lake.manifest
	l.manifest = m
	c.note("%s stores commit %d, %s at %s", c.name, m.Commit, m.Phase, m.Source.Position)
	if err := l.trackNeeds(); err != nil {
		return err
	}
	for _, entry := range m.Tables {
		for name, content := range l.copiesOf(entry) {
			if l.folders[name] == nil {
				l.folders[name] = &copyFolder{versions: []string{""}}
			}
			if folder := l.folders[name]; folder.versions[len(folder.versions)-1] != content {
				folder.versions = append(folder.versions, content)
			}
		}
	}
	return c.checkCommit(old, m)
}

// trackNeeds works out the files that the manifest and the catalog need, and checks that the new ones exist.
func (l *lake) trackNeeds() error {
	needed := map[string]bool{}
	for name, entry := range l.manifest.Tables {
		lists := map[string]bool{entry.Base.Parts: false, entry.Current.Parts: false}
		if entry.Staged != nil {
			lists[entry.Staged.Parts] = false
		}
		for _, e := range []*manifest.Table{entry, l.catalog[name].entry} {
			if e == nil {
				continue
			}
			for _, key := range append(feedLists(e), e.Parts, e.Overlay) {
				lists[key] = true
			}
			for _, key := range icebergKeys(e) {
				needed[key] = true
			}
		}
		for key, queried := range lists {
			list, err := l.list(key)
			if err != nil {
				return err
			}
			needed[key] = false
			for _, file := range slices.Concat(list.Data, list.Deletes) {
				needed[file.Key] = needed[file.Key] || queried
			}
		}
	}
	delete(needed, "")
	for key := range needed {
		if _, known := l.needed[key]; known {
			continue
		}
		if err := l.store.ReadAt(context.Background(), key, nil, 0); err != nil {
			return fmt.Errorf("the manifest or the catalog needs a missing file: %w", err)
		}
		if l.unsynced[key] != nil {
			return fmt.Errorf("the manifest needs %s, which is not on disk", key)
		}
	}
	for key, queried := range l.needed {
		if queried && !needed[key] {
			l.releasedAt[key] = time.Now()
		}
	}
	if l.needed = needed; l.manifest.Erasing {
		l.erasingAt = time.Now()
	}
	return nil
}

func icebergKeys(entry *manifest.Table) []string {
	keys := append([]string{entry.MetadataKey}, entry.Objects...)
	if entry.Feed != nil {
		keys = append(append(keys, entry.Feed.MetadataKey), entry.Feed.Objects...)
	}
	return keys
}

// copiesOf gives the content that a table's base and current folders should have, as the tags of their files.
func (l *lake) copiesOf(entry *manifest.Table) map[string]string {
	content := func(listKey string) string {
		var tags []string
		for _, file := range l.lists[listKey].Data {
			tags = append(tags, file.Tag)
		}
		slices.Sort(tags)
		return strings.Join(tags, " ")
	}
	if entry.Path == "" {
		return nil
	}
	return map[string]string{manifest.BaseFolder(entry.Path): content(entry.Base.Parts), manifest.CurrentFolder(entry.Path): content(entry.Current.Parts)}
}

// glob lists a folder as a reader does. It reports false if the reader would fail on the guard.
func (l *lake) glob(folder string) (content string, readable bool) {
	objects, _ := l.store.List(context.Background(), folder+"/") // the name is valid
	var tags []string
	for _, object := range objects {
		if isGuard(object.Key) {
			return "", false
		}
		if strings.HasSuffix(object.Key, ".parquet") {
			tags = append(tags, object.Tag)
		}
	}
	slices.Sort(tags)
	return strings.Join(tags, " "), true
}

// checkFolder demands one commit's files or the guard. Writes to these folders cannot be conditional, so one that a
// stalled writer lets go late may break this until the folder is mended.
func (c *lakeClient) checkFolder(name string) error {
	const lateWriteMatters = 30 * time.Second
	folder := c.lake.folders[name]
	if c.stalled() {
		folder.lateWrite = time.Now()
	}
	content, readable := c.lake.glob(name)
	later := slices.Index(folder.versions[folder.shown:], content)
	switch {
	case !readable || later >= 0:
		if !folder.wrongSince.IsZero() {
			c.longestSpoil = max(c.longestSpoil, time.Since(folder.wrongSince))
		}
		if folder.wrongSince = (time.Time{}); readable {
			folder.shown += later
		}
	case !folder.wrongSince.IsZero():
	case time.Since(folder.lateWrite) < lateWriteMatters:
		c.note("a late write has spoiled %s", name)
		c.seen["a folder that a late write has spoiled"]++
		folder.wrongSince = time.Now()
	default:
		return fmt.Errorf("%s left %s without a guard and with [%s], which is none of %q", c.name, name, content, folder.versions[folder.shown:])
	}
	return nil
}

func (l *lake) wasSpoiled() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(l.folders)), func(f *copyFolder) bool { return !f.lateWrite.IsZero() })
}
