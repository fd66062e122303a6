package staging

import (
	"context"
	"fmt"
	"os"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// fileTarget says where new files go.
type fileTarget struct {
	layout         columnar.Layout
	folder, suffix string
	stamp          manifest.Stamp
	// listed has the files that the manifest lists, by hash. They are used again instead of being uploaded.
	listed map[string]*manifest.File
}

func (t *Table) dataTarget(stamp manifest.Stamp, listed []manifest.File) fileTarget {
	target := fileTarget{
		layout: t.shape.layout, folder: manifest.DataFolder(t.Path), suffix: ".parquet", stamp: stamp,
		listed: make(map[string]*manifest.File, len(listed)),
	}
	for i := range listed {
		target.listed[listed[i].Hash] = &listed[i]
	}
	return target
}

// writeFile makes a local file, since its name depends on its content, then uploads it and leaves it to the cache.
func (s *Stage) writeFile(ctx context.Context, target fileTarget, fill func(*columnar.Writer) error) (file manifest.File, err error) {
	local, err := os.CreateTemp(s.Dir, "part-")
	if err != nil {
		return file, fmt.Errorf("write a Parquet file: %w", err)
	}
	uploaded := false
	defer func() {
		_ = local.Close() // the upload has read back what matters
		if uploaded {
			s.cache.Adopt(file.Key, local.Name(), file.Size)
		} else {
			_ = os.Remove(local.Name())
		}
	}()

	writer, err := columnar.NewWriter(target.layout, local)
	if err == nil {
		err = fill(writer)
	}
	if err == nil {
		file, err = writer.Close()
	}
	if err != nil {
		return file, err
	}
	if known := target.listed[file.Hash]; known != nil {
		return *known, nil
	}
	file.Key = target.stamp.Key(target.folder, file.Hash, target.suffix)
	file.Tag, err = s.Store.Put(ctx, file.Key, local)
	uploaded = err == nil
	return file, err
}
