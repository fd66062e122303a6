//go:build !linux

package objstore

func syncMany(_ string, paths []string) error { return syncEach(paths) }
