package mysql

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// entry is a table with what the catalog says beyond its description.
type entry struct {
	source.Table
	// defined has each column's definition, as the catalog spells it.
	defined []string
	// extras go with Columns.
	extras []columnExtra
	// hidden is set if indexes add columns to the end of the table's row images.
	hidden bool
	// ordered is how many of the key's columns its index gives in order.
	ordered    int
	references []statement.ForeignKey
	traits     traits
}

type columnExtra struct {
	collation string
	// expression is set for a generated column, and computed if the default is no constant.
	expression string
	computed   bool
	virtual    bool
}

// traits is what a table's Fingerprint holds. Adding, dropping or renaming a column leaves it as it is.
type traits struct {
	// Key has the type and collation of each key column, which decide what a range means.
	Key []string `json:"key,omitempty"`
	// Charset is what new columns get.
	Charset string `json:"charset"`
	// Omitted has the places in a row image of the columns that are left out.
	Omitted []int `json:"omitted,omitempty"`
}

func traitsOf(table *manifest.SourceTable) (t traits) {
	// Without them, row images do not match and the table is reloaded.
	_ = json.Unmarshal([]byte(table.Fingerprint), &t)
	return t
}

// scope is a schema or, if Table is set, one table in it.
type scope statement.Name

func (s scope) where() string {
	condition := " WHERE TABLE_SCHEMA = " + quoteText(s.Schema)
	if s.Table != "" {
		condition += " AND TABLE_NAME = " + quoteText(s.Table)
	}
	return condition
}

// describe reads the tables in a scope with their columns, by table name.
func (c *conn) describe(ctx context.Context, in scope) (map[string]*entry, error) {
	tables, err := c.query(ctx, `SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_COLLATION, CREATE_TIME, TABLE_ROWS, DATA_LENGTH
		FROM information_schema.TABLES`+in.where()+` AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')`)
	if err != nil {
		return nil, err
	}
	entries := make(map[string]*entry, len(tables))
	for _, r := range tables {
		entries[r[1]] = newEntry(r)
	}
	columns, err := c.query(ctx, `SELECT TABLE_NAME, ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME,
		COLUMN_COMMENT, EXTRA, GENERATION_EXPRESSION, COLUMN_DEFAULT LIKE 'current_timestamp%' FROM information_schema.COLUMNS`+in.where())
	slices.SortStableFunc(columns, func(a, b record) int { return int(a.int(1) - b.int(1)) })
	for _, r := range columns {
		if e := entries[r[0]]; e != nil {
			e.defined = append(e.defined, definition(r[1], r[2], r[3], r[5]))
			e.addColumn(r, c.mariaDB)
		}
	}
	return entries, err
}

func definition(facts ...string) string { return strings.Join(facts, "\x00") }

func newEntry(r record) *entry {
	e := &entry{traits: traits{Charset: charsetOf(r[4])}}
	e.Schema, e.Name, e.Created, e.EstimatedRows, e.EstimatedBytes = r[0], r[1], r[5], r.int(6), r.int(7)
	switch table := quoteTable(nameOf(&e.SourceTable)); {
	case r[3] != "InnoDB":
		e.Unfit = problem.New("its engine is %s, not InnoDB, so it cannot be read at one position", r[3]).
			WithTry("ALTER TABLE %s ENGINE = InnoDB;", table)
	case r[2] != "BASE TABLE":
		e.Unfit = problem.New("it is system-versioned, so the binlog mixes its history with its rows").
			WithTry("ALTER TABLE %s DROP SYSTEM VERSIONING; (which deletes the history)", table)
	}
	return e
}

// charsetOf takes a collation or a character set.
func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	if charset == "utf8" {
		return "utf8mb3"
	}
	return charset
}

// volatile finds the functions that MariaDB allows in a virtual column though they do not depend on the row alone.
var volatile = regexp.MustCompile(`(?i)\b(cur(date|time)|current_\w+|sysdate|utc_\w+|rand|random_bytes|uuid\w*|sys_guid|` +
	`connection_id|database|user|version)\(|\bunix_timestamp\(\)|@`)

