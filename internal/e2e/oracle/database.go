package oracle

import (
	"cmp"
	"database/sql"
	"fmt"
	"strings"
)

// Database reads the tables of a source.
type Database struct {
	*sql.DB
	dialect dialect
}

// SourceColumn is a column with the lake type that the documentation promises for it.
type SourceColumn struct {
	Column
	// Generated columns may be left out of the lake.
	Generated bool

	// expression selects the value as text.
	expression string
}

type dialect interface {
	// tablesQuery lists the tables of the schema in its one parameter.
	tablesQuery() string
	columns(db *sql.DB, schema, table string) ([]SourceColumn, error)
	from(db *sql.DB, schema, table string) (string, error)
	cell(lakeType, text string) (string, error)
}

// Tables lists a schema's tables as schema.table. Partitions are part of their parent.
func (d *Database) Tables(schema string) ([]string, error) {
	var names []string
	var name string
	err := forEachRow(d.DB, d.dialect.tablesQuery(), []any{schema}, []any{&name}, func() error {
		names = append(names, schema+"."+name)
		return nil
	})
	return names, err
}

// Columns describes the table called schema.table.
func (d *Database) Columns(name string) ([]SourceColumn, error) {
	schema, table, _ := strings.Cut(name, ".")
	return d.dialect.columns(d.DB, schema, table)
}

// Read returns some columns of a table. A column whose type was changed to "string" comes as the source prints it.
func (d *Database) Read(name string, columns []SourceColumn) (Table, error) {
	schema, tableName, _ := strings.Cut(name, ".")
	from, err := d.dialect.from(d.DB, schema, tableName)
	if err != nil {
		return Table{}, err
	}
	var table Table
	var expressions []string
	texts, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		table.Columns, expressions, targets[i] = append(table.Columns, column.Column), append(expressions, column.expression), &texts[i]
	}
	err = forEachRow(d.DB, "SELECT "+strings.Join(expressions, ", ")+" FROM "+from, nil, targets, func() (err error) {
		row := make([]string, len(columns))
		for i, text := range texts {
			if row[i] = Null; !text.Valid {
				continue
			}
			if row[i], err = d.dialect.cell(columns[i].Type, text.String); err != nil {
				return fmt.Errorf("%s.%s does not fit %s: %w", name, columns[i].Name, columns[i].Type, err)
			}
		}
		table.Rows = append(table.Rows, row)
		return nil
	})
	return table, err
}

func forEachRow(db *sql.DB, query string, args, targets []any, visit func() error) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for err == nil && rows.Next() {
		if err = rows.Scan(targets...); err == nil {
			err = visit()
		}
	}
	return cmp.Or(err, rows.Err())
}
