package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

const least = "source: {postgres: {url: 'postgresql://db/app'}}\nstorage: {path: /lake}\n"

func parse(t *testing.T, text string, required Sections) *Config {
	t.Helper()
	c, err := Parse("f.yml", []byte(text), required)
	require.NoError(t, err)
	return c
}

func fullText(t *testing.T) string {
	t.Helper()
	t.Setenv("PASSWORD", "hunter2")
	t.Setenv("KEY", " pepper\n")
	text, err := os.ReadFile("testdata/full.yml")
	require.NoError(t, err)
	return string(text)
}

func TestEveryKeyIsRead(t *testing.T) {
	assert.Equal(t, &Config{
		Source: Source{
			Kind: Postgres, URL: "postgresql://cdc:hunter2@db/app", Schemas: []string{"public", "billing"},
			MaxConns: 4, ConnectTimeout: 3 * time.Second, IAMAuth: true, IAMRegion: "eu-west-1",
		},
		Storage: Storage{
			Bucket: "lake", Prefix: "cdc/prod/", Region: "us-east-1", Endpoint: "http://127.0.0.1:9000", KMSKeyID: "alias/lake",
			Current: true, Retention: 36 * time.Hour, Compression: "snappy",
		},
		Replication: Replication{Publication: "my_pub", Slot: "my_slot"},
		Flush:       Flush{Interval: 10 * time.Second, MaxRows: 1000, FoldInterval: 10 * time.Minute},
		State:       State{Path: "/var/lib/pgcdc/state.db.lakefeed", Memory: 1 << 30, Cache: 2e9},
		Tables: Tables{
			Include: []string{"public.*", "billing.*"}, Exclude: []string{"*.cache_*"},
			Tags:         map[string][]string{"pii": {"public.cards", "billing.*"}, "ephemeral": {"*.session*"}, "core": {"public.orders"}},
			ExcludedTags: []string{"ephemeral", "pii"}, ExcludeUntagged: true,
			Types:   map[string]map[string]manifest.Type{"public.fx": {"rate": manifest.DecimalType(20, 8)}},
			Columns: map[string]map[string]ColumnRule{"public.users": {"email": HashColumn, "notes": ExcludeColumn}},
			HashKey: " pepper\n",
		},
		Profiles: Profiles{Enabled: true, Roles: []string{"analyst_role"}, Aliases: map[string]string{"analyst_role": "analyst"}, SyncInterval: time.Minute},
		Catalog:  manifest.Catalog{Database: "app", Region: "us-east-1", Format: manifest.HiveFormat},
		Changes:  Changes{Enabled: true, Only: true, Operations: []string{"insert", "delete"}, Retention: 30 * day},
		Monitor:  Monitor{Listen: "127.0.0.1:9090"},
	}, parse(t, fullText(t), AllSections))
}

func TestDefaultsAndRelativePaths(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", "/home/u")
	here, err := os.Getwd()
	require.NoError(t, err)
	assert.Equal(t, &Config{
		Source:   Source{Kind: MySQL, URL: "mysql://db/app", MaxConns: 8, ConnectTimeout: 10 * time.Second},
		Storage:  Storage{Path: filepath.Join(here, "lake"), Base: true, Current: true, Retention: 2 * time.Hour, Compression: "zstd"},
		Flush:    Flush{Interval: 30 * time.Second, FoldInterval: time.Hour},
		State:    State{Path: filepath.Join(here, ".lakefeed"), Memory: 512 << 20, Cache: 10 << 30},
		Profiles: Profiles{SyncInterval: 5 * time.Minute},
		Catalog:  manifest.Catalog{Format: manifest.IcebergFormat},
		Changes:  Changes{Operations: []string{"insert", "update", "delete", "truncate"}, Retention: 168 * time.Hour},
	}, parse(t, "source: {mysql: {url: 'mysql://db/app'}}\nstorage: {path: lake/}\ntables:\ncatalog: ~\n", AllSections))
	assert.Equal(t, "/home/u/lake", parse(t, "storage: {path: ~/lake}", StorageSection).Storage.Path)
}

