package postgres

import (
	"slices"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// subject names a relation in a sentence about its table.
func subject(r *relation) string {
	if r.OID == r.Root {
		return "it"
	}
	return "its partition " + r.fullName()
}

// unreadable says why a snapshot cannot read the whole table.
func (d *describer) unreadable(t *tree, table *source.Table) *problem.Error {
	root, user := t.root(), quoteName(d.user)
	switch {
	case !root.SchemaUsable:
		return problem.New("user %s may not use its schema", d.user).
			WithTry("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s;", quoteName(root.Schema), user, root.SQLName)
	case !root.Selectable:
		return problem.New("user %s has no privilege to read it", d.user).WithTry("GRANT SELECT ON %s TO %s;", root.SQLName, user)
	case root.RowSecurity:
		return problem.New("row-level security would hide rows from user %s", d.user).WithTry("ALTER ROLE %s BYPASSRLS;", user)
	case len(table.Columns) == 0:
		return problem.New("it has no column to export").WithTry("add a column, or exclude the table")
	case !utf8.ValidString(root.SQLName) || slices.ContainsFunc(t.attributes, func(a *attribute) bool { return !utf8.ValidString(a.Name) }):
		return problem.New("its name or a column's is not UTF-8").WithTry("rename it")
	}
	for _, r := range t.leaves() {
		switch {
		case r.Kind == "f":
			return problem.New("%s is a foreign table, which no snapshot covers", subject(r)).WithTry("detach that partition")
		case r.Unlogged && (d.replica || !d.options.SnapshotOnly):
			return problem.New("%s is unlogged, so its rows are not in the WAL", subject(r)).WithTry("ALTER TABLE %s SET LOGGED;", r.SQLName)
		}
	}
	return nil
}

// unsafeToPublish says why the stream could not identify the table's rows, which mostly means that the server would
// refuse the application's UPDATE and DELETE.
func (d *describer) unsafeToPublish(t *tree, table *source.Table) *problem.Error {
	root := t.root()
	if root.partitioned() && table.Key == nil {
		return problem.New("it is partitioned and has no usable primary key, so publishing it would make your UPDATEs fail in a new partition").
			WithTry("ALTER TABLE %s ADD PRIMARY KEY (...); with the partition columns, neither deferrable nor generated", root.SQLName)
	}
	identified := t.leaves()
	if root.partitioned() && d.publication.ViaRoot {
		identified = append(identified, root)
	}
	for _, r := range identified {
		if unfit := d.unidentified(r, t, table); unfit != nil {
			return unfit
		}
	}
	return nil
}

func (d *describer) unidentified(r *relation, t *tree, table *source.Table) *problem.Error {
	const harm = ", and publishing it would make your UPDATEs fail"
	const tryFull, tryDefault = "ALTER TABLE %s REPLICA IDENTITY FULL;", "ALTER TABLE %s REPLICA IDENTITY DEFAULT;"
	key := r.identityKey()
	switch {
	case r.Identity == identityFull:
		if d.serverVersion.major < 18 || len(table.Omitted) == 0 {
			return nil
		}
		unfit := problem.New("%s has replica identity FULL and the unpublished generated column %s"+harm, subject(r), table.Omitted[0].Name)
		if r.primary != nil {
			return unfit.WithTry(tryDefault, r.SQLName)
		}
		return unfit.WithTry("ALTER TABLE %s ADD PRIMARY KEY (...), REPLICA IDENTITY DEFAULT;", r.SQLName)
	case key == nil && r.primary != nil:
		return problem.New("%s has no replica identity"+harm, subject(r)).WithTry(tryDefault, r.SQLName)
	case key == nil && r.deferrableKey:
		return problem.New("%s has a deferrable primary key, which is no replica identity"+harm, subject(r)).WithTry(tryFull, r.SQLName)
	case key == nil:
		return problem.New("%s has no primary key"+harm, subject(r)).WithTry(tryFull, r.SQLName)
	case positionsOf(key.Columns, table.Columns) == nil:
		unfit := problem.New("%s has a generated column in its key, which the server does not stream", subject(r))
		if d.serverVersion.major >= 18 {
			return unfit.WithTry("ALTER PUBLICATION %s SET (publish_generated_columns = stored);", d.publication.sqlName)
		}
		return unfit.WithTry(tryFull, r.SQLName)
	case !containsAll(key.Columns, t.key().Columns):
		return problem.New("%s has a replica identity that lacks columns of the primary key", subject(r)).WithTry(tryDefault, r.SQLName)
	}
	return nil
}

func containsAll[T comparable](set, items []T) bool {
	has := make(map[T]bool, len(set))
	for _, item := range set {
		has[item] = true
	}
	return !slices.ContainsFunc(items, func(item T) bool { return !has[item] })
}

// unpublished says why the publication does not carry all of the table's changes, unless Publish can mend that.
func (d *describer) unpublished(t *tree) *problem.Error {
	p, root := d.publication, t.root()
	if p.exists() && !p.AllOperations {
		return problem.New("publication %s leaves out some kinds of change", p.name).
			WithTry("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", p.sqlName)
	}
	for _, r := range t.relations {
		if m := p.members[r.OID]; m != nil && m.Filtered {
			return problem.New("publication %s has a row filter or column list for %s", p.name, r.fullName()).
				WithTry("%s %s", p.alterStatement("DROP", []string{r.SQLName}), p.addStatement([]string{r.SQLName}))
		}
	}
	membership, _ := p.membership(root)
	switch {
	case membership != "":
		return nil
	case p.adopted():
		return problem.New("it is not in publication %s, which lakefeed did not make and does not alter", p.name).
			WithTry("%s", p.addStatement([]string{root.SQLName}))
	case !root.Owned:
		// A publication is created once for all tables, under a name that depends on the lake's location.
		remedy := "create the publication as lakefeed preflight shows"
		if p.exists() {
			remedy = p.addStatement([]string{root.SQLName})
		}
		return problem.New("user %s does not own it, and only an owner can publish a table", d.user).
			WithTry("as a superuser: %s (or GRANT %s TO %s;)", remedy, root.Owner, quoteName(d.user))
	}
	return nil
}
