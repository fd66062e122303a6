package postgres

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/lakefeed/lakefeed/manifest"
)

// watch catches what comes, is used by rows and goes between two descriptions of a table, neither of which shows it.
// It need not outlive the process: a commit follows a Discover, and a stream that starts again meets the same rows.
type watch struct {
	mu  sync.Mutex
	met map[sighting]bool
	// lost has, by table, a mark of the last time that something it met went away.
	lost map[uint32]string
}

// sighting is a partition, or the labelDigest of an enum label or a name, that the stream met and the table's
// description lacked.
type sighting struct {
	table, partition uint32
	label            string
}

func (s sighting) isIn(c *catalog) bool {
	now, ok := c.byID[formatOID(s.table)]
	hasLabel := func(column manifest.SourceColumn) bool { return slices.Contains(typeOf(&column).spelling, s.label) }
	return ok && (c.names[s.label] || slices.Contains(oidsOf(now.tree.relations), s.partition) || slices.ContainsFunc(now.table.Columns, hasLabel))
}

func (w *watch) add(s sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.met == nil {
		w.met, w.lost = map[sighting]bool{}, map[uint32]string{}
	}
	w.met[s] = true
}

func (w *watch) sightings() []sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.met))
}

// noteLosses reports whether a catalog lacks anything that was met before it was read.
func (w *watch) noteLosses(earlier []sighting, c *catalog) (found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range earlier {
		if !s.isIn(c) {
			delete(w.met, s)
			w.lost[s.table], found = rand.Text(), true
		}
	}
	return found
}

func (w *watch) lastLoss(table uint32) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lost[table]
}
