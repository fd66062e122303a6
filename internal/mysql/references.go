package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/manifest"
)

// describeReferences reads the actions from SHOW CREATE TABLE, since MariaDB's information_schema hides them from a
// user who can only read.
func (c *conn) describeReferences(ctx context.Context, in scope, entries map[string]*entry) error {
	children, err := c.query(ctx, "SELECT DISTINCT CAST(TABLE_NAME AS BINARY) FROM information_schema.KEY_COLUMN_USAGE"+
		in.where()+" AND REFERENCED_TABLE_NAME IS NOT NULL")
	for _, r := range children {
		e := entries[r[0]]
		if e == nil {
			continue
		}
		definition, err := c.one(ctx, "SHOW CREATE TABLE "+quoteTable(nameOf(&e.SourceTable)))
		switch {
		case isDenied(err), isMissing(err):
			e.Columns = nil
		case err != nil:
			return fmt.Errorf("read the foreign keys of %s: %w", e.FullName(), err)
		default:
			e.references = statement.ForeignKeys(definition[1], e.Schema)
		}
	}
	return err
}

// foreignKey describes a reference to a parent, which is nil if there is no such table.
func (e *entry) foreignKey(reference statement.ForeignKey, parent *entry) (key manifest.ForeignKey, ok bool) {
	key = manifest.ForeignKey{
		Parent: reference.Parent.String(), ParentColumns: slices.Clone(reference.ParentColumns),
		OnDelete: reference.OnDelete, OnUpdate: reference.OnUpdate, Exact: parent != nil,
	}
	for i, name := range reference.Columns {
		own := columnIndex(&e.SourceTable, name)
		if key.Columns = append(key.Columns, own); own < 0 {
			return key, false
		}
		if parent == nil {
			continue
		}
		other := columnIndex(&parent.SourceTable, reference.ParentColumns[i])
		if other >= 0 {
			key.ParentColumns[i] = parent.Columns[other].Name
		}
		recomputes := (reference.OnUpdate != "" || reference.OnDelete == manifest.SetNull) && e.generatesFrom(name)
		if key.Exact = key.Exact && other >= 0 && !recomputes; key.Exact {
			exact, collated := comparesByValue(e.Columns[own].SourceType, parent.Columns[other].SourceType, e.extras[own].collation)
			key.Exact, key.Collated = exact, key.Collated || collated
		}
	}
	return key, true
}

func (e *entry) generatesFrom(name string) bool {
	return slices.ContainsFunc(e.extras, func(extra columnExtra) bool {
		return strings.Contains(strings.ToLower(extra.expression), strings.ToLower(quoteName(name)))
	})
}

// plainCollation matches the collations under which no two printable ASCII characters are equal but a letter's cases.
var plainCollation = regexp.MustCompile(
	`^(latin1_swedish_ci|(ascii|latin1|utf8|utf8mb3|utf8mb4)_(bin|general_ci|unicode_ci|unicode_520_ci|(0900|uca1400)_a[is]_c[is]))$`)

// comparesByValue gives the Exact and Collated of a foreign key between two columns.
func comparesByValue(childType, parentType, collation string) (exact, collated bool) {
	child, childErr := column.Parse(childType)
	parent, parentErr := column.Parse(parentType)
	if childErr != nil || parentErr != nil || child.Base != parent.Base {
		return false, false
	}
	switch child.Class {
	case column.Integer:
		return child.Unsigned == parent.Unsigned, false
	case column.Text:
		if child.Base == "varchar" && (collation == "utf8mb4_0900_bin" || collation == "utf8mb4_nopad_bin") {
			return true, false
		}
		return (child.Base == "varchar" || childType == parentType) && plainCollation.MatchString(collation), true
	case column.Float, column.Enum, column.Set:
		return false, false
	}
	return child.Base == "varbinary" || childType == parentType, false
}
