package postgres

import (
	"bytes"
	"context"
	"fmt"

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

// digestNames gives, for each of the types that prints names, a value that changes with those of users' objects.
func digestNames(ctx context.Context, q querier, types typeSet) (map[uint32]string, error) {
	digests := map[uint32]string{}
	for oid, kind := range objectKinds {
		if types[oid] == nil {
			continue
		}
		var sum string
		err := q.QueryRow(ctx, "SELECT concat(sum(hashtextextended(name, oid::int8))) FROM "+kind.objects()+" AND oid >= 16384").Scan(&sum)
		if err != nil {
			return nil, err
		}
		digests[oid] = sum
	}
	return digests, nil
}

// loadNames makes the names that the catalog's types print a part of their spelling, and lists them for the watch.
func (c *catalog) loadNames(ctx context.Context, q querier) (err error) {
	if c.nameDigests, err = digestNames(ctx, q, c.types); err != nil {
		return err
	}
	c.names = map[string]bool{}
	for oid, sum := range c.nameDigests {
		c.types[oid].Spelling = []string{sum}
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
