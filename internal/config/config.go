// Package config reads lakefeed.yml and the flags that stand in for it.
package config

import (
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

// Config is a checked configuration with its defaults filled in.
type Config struct {
	Source      Source
	Storage     Storage
	Replication Replication
	Flush       Flush
	State       State
	Tables      Tables
	Profiles    Profiles
	// Catalog has no Database unless tables are to be registered.
	Catalog manifest.Catalog
	Changes Changes
	Monitor Monitor
	// FromFlags is set if no file was read.
	FromFlags bool
}

// SourceKind is the kind of database.
type SourceKind string

// The kinds of database.
const (
	Postgres SourceKind = "postgres"
	MySQL    SourceKind = "mysql"
)

// Source is the database to export.
type Source struct {
	Kind SourceKind
	URL  string
	// Schemas are PostgreSQL schemas or MySQL databases; empty means the default one.
	Schemas        []string
	MaxConns       int
	ConnectTimeout time.Duration
	// IAMAuth signs in to RDS with a token for IAMRegion, or for the default region.
	IAMAuth   bool
	IAMRegion string
}

// Storage is where the lake lies: in Bucket if that is set, and otherwise at Path.
type Storage struct {
	Path                                       string
	Bucket, Prefix, Region, Endpoint, KMSKeyID string
	Base, Current                              bool
	Retention                                  time.Duration
	// Compression is zstd, snappy, gzip or none.
	Compression string
}

// Replication overrides the names that derive from the lake's id.
type Replication struct {
	Publication, Slot string
}

// Flush paces commits and folds.
type Flush struct {
	Interval     time.Duration
	MaxRows      int64
	FoldInterval time.Duration
}

// State is the local cache.
type State struct {
	Path   string
	Memory int64
	// Cache bounds the copies of lake files in Path, in bytes.
	Cache int64
}

// Tables scopes what is published. Patterns are valid globs.
type Tables struct {
	Include, Exclude []string
	// Tags has the patterns of each tag.
	Tags map[string][]string
	// ExcludedTags are those whose policy is exclude, in name order.
	ExcludedTags    []string
	ExcludeUntagged bool
	// Types has lake types by exact table and column name.
	Types map[string]map[string]manifest.Type
	// Columns has rules by table pattern and column pattern.
	Columns map[string]map[string]ColumnRule
	HashKey string
}

// ColumnRule is "exclude" or "hash".
type ColumnRule string

// The column rules.
const (
	ExcludeColumn ColumnRule = "exclude"
	HashColumn    ColumnRule = "hash"
)

// Profiles describes the source's grants in the manifest.
type Profiles struct {
	Enabled bool
	// Roles is empty for all roles.
	Roles        []string
	Aliases      map[string]string
	SyncInterval time.Duration
}

// Changes configures the change feed. Only implies Enabled.
type Changes struct {
	Enabled, Only bool
	// Operations are those of insert, update, delete and truncate that the feed keeps.
	Operations []string
	Retention  time.Duration
}

// Monitor serves health and metrics if Listen is set.
type Monitor struct {
	Listen string
}
