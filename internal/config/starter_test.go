package config

import (
	"regexp"
	"testing"

	"github.com/gobwas/glob"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func starterOf(t *testing.T, c *Config, tables ...string) string {
	t.Helper()
	text, err := Starter(c, tables)
	require.NoError(t, err)
	return string(text)
}

func TestStarterKeepsTheSourceTheLakeAndEveryRule(t *testing.T) {
	c := parse(t, fullText(t), AllSections)
	text := starterOf(t, c, "public.orders")
	assert.NotContains(t, text, "hunter2")
	assert.NotContains(t, text, "pepper")

	t.Setenv("LAKEFEED_HASH_KEY", c.Tables.HashKey)
	loaded := parse(t, text, AllSections)
	assert.Equal(t, c.Tables, loaded.Tables)
	assert.Equal(t, c.Source.URL, loaded.Source.URL)
	assert.Equal(t, c.Source.Schemas, loaded.Source.Schemas)
	assert.Equal(t, c.Storage.Prefix, loaded.Storage.Prefix)
	assert.Equal(t, c.Replication, loaded.Replication)
	assert.Equal(t, c.Catalog, loaded.Catalog)
}

func TestStarterHoldsNoPassword(t *testing.T) {
	for given, want := range map[string]string{
		"mysql://u:hunter2@h:3306/d?tls=true":                      "mysql://u:${PASSWORD}@h:3306/d?tls=true",
		"postgres://u@srv:hunter2@x:y@h/d":                         "postgres://u@srv:${PASSWORD}@h/d",
		"postgres://u@h:5432/d?password=hunter2&sslpassword=other": "postgres://u@h:5432/d?password=${PASSWORD}&sslpassword=${SSLPASSWORD}",
		`host=h password = 'hunter2 \' x' dbname=d`:                "host=h password = ${PASSWORD} dbname=d",
		"postgres://u@h:5432/d":                                    "postgres://u@h:5432/d",
	} {
		c, err := FromFlags(Flags{Source: given}, SourceSection)
		require.NoError(t, err)
		text := starterOf(t, c)
		assert.Contains(t, text, `url: "`+want+`"`)
		assert.NotContains(t, text, "hunter2")
	}
}

func TestStarterListsTablesAsPatternsThatMatchOnlyThem(t *testing.T) {
	c, err := FromFlags(Flags{Source: "postgres://h/d"}, SourceSection)
	require.NoError(t, err)
	names := []string{"public.orders", "a.b\nstorage: x", `a."q" \ *[{`, "a.${HOME}", "a.x, y - z", "a.\u0085\u2028é😀"}
	text := starterOf(t, c, names...)
	assert.Empty(t, parse(t, text, AllSections).Tables.Exclude)

	uncommented := regexp.MustCompile(`(?m)^( *)# (- |catalog:|changes:|monitor:|tags:)`).ReplaceAllString(text, "$1$2")
	patterns := parse(t, uncommented, AllSections).Tables.Exclude
	require.Len(t, patterns, len(names))
	for i, pattern := range patterns {
		for j, name := range names {
			assert.Equal(t, i == j, glob.MustCompile(pattern).Match(name), "%q on %q", pattern, name)
		}
	}
}
