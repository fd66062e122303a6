package staging

import (
	"bytes"
	"context"
	"io"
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

// writeFile makes a file locally, since its name depends on its content, then uploads it and leaves it to the cache.
func (s *Stage) writeFile(ctx context.Context, target fileTarget, fill func(*columnar.Writer) error) (file manifest.File, err error) {
	local := &localFile{ctx: ctx, stage: s}
	if s.Cache == 0 {
		local.room = smallFileBytes
	}
	uploaded := false
	defer func() {
		if local.file == nil {
			return
		}
		_ = local.file.Close() // the upload has read back what matters
		if uploaded {
			s.cache.Adopt(file.Key, local.file.Name(), file.Size)
		} else {
			_ = os.Remove(local.file.Name())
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
	file.Tag, err = s.Store.Put(ctx, file.Key, local.content())
	uploaded = err == nil
	return file, err
}

// smallFileBytes is a file that is not worth putting on disk, unless the cache is to keep it.
const smallFileBytes = 1 << 20

// localFile stays in memory for as long as it fits its room.
type localFile struct {
	ctx   context.Context
	stage *Stage
	room  int
	head  []byte
	file  *os.File
	size  int64
}

func (l *localFile) Write(data []byte) (n int, err error) {
	switch {
	case l.file == nil && len(l.head)+len(data) <= l.room:
		l.head = append(l.head, data...)
	case l.stage.Retry == nil:
		err = l.writeDraft(data)
	default:
		err = l.stage.Retry(l.ctx, func() error { return l.writeDraft(data) })
	}
	if err != nil {
		return 0, err
	}
	l.size += int64(len(data))
	return len(data), nil
}

// writeDraft can be repeated after an error.
func (l *localFile) writeDraft(data []byte) (err error) {
	if l.file == nil {
		if l.file, err = l.stage.Store.Draft(l.stage.Dir); err != nil {
			return err
		}
	}
	if _, err := l.file.WriteAt(l.head, 0); err != nil {
		return err
	}
	l.head = nil
	_, err = l.file.WriteAt(data, l.size)
	return err
}

func (l *localFile) content() io.ReadSeeker {
	if l.file != nil {
		return l.file
	}
	return bytes.NewReader(l.head)
}
