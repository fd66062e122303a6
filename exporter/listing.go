package exporter

import (
	"context"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// listFolders returns the objects below each of some top folders. For many, one listing of the lake is cheaper.
func listFolders(ctx context.Context, store objstore.Store, folders []string) (map[string][]objstore.Object, error) {
	const manyFolders = 200
	listing := map[string][]objstore.Object{}
	if len(folders) > manyFolders {
		objects, err := store.List(ctx, "")
		for _, object := range objects {
			folder, _, _ := strings.Cut(object.Key, "/")
			listing[folder] = append(listing[folder], object)
		}
		return listing, err
	}
	var mu sync.Mutex
	err := requestEach(ctx, folders, func(ctx context.Context, folder string) error {
		objects, err := store.List(ctx, folder+"/")
		mu.Lock()
		defer mu.Unlock()
		listing[folder] = objects
		return err
	})
	return listing, err
}

// tableFolders returns the folders of a lake's tables, and the names of those tables.
func tableFolders(m *manifest.Manifest) (folders, names []string) {
	for name, entry := range m.Tables {
		if entry.Path != "" {
			folders, names = append(folders, entry.Path), append(names, name)
		}
	}
	return folders, names
}

// listCache holds file lists, which never change. It is safe for concurrent use.
type listCache struct {
	store objstore.Store
	lists *lru.Cache[string, *manifest.FileList]
	// lost has the keys of feed lists that are damaged or have a file that is.
	lost sync.Map
}

func newListCache(store objstore.Store) *listCache {
	const capacity = 16384
	lists, _ := lru.New[string, *manifest.FileList](capacity) // the size is valid
	return &listCache{store: store, lists: lists}
}

func (c *listCache) load(ctx context.Context, key string) (*manifest.FileList, error) {
	if key == "" {
		return &manifest.FileList{}, nil
	}
	if list, ok := c.lists.Get(key); ok {
		return list, nil
	}
	list, err := manifest.LoadFileList(ctx, c.store, key)
	if err == nil {
		c.remember(list)
	}
	return list, err
}

func (c *listCache) remember(list *manifest.FileList) { c.lists.Add(list.Key, list) }

// forgetReplaced forgets the lists that a table no longer has, which would otherwise fill the cache with every commit.
func (c *listCache) forgetReplaced(old, now *manifest.Table) {
	if old == nil {
		return
	}
	kept := listKeys(now)
	for _, key := range listKeys(old) {
		if !slices.Contains(kept, key) {
			c.lists.Remove(key)
		}
	}
}

func (c *listCache) isLost(key string) bool {
	_, lost := c.lost.Load(key)
	return lost
}

// listKeys returns the keys of all file lists that an entry refers to.
func listKeys(entry *manifest.Table) []string {
	keys := []string{entry.Parts, entry.Overlay, entry.Base.Parts, entry.Current.Parts}
	if entry.Staged != nil {
		keys = append(keys, entry.Staged.Parts)
	}
	if entry.Feed != nil {
		for _, list := range entry.Feed.Lists {
			keys = append(keys, list.Key)
		}
	}
	return without(keys, "")
}

// icebergSnapshots returns those of an entry's table and feed.
func icebergSnapshots(entry *manifest.Table) []manifest.Iceberg {
	if entry.Feed != nil {
		return []manifest.Iceberg{entry.Iceberg, entry.Feed.Iceberg}
	}
	return []manifest.Iceberg{entry.Iceberg}
}