func (e *entry) addColumn(r record, mariaDB bool) {
	name, extra, expression := r[2], r[7], r[8]
	if mariaDB && strings.Contains(extra, "VIRTUAL") && volatile.MatchString(expression) {
		e.traits.Omitted = append(e.traits.Omitted, len(e.Columns)+len(e.Omitted))
		e.Omitted = append(e.Omitted, manifest.OmittedColumn{Name: name, Reason: "a virtual column whose value changes by itself"})
		return
	}
	c := manifest.SourceColumn{
		ID: int(r.int(1)), Name: name, SourceType: column.Normalize(r[3]), Nullable: r[4] == "YES", Comment: r[6],
		Type: manifest.Type{Kind: manifest.String},
	}
	spec, err := column.Parse(c.SourceType)
	if err == nil {
		c.Type = spec.LakeType()
	}
	if spec.HasCharset() {
		c.Detail = charsetOf(r[5])
	}
	switch table := quoteTable(nameOf(&e.SourceTable)); {
	case e.Unfit != nil:
	case err != nil:
		e.Unfit = problem.New("column %s: %w", name, err).
			WithTry("ALTER TABLE %s MODIFY %s with a standard type, uncompressed", table, quoteName(name))
	case !knownCharset(c.Detail):
		e.Unfit = problem.New("column %s has the character set %s, which is not supported", name, c.Detail).
			WithTry("ALTER TABLE %s CONVERT TO CHARACTER SET utf8mb4;", table)
	}
	e.Columns = append(e.Columns, c)
	e.extras = append(e.extras, columnExtra{
		collation: r[5], expression: expression, virtual: strings.Contains(extra, "VIRTUAL"),
		computed: r[9] == "1" || strings.Contains(extra, "GENERATED") || strings.Contains(extra, "auto_increment"),
	})
}

// describeIndexes adds the primary keys, and notes the indexes that have hidden columns.
func (c *conn) describeIndexes(ctx context.Context, in scope, entries map[string]*entry) error {
	parts, err := c.query(ctx, `SELECT TABLE_NAME, SEQ_IN_INDEX, INDEX_NAME, COLUMN_NAME, SUB_PART, COLLATION FROM information_schema.STATISTICS`+
		in.where()+` AND (INDEX_NAME = 'PRIMARY' OR COLUMN_NAME IS NULL OR INDEX_TYPE = 'HASH')`)
	slices.SortStableFunc(parts, func(a, b record) int { return int(a.int(1) - b.int(1)) })
	directions := map[*entry]string{}
	for _, r := range parts {
		e := entries[r[0]]
		switch {
		case e == nil:
		case r[2] != "PRIMARY":
			e.hidden = true
		default:
			if len(e.Key) == 0 {
				directions[e] = r[5]
			}
			if e.ordered == len(e.Key) && r[4] == "" && r[5] == directions[e] {
				e.ordered++
			}
			e.Key = append(e.Key, columnIndex(&e.SourceTable, r[3]))
		}
	}
	return err
}

// whole reports whether the queries, which are not atomic, gave one description.
func (e *entry) whole() bool { return len(e.Columns) > 0 && !slices.Contains(e.Key, -1) }

func (e *entry) setFingerprint() {
	for _, i := range e.Key {
		e.traits.Key = append(e.traits.Key, strings.TrimSpace(e.Columns[i].SourceType+" "+e.extras[i].collation))
	}
	text, _ := json.Marshal(e.traits)
	e.Fingerprint = string(text)
}

// sameColumns ignores what does not bear on values.
func sameColumns(a, b *manifest.SourceTable) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(a, b manifest.SourceColumn) bool {
		return a.Name == b.Name && a.SourceType == b.SourceType && a.Detail == b.Detail
	})
}

func sameTable(a, b *manifest.SourceTable) bool {
	return sameColumns(a, b) && slices.Equal(a.Key, b.Key) && a.Fingerprint == b.Fingerprint &&
		slices.EqualFunc(a.ForeignKeys, b.ForeignKeys, func(a, b manifest.ForeignKey) bool {
			return a.Parent == b.Parent && a.OnDelete == b.OnDelete && a.OnUpdate == b.OnUpdate &&
				slices.Equal(a.Columns, b.Columns) && slices.Equal(a.ParentColumns, b.ParentColumns)
		})
}
