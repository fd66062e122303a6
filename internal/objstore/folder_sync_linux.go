package objstore

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncMany syncs the whole file system in one call if there are many paths. With few it does not, since that would
// also wait for all that others have written there.
func syncMany(root string, paths []string) error {
	const manyPaths = 256
	if len(paths) < manyPaths {
		return syncEach(paths)
	}
	folder, err := os.Open(root)
	if isAbsent(err) {
		return syncEach(paths)
	}
	if err != nil {
		return err
	}
	defer discard(folder)
	return unix.Syncfs(int(folder.Fd()))
}
