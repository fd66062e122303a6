package postgres

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// fingerprint holds the traces that DDL leaves in the catalog, even when it is undone before anyone looks.
type fingerprint struct {
	// Membership differs each time that the table joins the publication, and is empty outside it.
	Membership string `json:"m,omitempty"`
	// Listed is set if the publication names the table, which keeps it from becoming unlogged.
	Listed bool `json:"l,omitempty"`
	// ViaRoot is set if the stream leaves out the TRUNCATE of a partition.
	ViaRoot    bool `json:"v,omitempty"`
	LastColumn int  `json:"n"`
	// Columns changes whenever any column is altered in any way.
	Columns        string `json:"c"`
	MisfitDefaults []int  `json:"d,omitempty"`
	// Constraint is the primary key under identity FULL, where the stream does not show that it was gone for a while.
	Constraint uint32 `json:"k,omitempty"`
	// Lost is the watch's mark.
	Lost string `json:"x,omitempty"`
	// Names is by the types of the columns whose values are objects' names.
	Names map[uint32]nameHistory `json:"h,omitempty"`
	// Storage starts with the table itself.
	Storage []storage `json:"s"`
}

// storage is where a relation keeps its rows.
type storage struct {
	OID uint32 `json:"o"`
	// File is zero for a partitioned relation.
	File              uint32 `json:"f,omitempty"`
	Toast             uint32 `json:"t,omitempty"`
	Link              string `json:"l,omitempty"`
	AttachedWhenEmpty bool   `json:"e,omitempty"`
}

func (f *fingerprint) add(r *relation) {
	f.Storage = append(f.Storage, storage{OID: r.OID, File: r.File, Toast: r.Toast, Link: r.Link, AttachedWhenEmpty: r.AttachedWhenEmpty})
	if r.OID == r.Root && r.Identity == identityFull && r.primary != nil {
		f.Constraint = r.primary.Constraint
	}
}

func (f *fingerprint) String() string {
	text, _ := json.Marshal(f) // It has only numbers and strings.
	return string(text)
}

// fingerprintOf gives one without Storage if the text is damaged.
func fingerprintOf(table *manifest.SourceTable) *fingerprint {
	f := new(fingerprint)
	if json.Unmarshal([]byte(table.Fingerprint), f) != nil {
		return new(fingerprint)
	}
	return f
}

// Compare implements source.Source. What it cannot prove harmless is Rewritten.
func (*Source) Compare(known *manifest.SourceTable, now *source.Table) source.Drift {
	return compare(known, &now.SourceTable)
}

// compare goes by each column's Detail, so it ignores a Type that the exporter has chosen.
func compare(known, now *manifest.SourceTable) source.Drift {
	if known.ID != now.ID {
		return source.Drift{Kind: source.Rewritten, Reason: "another table has taken its name"}
	}
	if known.Fingerprint == now.Fingerprint && slices.Equal(known.Key, now.Key) &&
		slices.EqualFunc(known.Columns, now.Columns, func(a, b manifest.SourceColumn) bool {
			return a.ID == b.ID && a.Name == b.Name && a.Detail == b.Detail
		}) {
		return source.Drift{}
	}
	c := comparison{known: known, now: now, was: fingerprintOf(known), is: fingerprintOf(now), history: newHistory(known, now)}
	if reason := cmp.Or(c.streamDrift(), c.keyDrift(), c.typeDrift(), c.storageDrift(), c.additionDrift()); reason != "" {
		return source.Drift{Kind: source.Rewritten, Reason: reason}
	}
	for _, column := range c.history {
		switch {
		case column.was == nil:
			return source.Drift{Kind: source.Reshaped, Reason: "column " + column.is.Name + " was added"}
		case column.is == nil:
			return source.Drift{Kind: source.Reshaped, Reason: "column " + column.was.Name + " was dropped"}
		case column.was.Name != column.is.Name:
			return source.Drift{Kind: source.Reshaped, Reason: "column " + column.was.Name + " was renamed to " + column.is.Name}
		}
	}
	return source.Drift{}
}

