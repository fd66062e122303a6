package statement

import (
	"strings"

	"github.com/lakefeed/lakefeed/manifest"
)

// ForeignKey is a foreign key with an action that changes rows.
type ForeignKey struct {
	Columns, ParentColumns []string
	Parent                 Name
	OnDelete, OnUpdate     manifest.Action
}

// ForeignKeys reads the output of SHOW CREATE TABLE for a table in that schema.
func ForeignKeys(createTable, schema string) (keys []ForeignKey) {
	t := lex(createTable, Session{}).from("(")
	body, _ := t.group()
	for _, item := range body.list() {
		if item = item.from("FOREIGN KEY"); !item.take("FOREIGN KEY") {
			continue
		}
		key := ForeignKey{Columns: item.names()}
		item.take("REFERENCES")
		key.Parent = item.name(schema)
		key.ParentColumns = item.names()
		key.OnDelete, key.OnUpdate = item.action("ON DELETE"), item.action("ON UPDATE")
		if key.OnDelete != "" || key.OnUpdate != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *tokens) names() (names []string) {
	inner, ok := t.group()
	if !ok {
		return nil
	}
	for _, item := range inner.list() {
		names = append(names, item.next().text)
	}
	return names
}

func (t tokens) action(event string) manifest.Action {
	switch {
	case t.has(event + " CASCADE"):
		return manifest.Cascade
	case t.has(event + " SET NULL"):
		return manifest.SetNull
	}
	return ""
}

// Account is a user or a role. MariaDB's roles have no Host.
type Account struct{ User, Host string }

// Grant is one line of SHOW GRANTS. It gives either Roles or Privileges.
type Grant struct {
	Roles []Account
	// Privileges has each privilege in upper case, with its columns if it is limited to some.
	Privileges map[string][]string
	// On has "*" for all schemas or tables.
	On Name
	// Revoked takes global privileges away in one schema.
	Revoked bool
}

// ParseGrant reads a line of SHOW GRANTS. One that is about neither roles nor tables gives nothing.
func ParseGrant(line string) Grant {
	t := lex(line, Session{})
	g := Grant{Revoked: t.at("REVOKE")}
	if !t.take("GRANT", "REVOKE") {
		return g
	}
	rest := t.from("ON", "TO")
	items := t[:len(t)-len(rest)]
	if !rest.take("ON") {
		g.Roles = items.accounts()
		return g
	}
	if rest.at("FUNCTION", "PROCEDURE", "PACKAGE", "LIBRARY") {
		return g
	}
	g.On, g.Privileges = rest.name(""), map[string][]string{}
	for _, item := range items.list() {
		var words []string
		for len(item) > 0 && !item.at("(") {
			words = append(words, strings.ToUpper(item.next().text))
		}
		name, columns := strings.Join(words, " "), item.names()
		if held, ok := g.Privileges[name]; !ok || held != nil {
			g.Privileges[name] = columns
		}
	}
	return g
}

// ParseAccounts reads a list of accounts, such as mandatory_roles.
func ParseAccounts(list string) []Account { return lex(list, Session{}).accounts() }

func (t tokens) accounts() (accounts []Account) {
	for _, item := range t.list() {
		account := Account{User: item.next().text}
		if item.take("@") {
			for _, part := range item {
				account.Host += part.text
			}
		}
		if account.User != "" {
			accounts = append(accounts, account)
		}
	}
	return accounts
}