func TestSpellingsOfOneFile(t *testing.T) {
	text := fullText(t)
	want := parse(t, text, AllSections)
	replace := func(pairs ...string) string {
		changed := strings.NewReplacer(pairs...).Replace(text)
		require.NotEqual(t, text, changed)
		return changed
	}
	const hashKey = "  hash_key: \"${KEY}\"\n"
	for name, variant := range map[string]string{
		"BOM and CRLF":        "\ufeff" + replace("\n", "\r\n"),
		"document markers":    "---\n" + text + "...\n---\n",
		"quoted numbers":      replace("max_conns: 4", `max_conns: "4"`, "1000", "'1_000'", "interval_sec: 10\n", "interval_sec: 010\n", "600", "600.0"),
		"booleans":            replace("true", "True", "false", `"no"`),
		"upper-case choices":  replace("type: s3", "type: S3", "pii: exclude", "pii: Exclude"),
		"spaced units":        replace("1GiB", "1024 mib", "30d", "30 days"),
		"one pattern":         replace("exclude:\n    - ", "exclude: "),
		"slashes in a prefix": replace("cdc/prod", "/cdc/prod/"),
		"no storage type":     replace("  type: s3\n", ""),
		"aliases":             replace(`"public.*", "billing.*"`, `"public.*", &b "billing.*"`, `public.cards, "billing.*"`, "public.cards, *b"),
		"merge":               replace("{email: hash, notes: exclude}", "{<<: {email: exclude, notes: exclude}, email: hash}"),
		"hash key at the top": replace(hashKey, hashKey[2:]),
		"hash key in columns": replace(hashKey, "", "columns: {", `columns: {hash_key: "${KEY}", `),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, parse(t, variant, AllSections)) })
	}
}

func TestErrorsNameTheLineAndNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"stroage: {}":                                   "f.yml:1: stroage is an unknown key; did you mean storage?",
		"flush:\n  interval: 5":                         "f.yml:2: flush.interval is an unknown key; did you mean interval_sec?",
		"flush: {}\nflush: {}":                          "f.yml:2: flush is set twice, first on line 1",
		"tables:\n  exclude: [a.b]\n  exclude: [a.c]":   "f.yml:3: tables.exclude is set twice, first on line 2",
		"flush: {}\n---\nstate: {}":                     "f.yml:2: a second YAML document",
		"- a":                                           "f.yml:1: the file must hold keys",
		"flush:\n\tmax_rows: 1":                         "f.yml is not valid YAML: line 2",
		"tables: {hash_key: *hunter2}":                  "f.yml is not valid YAML",
		"flush: &a {<<: *a}":                            "f.yml:1: flush.<< merges a mapping into itself",
		"flush: {interval_sec: 0}":                      `f.yml:1: flush.interval_sec cannot be "0"`,
		"flush: {interval_sec: 30s}":                    "a whole number",
		"flush: {max_rows: '1,000'}":                    "a whole number",
		"flush: {max_rows: 1.000}":                      "a whole number",
		"flush: {max_rows: [1]}":                        "must be a single value",
		"flush: {max_rows: '${SECRET}'}":                `cannot be "${SECRET}"`,
		"flush: {max_rows: '${SECRET:-1}'}":             "does not begin a variable",
		"flush:\n  max_rows: ${LAKEFEED_UNSET}":         "f.yml:2: flush.max_rows uses the variable LAKEFEED_UNSET, which is not set",
		"state: {memory: 31MiB}":                        "at least 32 MiB",
		"state: {memory: '1,5GiB'}":                     "a size such as",
		"storage: {path: /a/lake}\nstate: {path: /a}":   "f.yml:2: state.path holds the lake",
		"storage: {path: a, retention: 7}":              "a time with its unit",
		"storage: {path: a, base: maybe}":               "true or false",
		"storage: {type: gcs}":                          "filesystem or s3",
		"storage: {type: s3}":                           "storage.bucket is missing",
		"storage: {path: a, bucket: b}":                 "is set beside storage.path",
		"storage: {path: 's3://b/p'}":                   "is a URL, not a folder",
		"storage: {bucket: b/p}":                        "the bucket's name alone",
		"storage: {bucket: b, prefix: a//b}":            "storage.prefix cannot be",
		"storage: {path: a, kms_key_id: k}":             "cannot encrypt a local folder",
		"storage: {path: a, partition_by_tag: true}":    "partition_by_tag cannot be true",
		"storage: {bucket: b, endpoint: 'u:hunter2@h'}": "storage.endpoint cannot be this value",
		"replication: {slot: My-Slot}":                  "lower-case",
		"catalog: {type: glue}":                         "catalog.database is missing",
		"storage: {path: a, current: false}\ncatalog: {database: d, table_format: hive}": "f.yml:2: catalog.table_format is hive",
		"changes: {only: true, enabled: false}":                                          "nothing would be exported",
		"changes: {operations: []}":                                                      "is empty",
		"changes: {operations: [insret]}":                                                "did you mean insert?",
		"monitor: {listen: 9090}":                                                        "monitor.listen cannot be",
		"profiles: {roles: [a]}":                                                         "profiles.source is missing",
		"profiles: {source: pg_acl, aliases: {a: x, b: x}}":                              "same alias as a",
		least + "profiles: {source: mysql_acl}":                                          "f.yml:3: profiles.source does not fit a postgres source",
		"source:\n  postgres: {url: a}\n  mysql: {url: b}":                               "f.yml:3: source.mysql is set beside source.postgres",
		"source: {mysql: {schemas: [a]}}":                                                "source.mysql.schemas is an unknown key",
		"source: {postgres: {url: '${EMPTY}'}}":                                          "source.postgres.url is missing",
		"source: {postgres: {url: 'mysql://u:hunter2@h/d'}}":                             "is not a postgres URL",
		"source: {postgres: {url: 'postgres://u:hunter2%@h/d'}}":                         "is not a valid URL",
		"source: {postgres: {url: 'postgres://u:12/hunter2@h/d'}}":                       "is not a valid URL",
		"source: {postgres: {url: 'postgres://u:12?hunter2@h/d'}}":                       "is not a valid URL",
		"source: {postgres: {url: 'postgres://u:12#hunter2@h/d'}}":                       "is not a valid URL",
		"source: {postgres: {url:postgres://u:hunter2@h/d}}":                             "is an unknown key",
		"source: {postgres: {url: postgres://u:a,hunter2@h/d}}":                          "is an unknown key",
		"source: postgres://u:hunter2@h/d":                                               "source must hold keys",
		"tables:\n  exclude:\n    - a.b\n    - 'a.[b'":                                   `f.yml:4: tables.exclude has the bad glob "a.[b"`,
		"tables: {exclude: [cards]}":                                                     "can match no schema.table",
		"tables: {exclude: 'a.b, a.c'}":                                                  "several patterns in one",
		"tables:\n  exclude:\n  - a.b\n    - a.c":                                        "several patterns in one",
		"tables: {exclude: ['${EMPTY}']}":                                                "has an empty entry",
		"tables:\n  include:\n  # - a.b":                                                 "f.yml:2: tables.include is empty",
		"tables: {exclude: ['a.{b, c}']}":                                                "has a space beside a comma",
		"tables: {include: []}":                                                          "tables.include is empty",
		"tables:\n  tags: {pii: [a.b]}\n  policy: {PII: exclude}":                        "f.yml:3: tables.policy.PII is a policy for an unknown tag; did you mean pii?",
		"tables: {tags: {pii: [a.b]}, policy: {pii: exlude}}":                            "did you mean exclude?",
		"tables: {tags: {pii: [a.b]}, policy: {pii: }}":                                  "tables.policy.pii has no value",
		"tables: {tags: {untagged: [a.b]}}":                                              "is reserved",
		"tables: {types: {a.b: {c: 'decimal(40,2)'}}}":                                   "a lake type",
		"tables: {types: {b: {c: string}}}":                                              "does not name a table",
		"tables: {columns: {a.b: {c: mask}}}":                                            "exclude or hash",
		"tables: {columns: {a.b: }}":                                                     "has no rules",
		"tables: {columns: {a.b: {c: hash}}}":                                            "hash_key is missing",
		"tables: {columns: {a.b: {c: hash}}, hash_key: '${EMPTY}'}":                      "hash_key is missing or empty",
		"tables: {columns: {a.b: {hash_key: hunter2}}}":                                  "move it to tables.hash_key",
		"tables: {hash_key: hunter2}\nhash_key: hunter2":                                 "f.yml:2: hash_key is a second hash key",
	} {
		_, err := Parse("f.yml", []byte(text), AllSections&^(SourceSection|StorageSection))
		if assert.ErrorContains(t, err, want, text) {
			assert.True(t, problem.IsUsage(err), text)
			assert.NotContains(t, err.Error(), "hunter2", text)
		}
	}
}

