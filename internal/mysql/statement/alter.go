package statement

// Edit is a change to one column. An addition has no Name, and a removal no NewName.
type Edit struct {
	Name, NewName string
	// Definition is set if the column is added or defined anew.
	Definition *Definition
	// Conditional is set by IF EXISTS and IF NOT EXISTS.
	Conditional bool
}

func alter(t tokens, session Session) Statement {
	t.take("ONLINE")
	// IGNORE deletes the rows that break a new unique key.
	ignores := t.take("IGNORE")
	t.take("ONLINE")
	switch {
	case t.at(rowless...):
		return Statement{Kind: Harmless}
	case !t.take("TABLE"):
		return Statement{Kind: Write}
	}
	t.take("IF EXISTS")
	a := alteration{session: session, table: t.name(session.Schema)}
	a.Kind, a.Tables = Alter, []Name{a.table}
	if t.take("WAIT") {
		t.next()
	}
	t.take("NOWAIT")
	understood := !ignores
	for _, clause := range t.list() {
		understood = a.clause(clause) && understood
	}
	if !understood || a.nameless || session.Dialect && len(a.Edits) > 0 {
		a.Kind, a.Edits = Replace, nil
	}
	if a.newName != nil {
		a.Renames = append(a.Renames, Rename{Table: a.table, To: *a.newName})
	}
	return a.Statement
}

type alteration struct {
	Statement
	session Session
	table   Name
	newName *Name
	// nameless is set by an edit that lacks its column.
	nameless bool
}

// clause records one clause, and reports whether that is all that it did.
func (a *alteration) clause(t tokens) bool {
	if other := t.from("WITH TABLE", "TO TABLE", "CONVERT TABLE"); len(other) > 0 {
		detaches := !other.at("CONVERT")
		other = other[2:]
		name := other.name(a.session.Schema)
		a.Tables = append(a.Tables, name)
		if detaches {
			a.Renames = append(a.Renames, Rename{Table: a.table, To: name, Partition: true})
		}
		return false
	}
	switch {
	case t.take("ADD"):
		return a.add(t)
	case t.take("DROP"):
		return a.drop(t)
	case t.take("CHANGE"):
		edit := a.startEdit(&t)
		edit.NewName = t.next().text
		return a.define(edit, t)
	case t.take("MODIFY"):
		edit := a.startEdit(&t)
		edit.NewName = edit.Name
		return a.define(edit, t)
	case t.at("RENAME INDEX", "RENAME KEY", "ALTER", "ENABLE KEYS", "DISABLE KEYS", "ANALYZE PARTITION",
		"OPTIMIZE PARTITION", "REBUILD PARTITION", "COALESCE PARTITION", "REMOVE PARTITIONING"):
		return true
	case t.take("RENAME COLUMN"):
		edit := a.startEdit(&t)
		t.take("TO")
		edit.NewName = t.next().text
		a.record(edit)
		return len(t) == 0
	case t.take("RENAME TO", "RENAME AS", "RENAME =", "RENAME"):
		name := t.name(a.session.Schema)
		a.newName, a.Tables = &name, append(a.Tables, name)
		return false
	}
	return harmlessOptions(t)
}

func harmlessOptions(t tokens) bool {
	for len(t) > 0 {
		switch {
		case t.take("FORCE", "ENGINE = InnoDB", "ENGINE InnoDB", "WITH VALIDATION", "WITHOUT VALIDATION"):
		case t.take("ALGORITHM", "LOCK", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "COMPRESSION",
			"ENCRYPTION", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "AVG_ROW_LENGTH", "MAX_ROWS",
			"MIN_ROWS", "TABLESPACE", "AUTOEXTEND_SIZE", "PAGE_COMPRESSED"):
			t.take("=")
			t.next()
		default:
			return false
		}
	}
	return true
}

func (a *alteration) startEdit(t *tokens) Edit {
	t.take("COLUMN")
	conditional := t.take("IF EXISTS")
	return Edit{Name: t.next().text, Conditional: conditional}
}

func (a *alteration) record(edit Edit) {
	a.nameless = a.nameless || edit.Name == "" && edit.Definition == nil
	a.Edits = append(a.Edits, edit)
	if edit.Name != "" && edit.NewName != "" && edit.Name != edit.NewName {
		a.Renames = append(a.Renames, Rename{Table: a.table, Column: edit.Name, NewColumn: edit.NewName})
	}
}

func (a *alteration) define(edit Edit, t tokens) (understood bool) {
	edit.Definition, understood = definition(t)
	a.record(edit)
	return understood
}

func (a *alteration) add(t tokens) bool {
	switch {
	case t.at("PARTITION"):
		return true
	case t.at("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CHECK", "CONSTRAINT", "FOREIGN", "PRIMARY"):
		return !t.has("PRIMARY KEY", "CASCADE", "SET NULL")
	}
	t.take("COLUMN")
	conditional := t.take("IF NOT EXISTS")
	if inner, ok := t.group(); ok {
		for _, item := range inner.list() {
			ok = ok && !conditional && !item.at("(") && a.add(item)
		}
		return ok && len(t) == 0
	}
	name := t.next().text
	return a.define(Edit{NewName: name, Conditional: conditional}, t)
}

func (a *alteration) drop(t tokens) bool {
	switch {
	case t.at("PRIMARY", "PARTITION", "SYSTEM VERSIONING", "PERIOD FOR"):
		return false
	case t.take("FOREIGN KEY", "CONSTRAINT"):
		a.DropsConstraint = true
		fallthrough
	case t.take("INDEX", "KEY", "CHECK"):
		t.take("IF EXISTS")
		return !isPrimary(t.next())
	}
	a.record(a.startEdit(&t))
	t.take("RESTRICT", "CASCADE")
	return len(t) == 0
}
