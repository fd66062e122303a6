package oracle

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
)

// OpenPostgres connects with the server's default output settings, whatever the database's own.
func OpenPostgres(url string) (*Database, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	maps.Copy(config.RuntimeParams, map[string]string{
		"DateStyle": "ISO", "IntervalStyle": "postgres", "TimeZone": "UTC", "extra_float_digits": "3",
		"bytea_output": "hex", "client_encoding": "UTF8", "search_path": "public", "statement_timeout": "0",
	})
	return &Database{stdlib.OpenDB(*config), postgres{}}, nil
}

type postgres struct{}

func (postgres) tablesQuery() string {
	return `SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE nspname = $1 AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 1`
}

// postgresColumns walks from each column's type through domains and at most one array to a base type.
const postgresColumns = `
WITH RECURSIVE walk AS (
	SELECT attnum, attname, attgenerated <> '' AS generated, atttypid AS type, atttypmod AS modifier, false AS list, 0 AS depth
	FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
	UNION ALL
	SELECT attnum, attname, generated, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END,
		greatest(modifier, typtypmod), list OR typtype <> 'd', depth + 1
	FROM walk JOIN pg_type t ON t.oid = type
	WHERE typtype = 'd' OR typinput = 'array_in'::regproc AND NOT list
)
SELECT DISTINCT ON (attnum) attname, generated, format_type(type, NULL), format_type(type, modifier), list
FROM walk ORDER BY attnum, depth DESC`

var postgresTypes = map[string]string{
	"boolean": "boolean", "smallint": "int", "integer": "int", "bigint": "bigint", "real": "float", "double precision": "double",
	"date": "date", "timestamp without time zone": "timestamp", "timestamp with time zone": "timestamptz", "bytea": "binary",
}

func (postgres) columns(db *sql.DB, schema, table string) (columns []SourceColumn, err error) {
	var column SourceColumn
	var base, full string
	var list bool
	targets := []any{&column.Name, &column.Generated, &base, &full, &list}
	err = forEachRow(db, postgresColumns, []any{pgx.Identifier{schema, table}.Sanitize()}, targets, func() error {
		column.Type = cmp.Or(postgresTypes[base], "string")
		var precision, scale int
		if n, _ := fmt.Sscanf(full, "numeric(%d,%d)", &precision, &scale); n == 2 && 0 <= scale && scale <= precision && precision <= 38 {
			column.Type = decimalType(precision, scale)
		}
		if list {
			column.Type = listType(column.Type)
		}
		// Unlike a cast to text, format uses the type's output function.
		column.expression = fmt.Sprintf("CASE WHEN num_nulls(%[1]s) = 0 THEN format('%%s', %[1]s) END", pgx.Identifier{column.Name}.Sanitize())
		columns = append(columns, column)
		return nil
	})
	return columns, err
}

// from includes partitions and leaves out inheritance children.
func (postgres) from(db *sql.DB, schema, table string) (string, error) {
	name := pgx.Identifier{schema, table}.Sanitize()
	var only string
	err := db.QueryRow("SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END FROM pg_class WHERE oid = $1::regclass", name).Scan(&only)
	return only + name, err
}

func (p postgres) cell(lakeType, text string) (string, error) {
	if element, ok := elementType(lakeType); ok {
		return p.arrayCell(element, text)
	}
	if lakeType == "binary" {
		b, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return binaryCell(b), err
	}
	return parseCell(lakeType, text)
}

func (p postgres) arrayCell(element, text string) (string, error) {
	var array pgtype.Array[pgtype.Text]
	err := pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(text), &array)
	if err != nil || len(array.Dims) > 1 || !strings.HasPrefix(text, "{") {
		return "", cmp.Or(err, fmt.Errorf("%s is no plain list", text))
	}
	cells := make([]string, len(array.Elements))
	for i, value := range array.Elements {
		if cells[i] = Null; value.Valid && err == nil {
			cells[i], err = p.cell(element, value.String)
		}
	}
	return listCell(cells), err
}