// Each method of a comparison gives a reason to reload, or none.
type comparison struct {
	known, now *manifest.SourceTable
	was, is    *fingerprint
	history    history
}

func (c *comparison) streamDrift() string {
	switch {
	case len(c.was.Storage) == 0:
		return "its description in the manifest is damaged"
	case c.was.Membership != c.is.Membership:
		return "it left the publication, or the publication was altered"
	case c.is.Lost != "" && c.is.Lost != c.was.Lost:
		return "a partition, enum label or name that its changes used is gone"
	}
	return ""
}

func (c *comparison) keyDrift() string {
	sameColumns := slices.EqualFunc(c.known.Key, c.now.Key, func(a, b int) bool { return c.known.Columns[a].ID == c.now.Columns[b].ID })
	if !sameColumns || c.was.Constraint != 0 && c.is.Constraint != 0 && c.was.Constraint != c.is.Constraint {
		return "its key changed"
	}
	return ""
}

func (c *comparison) typeDrift() string {
	for _, column := range c.history {
		if column.was == nil || column.is == nil || column.was.Detail == column.is.Detail {
			continue
		}
		switch was, is := typeOf(column.was), typeOf(column.is); {
		case was.oid != is.oid || was.lake != is.lake:
			return "the type of column " + column.is.Name + " changed"
		case is.holdsNames() && c.is.Names[is.base].extends(c.was.Names[is.base]):
		// Inside a composite or range, the stream does not show whether a new label was used under another name.
		case !containsAll(is.spelling, was.spelling), !is.holdsLabels() && len(is.spelling) > len(was.spelling):
			return "a label, composite type or name that column " + column.is.Name + " may print has changed"
		}
	}
	return ""
}

func (c *comparison) storageDrift() string {
	before := make(map[uint32]storage, len(c.was.Storage))
	for _, s := range c.was.Storage {
		before[s.OID] = s
	}
	for _, is := range c.is.Storage {
		was, known := before[is.OID]
		delete(before, is.OID)
		switch {
		case !known && !is.AttachedWhenEmpty, known && was.Link != is.Link:
			return "a partition was attached that may hold rows"
		case was.File != is.File && c.history.grew():
			// A volatile default leaves no value in the catalog, and a new file loses that of a constant one.
			return "a column was added, and the catalog does not say what older rows hold in it"
		case known && was.File != is.File && !c.sameRows(was, is):
			return "its rows were rewritten"
		}
	}
	if len(before) > 0 {
		return errPartitionGone.Error()
	}
	return ""
}

// sameRows tells a new file from VACUUM FULL, CLUSTER or a streamed TRUNCATE from one that ALTER TABLE wrote.
func (c *comparison) sameRows(was, is storage) bool {
	switch {
	case c.is.ViaRoot:
		return false
	case was.Toast != 0 && was.Toast == is.Toast:
		return true // ALTER TABLE would have made a new TOAST table.
	}
	// With its columns untouched, only a spell as an unlogged table could have hidden changes.
	return c.was.Columns == c.is.Columns && c.is.Listed && is.Link == ""
}

func (c *comparison) additionDrift() string {
	if !c.history.grew() {
		return ""
	}
	added := 0
	for _, column := range c.history {
		if column.was != nil {
			continue
		}
		added++
		if column.is.ID <= c.was.LastColumn || slices.Contains(c.is.MisfitDefaults, column.is.ID) {
			return "column " + column.is.Name + " has values that have to be read"
		}
	}
	// The stream does not number columns, so it could pass a dropped column off as a new one.
	if c.is.LastColumn-c.was.LastColumn != added || c.history.align(c.history.newest()) == nil {
		return "columns were both dropped and added, and the stream cannot tell them apart"
	}
	return ""
}
