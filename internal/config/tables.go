package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/lakefeed/lakefeed/manifest"
)

const (
	untagged   = "untagged"
	hashKeyKey = "hash_key"
)

func readTables(v value, c *Config) {
	v.allow("include", "exclude", "tags", "policy", "types", "columns", hashKeyKey)
	t := &c.Tables
	t.Include = v.get("include").patterns()
	if len(t.Include) == 0 && slices.ContainsFunc(v.entries(), func(e entry) bool { return e.key == "include" }) {
		v.get("include").reject("is empty", "list the tables to export, or remove it to export all")
	}
	t.Exclude = v.get("exclude").patterns()
	for _, tag := range v.get("tags").entries() {
		if tag.key == untagged {
			tag.reject("is reserved for the tables that have no tag", "another name")
		}
		put(&t.Tags, tag.key, tag.patterns())
	}
	readPolicy(v.get("policy"), t)
	readTypes(v.get("types"), t)
	t.HashKey = readHashKey(v.get(hashKeyKey), v.get("columns").get(hashKeyKey), v.top().get(hashKeyKey))
	readColumnRules(v.get("columns"), t)
}

func (v value) patterns() (patterns []string) {
	for _, item := range v.items() {
		pattern := item.name()
		item.checkTablePattern(pattern, item.shown())
		patterns = append(patterns, pattern)
	}
	return patterns
}

// checkTablePattern refuses what can match no table: an exclusion that silently misses would publish the table.
func (v value) checkTablePattern(pattern, shown string) {
	v.checkGlob(pattern, shown)
	switch {
	case !strings.ContainsAny(pattern, ".*?["):
		v.reject("has the pattern "+shown+", which can match no schema.table", `"SCHEMA.TABLE", or "*.TABLE" for every schema`)
	case strings.Contains(pattern, ",") && !strings.ContainsAny(pattern, `{[\`), strings.Contains(pattern, " - "):
		v.reject("has several patterns in one: "+shown, `a list, as in ["a.b", "c.*"]; a \ before a comma or dash that is part of a name`)
	}
}

func (v value) checkGlob(pattern, shown string) {
	if _, err := glob.Compile(pattern); err != nil {
		v.reject("has the bad glob "+shown, `close each [ and {, or put a \ before it`)
	}
	if spacedAlternatives.MatchString(pattern) {
		v.reject("has a space beside a comma in "+shown+", which would be part of a name", "{a,b} without spaces")
	}
}

var spacedAlternatives = regexp.MustCompile(`(^|[^\\])\{[^}]*(, |[^\\] ,)`)

// expandedKey lets a table or column name hold a variable, like a pattern in a list.
func (e entry) expandedKey() (key, shown string) {
	e.node = textNode(e.key)
	return e.name(), e.shown()
}

func readPolicy(v value, t *Tables) {
	known := append(slices.Sorted(maps.Keys(t.Tags)), untagged)
	for _, tag := range v.entries() {
		if !slices.Contains(known, tag.key) {
			tag.reject("is a policy for an unknown tag"+didYouMean(tag.key, known), "define the tag under tables.tags")
		}
		excluded := tag.decision("include", "exclude") == "exclude"
		if tag.key == untagged {
			t.ExcludeUntagged = excluded
		} else if excluded {
			t.ExcludedTags = append(t.ExcludedTags, tag.key)
		}
	}
	slices.Sort(t.ExcludedTags)
}

func readTypes(v value, t *Tables) {
	for _, table := range v.entries() {
		name, _ := table.expandedKey()
		if !strings.Contains(name, ".") {
			table.reject("does not name a table", "SCHEMA.TABLE")
		}
		types := map[string]manifest.Type{}
		for _, column := range table.entries() {
			lakeType, err := manifest.ParseType(column.text(""))
			if err != nil {
				column.invalid(`a lake type such as string, bigint or "decimal(20,8)" (in quotes, with a precision of at most 38)`)
			}
			types[column.key] = lakeType
		}
		put(&t.Types, name, types)
	}
}

// readHashKey takes the key byte for byte from the one place that has it.
func readHashKey(places ...value) (key string) {
	for _, place := range places {
		if place.present() && key != "" {
			place.reject("is a second hash key", "keep tables.hash_key alone")
		} else if place.present() {
			key = place.scalar(verbatim)
		}
	}
	return key
}

func readColumnRules(v value, t *Tables) {
	for _, table := range v.entries() {
		if table.key == hashKeyKey {
			continue
		}
		tablePattern, shown := table.expandedKey()
		table.checkTablePattern(tablePattern, shown)
		rules := map[string]ColumnRule{}
		for _, column := range table.entries() {
			pattern, shown := column.expandedKey()
			column.checkGlob(pattern, shown)
			if column.key == hashKeyKey && !slices.Contains([]ColumnRule{ExcludeColumn, HashColumn}, ColumnRule(column.text(""))) {
				column.reject("is in the place of a column rule", "move it to tables.hash_key")
			}
			rules[pattern] = ColumnRule(column.decision(string(ExcludeColumn), string(HashColumn)))
			if rules[pattern] == HashColumn && strings.TrimSpace(t.HashKey) == "" {
				column.reject("is hashed, and tables.hash_key is missing or empty",
					`hash_key: "${LAKEFEED_HASH_KEY}" under tables, with a secret from openssl rand -hex 32`)
			}
		}
		if _, repeated := t.Columns[tablePattern]; repeated {
			table.reject("names the same tables as an earlier entry", "put the rules in one entry")
		}
		if len(rules) == 0 {
			table.reject("has no rules", "COLUMN: exclude or COLUMN: hash, indented below it")
		}
		put(&t.Columns, tablePattern, rules)
	}
}
