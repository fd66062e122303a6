package exporter

import (
	"cmp"
	"strings"

	"github.com/lakefeed/lakefeed/catalog"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// namer gives tables folders and Glue names that no other table of the lake has.
type namer struct {
	defaultSchema string
	feeds         bool
	folders       map[string]bool
	catalogNames  map[string]string
}

func newNamer(m *manifest.Manifest, defaultSchema string, feeds bool) *namer {
	n := &namer{defaultSchema: defaultSchema, feeds: feeds, folders: map[string]bool{}, catalogNames: map[string]string{}}
	for name, entry := range m.Tables {
		n.folders[strings.ToLower(entry.Path)] = true
		if entry.HasData() || entry.Status == manifest.Loading {
			n.claim(name, entry.CatalogName)
		}
	}
	return n
}

func (n *namer) namesFor(catalogName string) []string {
	if n.feeds {
		return []string{catalogName, catalogName + manifest.FeedSuffix}
	}
	return []string{catalogName}
}

func (n *namer) claim(table, catalogName string) {
	for _, name := range n.namesFor(catalogName) {
		n.catalogNames[name] = table
	}
}

// name sets an entry's folder and Glue name, unless it has them.
func (n *namer) name(entry *manifest.Table, table *manifest.SourceTable) error {
	name := table.FullName()
	catalogName := cmp.Or(entry.CatalogName, catalog.TableName(table.Schema, table.Name, n.defaultSchema))
	for _, wanted := range n.namesFor(catalogName) {
		if owner, taken := n.catalogNames[wanted]; taken && owner != name {
			return problem.Usage("%s and %s would both be the Glue table %s", owner, name, wanted).
				WithTry("rename one of them, or add one to tables.exclude")
		}
	}
	n.claim(name, catalogName)
	entry.CatalogName = catalogName
	if entry.Path == "" {
		entry.Path = manifest.TablePath(name, func(folder string) bool { return n.folders[folder] })
		n.folders[strings.ToLower(entry.Path)] = true
	}
	return nil
}