func TestOnlyRequiredSectionsNeedTheirVariables(t *testing.T) {
	text := fullText(t)
	require.NoError(t, os.Unsetenv("PASSWORD"))
	require.NoError(t, os.Unsetenv("KEY"))

	c := parse(t, text, StorageSection|CatalogSection)
	assert.Equal(t, Default().Source, c.Source)
	assert.Equal(t, Tables{}, c.Tables)
	assert.Equal(t, "lake", c.Storage.Bucket)
	assert.Equal(t, "app", c.Catalog.Database)

	_, err := Parse("f.yml", []byte(text), TablesSection)
	require.ErrorContains(t, err, "f.yml:38: tables.hash_key uses the variable KEY")
	_, err = Parse("f.yml", nil, SourceSection)
	require.ErrorContains(t, err, "source.postgres.url is missing")
	_, err = Parse("f.yml", nil, StorageSection)
	require.ErrorContains(t, err, "storage.path is missing")
}

func TestFlagsStandForAFile(t *testing.T) {
	for flags, text := range map[Flags]string{
		{Source: "postgresql://db/app", To: "/lake"}:                   least,
		{Source: "host=db dbname=app", To: "s3://b"}:                   "source: {postgres: {url: host=db dbname=app}}\nstorage: {bucket: b}",
		{Source: "mysql://db/app", To: "s3://b/cdc/prod", Glue: "app"}: "source: {mysql: {url: 'mysql://db/app'}}\nstorage: {bucket: b, prefix: cdc/prod/}\ncatalog: {database: app}",
	} {
		c, err := FromFlags(flags, AllSections)
		require.NoError(t, err)
		want := parse(t, text, AllSections)
		want.FromFlags = true
		assert.Equal(t, want, c)
	}
	for flags, want := range map[Flags]string{
		{To: "lake"}:            "--source is missing",
		{Source: "mysql://h/d"}: "--to is missing",
		{Source: "oracle://u:hunter2@h", To: "lake"}:       "--source is not a PostgreSQL or MySQL URL",
		{Source: "mysql://h/d", To: "s3://"}:               "--to (storage.bucket) is missing",
		{Source: "mysql://h/d", To: "gs://b"}:              "--to (storage.path) is a URL",
		{Source: "mysql://h/d", To: "lake", Glue: "my db"}: "--glue (catalog.database) cannot be",
	} {
		_, err := FromFlags(flags, AllSections)
		require.ErrorContains(t, err, want)
		assert.True(t, problem.IsUsage(err))
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParse(f *testing.F) {
	full, err := os.ReadFile("testdata/full.yml")
	require.NoError(f, err)
	f.Add(full)
	f.Add([]byte(least + "tables: &t {columns: {<<: [*t, {a.b: {c: exclude}}]}}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := Parse("f.yml", text, 0); err != nil {
			require.True(t, problem.IsUsage(err), err)
		}
	})
}
