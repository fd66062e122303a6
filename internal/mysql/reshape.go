package mysql

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/manifest"
)

// reshape returns a table after the edits of one ALTER TABLE, and reports false unless its rows follow exactly from
// those before. As in the server, existing columns go by their old names, and additions are placed by the new ones.
func reshape(table *manifest.SourceTable, edits []statement.Edit, mariaDB bool) (_ *manifest.SourceTable, ok bool) {
	r := reshaping{before: table, after: *table, traits: traitsOf(table), mariaDB: mariaDB}
	r.after.Columns = slices.Clone(table.Columns)
	for i := range r.after.Columns {
		r.after.Columns[i].Backfill = nil
		r.lastID = max(r.lastID, r.after.Columns[i].ID)
	}
	ok = len(edits) == 0 || len(r.traits.Omitted) == 0
	for _, edit := range edits {
		ok = ok && (edit.Name == "" || r.edit(edit))
	}
	r.after.Columns = slices.DeleteFunc(r.after.Columns, func(c manifest.SourceColumn) bool { return c.Name == "" })
	for _, edit := range edits {
		ok = ok && (edit.Name != "" || r.add(edit))
	}
	for i, c := range r.after.Columns {
		ok = ok && columnIndex(&r.after, c.Name) == i
	}
	r.after.Key, r.after.ForeignKeys = r.moved(table.Key), slices.Clone(table.ForeignKeys)
	for i := range r.after.ForeignKeys {
		r.after.ForeignKeys[i].Columns = r.moved(table.ForeignKeys[i].Columns)
	}
	return &r.after, ok
}

func sameShape(a, b *manifest.SourceTable) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(a, b manifest.SourceColumn) bool {
		return a.ID == b.ID && a.Name == b.Name && a.Nullable == b.Nullable
	})
}

type reshaping struct {
	before  *manifest.SourceTable
	after   manifest.SourceTable
	traits  traits
	mariaDB bool
	lastID  int
}

func (r *reshaping) moved(indexes []int) (moved []int) {
	for _, i := range indexes {
		id := r.before.Columns[i].ID
		moved = append(moved, slices.IndexFunc(r.after.Columns, func(c manifest.SourceColumn) bool { return c.ID == id }))
	}
	return moved
}

// edit renames a column, defines it again as it was, or marks it as dropped by leaving it without a name.
func (r *reshaping) edit(edit statement.Edit) bool {
	i := columnIndex(r.before, edit.Name)
	if i < 0 {
		return edit.Conditional
	}
	inKey := slices.Contains(r.before.Key, i)
	inAnyKey := inKey || slices.ContainsFunc(r.before.ForeignKeys, func(key manifest.ForeignKey) bool { return slices.Contains(key.Columns, i) })
	c, d := &r.after.Columns[i], edit.Definition
	if c.Name = edit.NewName; d == nil {
		return c.Name != "" || !inAnyKey
	}
	defined, spec, ok := r.define(d)
	wasNullable := c.Nullable
	c.Nullable, c.Comment = defined.Nullable && !inKey, defined.Comment
	// NOT NULL turns nulls into zeros, and a key's collation may have changed.
	return ok && defined.SourceType == c.SourceType && defined.Detail == c.Detail && !d.First && d.After == "" &&
		(c.Nullable || !wasNullable) && (!inAnyKey || !spec.HasCharset())
}

func (r *reshaping) add(edit statement.Edit) bool {
	if edit.Conditional && (columnIndex(r.before, edit.NewName) >= 0 || columnIndex(&r.after, edit.NewName) >= 0) {
		return columnIndex(&r.after, edit.NewName) >= 0
	}
	d := edit.Definition
	c, spec, ok := r.define(d)
	r.lastID++
	c.ID, c.Name = r.lastID, edit.NewName
	// Whether a TIMESTAMP NOT NULL fills itself with the time depends on a setting of the session.
	if !ok || d.Computed || spec.Class == column.Timestamp && d.NotNull {
		return false
	}
	if d.Default != nil || d.NotNull {
		constant := cmp.Or(d.Default, &column.Constant{Kind: column.Implicit})
		if c.Backfill, ok = spec.Value(*constant); !ok || !keepsText(constant.Text, c.Detail) || d.Type == "json" {
			return false
		}
	}
	place := len(r.after.Columns)
	if d.First {
		place = 0
	} else if d.After != "" {
		if place = columnIndex(&r.after, d.After) + 1; place == 0 {
			return false
		}
	}
	r.after.Columns = slices.Insert(r.after.Columns, place, c)
	return true
}

// define describes a column as the catalog will.
func (r *reshaping) define(d *statement.Definition) (c manifest.SourceColumn, spec column.Spec, ok bool) {
	c = manifest.SourceColumn{SourceType: d.Type, Nullable: !d.NotNull, Comment: d.Comment}
	charset := cmp.Or(d.Charset, r.traits.Charset)
	if r.mariaDB && d.Type == "json" {
		c.SourceType, charset = "longtext", "utf8mb4"
	}
	spec, err := column.Parse(c.SourceType)
	if c.Type = spec.LakeType(); spec.HasCharset() {
		c.Detail = charsetOf(charset)
	}
	// The catalog prints no character of four bytes, and a TIMESTAMP that does not say may or may not be nullable.
	return c, spec, err == nil && knownCharset(c.Detail) && c.Detail != "binary" && keepsText(d.Type, c.Detail) &&
		!hasWideCharacter(d.Type) && (spec.Class != column.Timestamp || d.Null || d.NotNull)
}

// keepsText reports whether a column in a character set is sure to store text as it is.
func keepsText(text, charset string) bool {
	return charset == "utf8mb4" || charset == "utf8mb3" && !hasWideCharacter(text) || column.IsASCII([]byte(text)) && charset != "swe7"
}

func hasWideCharacter(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r > 0xffff })
}
