package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// A value of regclass or its kin is an oid that prints as the object's name, so its text changes when the object is
// renamed or dropped. Only a read of the table could tell which objects it names, so all of that kind count.

// objectKind is a type that prints names, and the catalog that has the objects.
type objectKind struct{ printer, catalog string }

// objectKinds is by the oid of a column's type.
var objectKinds = map[uint32]objectKind{
	24: {"regproc", "pg_proc"}, 2202: {"regprocedure", "pg_proc"}, 2203: {"regoper", "pg_operator"}, 2204: {"regoperator", "pg_operator"},
	2205: {"regclass", "pg_class"}, 2206: {"regtype", "pg_type"}, 3734: {"regconfig", "pg_ts_config"}, 3769: {"regdictionary", "pg_ts_dict"},
	4089: {"regnamespace", "pg_namespace"}, 4096: {"regrole", "pg_roles"}, 4191: {"regcollation", "pg_collation"},
	pgtype.ACLItemOID: {"regrole", "pg_roles"},
}

// objects is a table expression of oids and names. It leaves out those that come and go all the time.
func (k objectKind) objects() string {
	return fmt.Sprintf(`(SELECT oid, oid::%s::text AS name FROM %s) objects WHERE name !~ '^pg_(temp|toast)'`, k.printer, k.catalog)
}

// holdsNames reports whether each value, or each element, of the type is an object's name.
func (t columnType) holdsNames() bool {
	_, ok := objectKinds[t.base]
	return ok && t.base != pgtype.ACLItemOID
}

// namesNothing recognises what is printed for an oid that no object has.
func namesNothing(value []byte) bool { return len(bytes.Trim(value, "-0123456789")) == 0 }

// nameHistory has digests of the names of users' objects of one kind: of all, of all but the newest, and so on. If
// one history has the first digest of another, objects have only been created since.
type nameHistory []string

// maxCreations is how many objects may be created between two descriptions without costing a reload.
const maxCreations = 32

func (h nameHistory) extends(earlier nameHistory) bool {
	return len(earlier) > 0 && slices.Contains(h, earlier[0])
}

// namingTypes lists the types that print names in tables that can be exported. A table outside the publication needs no
// history, since it is loaded anew when it joins.
func (d *describer) namingTypes(trees []*tree) (oids []uint32) {
	used := typeSet{}
	for _, t := range trees {
		if membership, _ := d.publication.membership(t.root()); membership != "" || d.options.SnapshotOnly {
			for _, a := range t.attributes {
				used.include(a.Type, d.types)
			}
		}
	}
	for oid := range objectKinds {
		if used[oid] != nil {
			oids = append(oids, oid)
		}
	}
	return oids
}

// loadHistories gives one for each of these keys of objectKinds. Each costs a scan of a catalog.
func loadHistories(ctx context.Context, q querier, types []uint32) (map[uint32]nameHistory, error) {
	histories := map[uint32]nameHistory{}
	for _, oid := range types {
		var sums []string
		err := q.QueryRow(ctx, fmt.Sprintf(`SELECT ARRAY(
			SELECT (sum(hashtextextended(name, oid::int8)) OVER (ORDER BY oid))::text FROM %s AND oid >= 16384
			ORDER BY oid DESC LIMIT %d)`, objectKinds[oid].objects(), maxCreations)).Scan(&sums)
		if err != nil {
			return nil, err
		}
		if len(sums) < maxCreations {
			sums = append(sums, "0") // of no objects
		}
		for _, sum := range sums {
			histories[oid] = append(histories[oid], digest(sum))
		}
	}
	return histories, nil
}

// loadNames makes the names that these types print a part of their spelling, and lists them for the watch.
func (c *catalog) loadNames(ctx context.Context, q querier, types []uint32) (err error) {
	if c.histories, err = loadHistories(ctx, q, types); err != nil {
		return err
	}
	c.names = map[string]bool{}
	for oid, history := range c.histories {
		c.types[oid].Spelling = history[:1]
		var names []string
		if err := q.QueryRow(ctx, "SELECT ARRAY(SELECT name FROM "+objectKinds[oid].objects()+")").Scan(&names); err != nil {
			return err
		}
		for _, name := range names {
			c.names[labelDigest(name)] = true
		}
	}
	return nil
}
