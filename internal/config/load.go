package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// DefaultFile is read when the command line names no other.
const DefaultFile = "lakefeed.yml"

// Sections is a set of a file's top-level keys.
type Sections uint16

// The sections.
const (
	SourceSection Sections = 1 << iota
	StorageSection
	ReplicationSection
	FlushSection
	StateSection
	TablesSection
	ProfilesSection
	CatalogSection
	ChangesSection
	MonitorSection

	AllSections = MonitorSection<<1 - 1
)

// Has reports whether s holds any of the others.
func (s Sections) Has(others Sections) bool { return s&others != 0 }

// sections is in reading order: one may look at those before it.
var sections = []struct {
	id   Sections
	key  string
	read func(value, *Config)
}{
	{SourceSection, "source", readSource},
	{StorageSection, "storage", readStorage},
	{ReplicationSection, "replication", readReplication},
	{FlushSection, "flush", readFlush},
	{StateSection, "state", readState},
	{TablesSection, "tables", readTables},
	{ProfilesSection, "profiles", readProfiles},
	{CatalogSection, "catalog", readCatalog},
	{ChangesSection, "changes", readChanges},
	{MonitorSection, "monitor", readMonitor},
}

var operations = []string{"insert", "update", "delete", "truncate"}

// Default has every default, and neither a source nor a lake.
func Default() *Config {
	return &Config{
		Source:   Source{MaxConns: 8, ConnectTimeout: 10 * time.Second},
		Storage:  Storage{Base: true, Current: true, Retention: 2 * time.Hour, Compression: "zstd"},
		Flush:    Flush{Interval: 30 * time.Second, FoldInterval: time.Hour},
		State:    State{Path: ".lakefeed", Memory: 512 << 20, Cache: 10 << 30},
		Profiles: Profiles{SyncInterval: 5 * time.Minute},
		Catalog:  manifest.Catalog{Format: manifest.IcebergFormat},
		Changes:  Changes{Operations: slices.Clone(operations), Retention: 7 * day},
	}
}

// Load reads a file. The variables of the required sections must be set, and source and storage must be present if
// they are required. Any other section with an unset variable is left as in Default.
func Load(path string, required Sections) (*Config, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Usage("there is no configuration file %s", path).
			WithTry("--config FILE, or --source URL --to DIR with no file")
	}
	if err != nil {
		return nil, problem.Usage("read the configuration: %w", err)
	}
	return Parse(path, text, required)
}

// Parse is Load for a file's text; name is for errors.
func Parse(name string, text []byte, required Sections) (*Config, error) {
	root, err := parseYAML(name, text)
	if err != nil {
		return nil, err
	}
	return read(root, required)
}

func read(root value, required Sections) (*Config, error) {
	keys := []string{"hash_key"}
	for _, section := range sections {
		keys = append(keys, section.key)
	}
	root.allow(keys...)

	file, c := root.file, Default()
	for _, section := range sections {
		v := root.get(section.key)
		mayBeAbsent := !required.Has(section.id)
		if file.err != nil || mayBeAbsent && !v.present() && section.id.Has(SourceSection|StorageSection) {
			continue
		}
		next := *c
		section.read(v, &next)
		if mayBeAbsent && errors.Is(file.err, errUnset) {
			file.err = nil
			continue
		}
		*c = next
	}
	if file.err != nil {
		return nil, file.err
	}
	return c, nil
}

// Flags stand in for a file.
type Flags struct {
	// Source is a database URL, To a folder or s3://bucket/prefix, and Glue a Glue database.
	Source, To, Glue string
}

// FromFlags is Load for the file that the flags stand for.
func FromFlags(flags Flags, required Sections) (*Config, error) {
	switch {
	case flags.Source == "" && required.Has(SourceSection):
		return nil, problem.Usage("--source is missing").WithTry("--source postgresql://USER@HOST/DATABASE, or --config FILE")
	case flags.To == "" && required.Has(StorageSection):
		return nil, problem.Usage("--to is missing").WithTry("--to DIR or --to s3://BUCKET/PREFIX, or --config FILE")
	}
	root := value{file: &document{}, node: mappingNode()}
	root.file.root = root.node
	if flags.Source != "" {
		kind := kindOfURL(flags.Source)
		if kind == "" {
			return nil, problem.Usage("--source is not a PostgreSQL or MySQL URL").
				WithTry("postgresql://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE")
		}
		root.set("source", mappingNode(textNode(string(kind)), textMapping("url", flags.Source)))
	}
	if location, isS3 := strings.CutPrefix(flags.To, "s3://"); isS3 {
		bucket, prefix, _ := strings.Cut(location, "/")
		root.set("storage", textMapping("type", "s3", "bucket", bucket, "prefix", prefix))
	} else if flags.To != "" {
		root.set("storage", textMapping("path", flags.To))
	}
	if flags.Glue != "" {
		root.set("catalog", textMapping("database", flags.Glue))
	}
	c, err := read(root, required)
	if err == nil {
		c.FromFlags = true
	}
	return c, err
}

// flagOfSection names the flag in errors about a file that flags stand for.
var flagOfSection = map[string]string{"source": "--source", "storage": "--to", "catalog": "--glue", "state": "--to"}

// folder resolves a path against the working directory, and ~ against the home folder.
func (v value) folder(fallback string) string {
	path := v.text(fallback)
	if path == "" {
		return ""
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		v.check(err)
		path = home + path[1:]
	}
	path, err := filepath.Abs(path)
	v.check(err)
	return path
}
