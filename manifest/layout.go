package manifest

import (
	"fmt"
	"strings"
)

// Objects at the root of a lake. No table's folder begins with an underscore.
const (
	Key               = "manifest.json"
	ControlFolder     = "_lakefeed/"
	LeaseKey          = ControlFolder + "lease.json"
	ProjectionKey     = ControlFolder + "projection.json"
	CatalogKey        = ControlFolder + "catalog.json"
	RequestsFolder    = ControlFolder + "requests/"
	RepliesFolder     = ControlFolder + "replies/"
	CheckpointsFolder = ControlFolder + "checkpoints/"
)

// DataFolder holds a table's immutable Parquet files.
func DataFolder(tablePath string) string { return tablePath + "/data" }

// MetadataFolder holds a table's file lists and Iceberg metadata.
func MetadataFolder(tablePath string) string { return tablePath + "/metadata" }

// BaseFolder holds copies of the parts of a table's last snapshot.
func BaseFolder(tablePath string) string { return tablePath + "/base" }

// CurrentFolder holds copies of the parts of the last full fold.
func CurrentFolder(tablePath string) string { return tablePath + "/current" }

// FeedPath is the root of a table's change feed, with data and metadata folders of its own.
func FeedPath(tablePath string) string { return tablePath + "/changes" }

const maxFolderLength = 120

// TablePath chooses a table's folder: its name if that is safe in keys, URLs and globs on every file system, and
// otherwise a safe form of it with a hash of the name. Upper case counts as unsafe only where taken reports that
// another table has the same folder in lower case.
func TablePath(name string, taken func(lowerCasePath string) bool) string {
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '.' {
			return r
		}
		return '_'
	}, name)
	// Readers skip folders that begin with these.
	safe = strings.TrimLeft(safe, "_.")
	if safe == name && len(safe) <= maxFolderLength && !strings.EqualFold(safe, Key) && !taken(strings.ToLower(safe)) {
		return safe
	}
	return fmt.Sprintf("%.*s-%.8s", maxFolderLength, safe, Hash([]byte(name)))
}
