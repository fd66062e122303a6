package oracle

import (
	"cmp"
	"database/sql"
	"net/url"
	"strings"

	driver "github.com/go-sql-driver/mysql"
)

// OpenMySQL connects to mysql://user@host:port/database, with times in UTC.
func OpenMySQL(address string) (*Database, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	config := driver.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = u.User.Username(), "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.Params = map[string]string{"time_zone": "'+00:00'"}
	config.Logger = &driver.NopLogger{}
	connector, err := driver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return &Database{sql.OpenDB(connector), mysql{}}, nil
}

type mysql struct{}

func (mysql) tablesQuery() string {
	return "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_type = 'BASE TABLE' ORDER BY 1"
}

const mysqlColumns = `
SELECT column_name, coalesce(generation_expression, '') <> '', data_type, column_type LIKE '% unsigned%',
	coalesce(numeric_precision, 0), coalesce(numeric_scale, 0)
FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`

var mysqlTypes = map[string]string{
	"tinyint": "int", "smallint": "int", "mediumint": "int", "int": "int", "year": "int", "bigint": "bigint", "bit": "bigint",
	"float": "float", "double": "double", "date": "date", "datetime": "timestamp", "timestamp": "timestamptz",
	"binary": "binary", "varbinary": "binary", "tinyblob": "binary", "blob": "binary", "mediumblob": "binary", "longblob": "binary",
	"geometry": "binary", "point": "binary", "linestring": "binary", "polygon": "binary", "multipoint": "binary",
	"multilinestring": "binary", "multipolygon": "binary", "geomcollection": "binary", "geometrycollection": "binary",
}

func (mysql) columns(db *sql.DB, schema, table string) (columns []SourceColumn, err error) {
	var column SourceColumn
	var base string
	var unsigned bool
	var precision, scale int
	targets := []any{&column.Name, &column.Generated, &base, &unsigned, &precision, &scale}
	err = forEachRow(db, mysqlColumns, []any{schema, table}, targets, func() error {
		switch {
		case base == "int" && unsigned:
			column.Type = "bigint"
		case base == "bigint" && unsigned, base == "bit" && precision == 64:
			column.Type = decimalType(20, 0)
		case base == "decimal" && precision <= 38:
			column.Type = decimalType(precision, scale)
		default:
			column.Type = cmp.Or(mysqlTypes[base], "string")
		}
		column.expression = backquote(column.Name)
		// A FLOAT is printed with six digits only, and a BIT as bytes.
		if cast, ok := map[string]string{"float": "DOUBLE", "double": "DOUBLE", "bit": "UNSIGNED"}[base]; ok {
			column.expression = "CAST(" + column.expression + " AS " + cast + ")"
		}
		columns = append(columns, column)
		return nil
	})
	return columns, err
}

func (mysql) from(_ *sql.DB, schema, table string) (string, error) {
	return backquote(schema) + "." + backquote(table), nil
}

func (mysql) cell(lakeType, text string) (string, error) { return parseCell(lakeType, text) }

func backquote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
