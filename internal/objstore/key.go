package objstore

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// CheckKeys refuses a key that could lead out of the lake, or that means different objects to different stores.
func CheckKeys(keys ...string) error {
	for _, key := range keys {
		first, _, _ := strings.Cut(key, "/")
		if !fs.ValidPath(key) || key == "." || first == scratchFolder || strings.ContainsRune(key, 0) {
			return problem.New("%q is not the key of an object inside the lake", key).
				WithTry("restore manifest.json from a backup if it was edited")
		}
	}
	return nil
}

// CheckFolder is CheckKeys for the argument of List.
func CheckFolder(folder string) error {
	if folder == "" {
		return nil
	}
	name, ok := strings.CutSuffix(folder, "/")
	if !ok {
		return fmt.Errorf("cannot list %q: without a closing slash it would match other folders", folder)
	}
	return CheckKeys(name)
}

func sortByKey(objects []Object) {
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
}
