// Package statement says what a statement that the server has run may have done to tables.
//
// It knows a list of forms that are harmless or can be followed, for MySQL and MariaDB alike. For anything else it
// says which tables may have changed, and it finds renames even in a statement that it does not understand whole.
package statement

import "strings"

// Name is a table.
type Name struct{ Schema, Table string }

func (n Name) String() string { return n.Schema + "." + n.Table }

// Session has the settings that decide how a statement reads.
type Session struct {
	Schema                         string
	ANSIQuotes, NoBackslashEscapes bool
	// Dialect is set under a mode that gives types or literals another meaning.
	Dialect bool
}

// Kind is the effect of a statement.
type Kind uint8

// The kinds.
const (
	// Write may have changed rows of any table, through triggers, views and routines.
	Write Kind = iota
	Harmless
	Begin
	Commit
	Rollback
	Savepoint
	RollbackTo
	XAStart
	XACommit
	XARollback
	Truncate
	// Replace may have changed its Tables in any way.
	Replace
	// Alter has changed no more than its Edits and DropsConstraint say.
	Alter
	DropSchema
)

// Statement is a parsed statement.
type Statement struct {
	Kind Kind
	// Label is a savepoint, an XA transaction or the dropped schema.
	Label   string
	Tables  []Name
	Renames []Rename
	Edits   []Edit
	// DropsConstraint is set if a foreign key may have gone.
	DropsConstraint bool
}

// Rename gives a table the name To or, if Column is set, that column the name NewColumn.
type Rename struct {
	Table, To         Name
	Column, NewColumn string
	// Partition is set if To only gets the rows of one of the table's partitions.
	Partition bool
}

// Parse reads a statement in UTF-8.
func Parse(text string, session Session) Statement {
	if text == "BEGIN" {
		return Statement{Kind: Begin}
	}
	// The start of a statement that writes rows says enough, and the rest may be large.
	const enough = 4096
	if head := lex(text[:min(len(text), enough)], session); head.at("INSERT", "REPLACE", "UPDATE", "DELETE") {
		return write(head, session.Schema)
	}
	t := lex(text, session)
	if t.take("SET STATEMENT") {
		t = t.from("FOR")
		t.next()
	}
	switch {
	case t.take("BEGIN", "START TRANSACTION"):
		return Statement{Kind: Begin}
	case t.take("COMMIT"):
		return Statement{Kind: Commit}
	case t.take("ROLLBACK TO"):
		return Statement{Kind: RollbackTo, Label: strings.ToLower(t.next().text)}
	case t.take("ROLLBACK"):
		return Statement{Kind: Rollback}
	case t.take("SAVEPOINT"):
		return Statement{Kind: Savepoint, Label: strings.ToLower(t.next().text)}
	case t.take("XA"):
		return xa(t)
	case len(t) == 0, t.at("GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "RELEASE", "INSTALL", "UNINSTALL",
		"SET PASSWORD", "SET DEFAULT ROLE", "RENAME USER"):
		return Statement{Kind: Harmless}
	case t.take("TRUNCATE TABLE", "TRUNCATE"):
		return Statement{Kind: Truncate, Tables: []Name{t.name(session.Schema)}}
	case t.take("RENAME TABLE", "RENAME TABLES"):
		return renameTables(t, session.Schema)
	case t.take("CREATE"):
		return create(t, session.Schema)
	case t.take("DROP"):
		return drop(t, session.Schema)
	case t.take("ALTER"):
		return alter(t, session)
	}
	return write(t, session.Schema)
}

// write lets through only the bookkeeping that managed servers do in the mysql schema, which can have no triggers.
func write(t tokens, schema string) Statement {
	update := t.at("UPDATE")
	if t.take("INSERT INTO", "INSERT IGNORE INTO", "REPLACE INTO", "DELETE FROM", "UPDATE") &&
		t.name(schema).Schema == "mysql" && (t.at("SET") || !update && (len(t) == 0 || t.at("(", "VALUES", "WHERE", "SELECT"))) {
		return Statement{Kind: Harmless}
	}
	return Statement{Kind: Write}
}

// xa reads the statements as the server logs them, with the id as X'gtrid',X'bqual',format.
func xa(t tokens) Statement {
	s := Statement{Kind: Harmless}
	switch {
	case t.take("START"):
		s.Kind = XAStart
	case t.take("COMMIT"):
		s.Kind = XACommit
	case t.take("ROLLBACK"):
		s.Kind = XARollback
	}
	var parts []string
	for _, part := range t.list() {
		part.take("X")
		parts = append(parts, strings.ToLower(part.next().text))
	}
	s.Label = strings.Join(parts, ",")
	return s
}

func renameTables(t tokens, schema string) Statement {
	s := Statement{Kind: Replace}
	t.take("IF EXISTS")
	for _, pair := range t.list() {
		from := pair.name(schema)
		pair = pair.from("TO")
		pair.next()
		to := pair.name(schema)
		s.Tables, s.Renames = append(s.Tables, from, to), append(s.Renames, Rename{Table: from, To: to})
	}
	return s
}

// rowless starts the definition of something that holds no rows.
var rowless = []string{
	"DEFINER", "ALGORITHM", "SQL SECURITY", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "AGGREGATE", "EVENT", "PACKAGE",
	"USER", "ROLE", "SERVER", "TABLESPACE", "UNDO", "LOGFILE", "SEQUENCE", "INSTANCE", "RESOURCE", "LIBRARY", "JSON",
	"SPATIAL", "UNIQUE", "FULLTEXT", "VECTOR", "INDEX", "DATABASE", "SCHEMA",
}

func create(t tokens, schema string) Statement {
	replaces := t.take("OR REPLACE")
	temporary := t.take("TEMPORARY")
	switch {
	case replaces && t.take("DATABASE", "SCHEMA"):
		return Statement{Kind: DropSchema, Label: t.next().text}
	case t.at(rowless...):
		return Statement{Kind: Harmless}
	case !t.take("TABLE"), t.has("SELECT"):
		return Statement{Kind: Write}
	case temporary, t.at("IF NOT EXISTS"):
		// A table that is followed did exist, or its DROP has been seen.
		return Statement{Kind: Harmless}
	}
	return Statement{Kind: Replace, Tables: []Name{t.name(schema)}}
}

func drop(t tokens, schema string) Statement {
	switch {
	case t.take("DATABASE", "SCHEMA"):
		t.take("IF EXISTS")
		return Statement{Kind: DropSchema, Label: t.next().text}
	case t.take("TABLE", "TABLES"):
		t.take("IF EXISTS")
		s := Statement{Kind: Replace}
		for _, item := range t.list() {
			s.Tables = append(s.Tables, item.name(schema))
		}
		return s
	case t.take("INDEX IF EXISTS", "INDEX"):
		if isPrimary(t.next()) && t.take("ON") {
			return Statement{Kind: Replace, Tables: []Name{t.name(schema)}}
		}
	case !t.at("TEMPORARY") && !t.at(rowless...):
		return Statement{Kind: Write}
	}
	return Statement{Kind: Harmless}
}

func isPrimary(index token) bool { return strings.EqualFold(index.text, "PRIMARY") }
