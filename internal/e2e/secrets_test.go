package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
)

// These are short enough to fit whole into a column's bounds, and sort last, so that they would be one.
const (
	secret    = "zzTopSecret"
	published = "zzPublished"
)

// filesHolding lists where a text is: in the lake, the state folder, Glue or what lakefeed printed.
// It looks inside compressed files, and also for the text in hexadecimal and base64.
func (l *lake) filesHolding(text string) (places []string) {
	l.t.Helper()
	contents := map[string][]byte{"output": []byte(l.printed())}
	for _, key := range l.keys("") {
		contents[key], _ = l.get(key) // a running writer may have removed it
	}
	_ = filepath.WalkDir(l.stateFolder(), func(path string, _ fs.DirEntry, _ error) error {
		contents[path], _ = os.ReadFile(path)
		return nil
	})
	if l.glue != nil {
		for _, name := range l.glue.TableNames(l.name) {
			contents["Glue table "+name] = must(json.Marshal(l.glueTable(name)))(l.t)
		}
	}
	for place, data := range contents {
		readable := string(data) + unpack(data)
		if slices.ContainsFunc(spellings(text), func(s string) bool { return strings.Contains(readable, s) }) {
			places = append(places, place)
		}
	}
	return places
}

func spellings(text string) []string {
	all := []string{text, hex.EncodeToString([]byte(text))}
	for offset := range 3 {
		aligned := text[offset:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(aligned[:len(aligned)/3*3])))
	}
	return all
}

// unpack gives the content of a Parquet, gzip or Avro file as text, and "" for any other.
func unpack(data []byte) string {
	if table, err := oracle.ReadParquet(data); err == nil {
		return fmt.Sprint(table.Rows)
	}
	if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		text, _ := io.ReadAll(reader)
		return string(text)
	}
	var text strings.Builder
	if reader, err := ocf.NewReader(bytes.NewReader(data)); err == nil {
		for record := map[string]any{}; reader.Decode(&record) == nil; record = map[string]any{} {
			fmt.Fprintf(&text, "%s", record)
		}
	}
	return text.String()
}

// plantSecrets puts the secret into a table, a column and a key, with a text beside it that the search must find.
func plantSecrets(src *source) {
	src.runf(`CREATE TABLE vault (id int PRIMARY KEY, code varchar(40));
		CREATE TABLE people (email varchar(40) PRIMARY KEY, notes varchar(40), city varchar(40));
		CREATE TABLE logins (id int PRIMARY KEY, email varchar(40));
		INSERT INTO vault VALUES (1, '%[1]s');
		INSERT INTO people VALUES ('%[1]s1', '%[1]s', '%[2]s'), ('%[1]s2', NULL, NULL);
		INSERT INTO logins VALUES (1, '%[1]s1'), (2, NULL);`, secret, published)
}

func hideSecrets(l *lake) *lake {
	l.configure(`tables: {exclude: [%s], hash_key: %s, columns: {"*": {email: hash}, %s: {"no*": exclude}}}`,
		l.src.table("vault"), hashKey, l.src.table("people"))
	return l.expectTable("vault", excluded).expectColumn("people", "notes", excluded).
		expectColumn("people", "email", hashed).expectColumn("logins", "email", hashed)
}

func TestASecretIsNowhereAfterStreamingRenamesAndAReload(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		plantSecrets(src)
		l := hideSecrets(newLake(src).onAWS().configure("changes: {enabled: true}"))
		step := func(sql string) {
			src.run(strings.ReplaceAll(sql, "SECRET", secret))
			l.run("start", "--once", "--log-level", "debug")
			l.requireExact()
			require.Empty(t, l.filesHolding(secret), "after: %s", sql)
		}

		step("")
		require.Contains(t, l.rows("people").Cells("email"), slices.Min(l.rows("logins").Cells("email")), "hashed columns should join")
		step(`INSERT INTO vault VALUES (2, 'SECRET'); INSERT INTO people VALUES ('SECRET3', 'SECRET', '');
			UPDATE people SET email = 'SECRET4', notes = 'SECRET' WHERE email = 'SECRET2'; DELETE FROM people WHERE email = 'SECRET3';`)

		l.expectTable("safe", excluded).expectColumn("people", "remarks", excluded).expectColumn("people", "address", hashed)
		step(`ALTER TABLE vault RENAME TO safe; INSERT INTO safe VALUES (3, 'SECRET');
			ALTER TABLE people RENAME COLUMN notes TO remarks; ALTER TABLE people RENAME COLUMN email TO address;
			INSERT INTO people VALUES ('SECRET5', 'SECRET', '');`)
		l.expectColumn("members", "remarks", excluded).expectColumn("members", "address", hashed)
		step("ALTER TABLE people RENAME TO members; UPDATE members SET remarks = 'SECRET6';")
		l.run("resync", "--all")
		l.run("verify")
		step("")

		require.Empty(t, l.filesHolding(hashKey))
		found := strings.Join(l.filesHolding(published), " ")
		require.Contains(t, found, ".parquet", "the search should see into Parquet")
		require.Contains(t, found, ".avro", "the search should see into bounds")
	})
}

func TestAPurgeReachesAColumnThatTheSourceHasDropped(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	src.run("CREATE TABLE a (id int PRIMARY KEY, ssn text); CREATE TABLE b (LIKE a INCLUDING ALL);")
	l := newLake(src).configure("changes: {enabled: true}")
	l.run("init")
	src.runf("INSERT INTO a VALUES (1, '%s');", secret)
	l.sync()
	src.run("ALTER TABLE a DROP COLUMN ssn;")
	l.sync()
	l.configure(`tables: {columns: {"*": {ssn: exclude}}}`).run("start", "--once", "--purge-excluded")
	require.Empty(t, l.filesHolding(secret))
	l.run("start", "--once")
}

func TestATighterPolicyIsRefusedUntilItMayPurge(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		plantSecrets(src)
		l := newLake(src).onAWS().configure("changes: {enabled: true}")
		l.run("init")
		src.run("UPDATE people SET city = 'moved'; UPDATE vault SET id = 2;")
		l.sync()
		files := l.currentFiles()

		hideSecrets(l).exits(nonZero, "start --once", "vault", "notes", "email", "--purge-excluded")
		require.Equal(t, files, l.currentFiles())
		require.NotEmpty(t, l.filesHolding(secret))

		l.run("start", "--once", "--purge-excluded")
		l.requireExact()
		require.Empty(t, l.filesHolding(secret))
		require.NotContains(t, strings.Join(l.glue.TableNames(l.name), " "), "vault")
		if src.kind == postgres {
			require.Equal(t, []string{"public.logins", "public.people"}, src.publishedTables())
		}

		l.configure("tables: {hash_key: %s}", "another-"+hashKey).exits(nonZero, "start --once", "--purge-excluded")
		l.run("start", "--once", "--purge-excluded")
		l.requireExact()
	})
}

func TestAnotherConfigurationCannotPublishMoreByAccident(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	plantSecrets(src)
	l := hideSecrets(newLake(src)).configure("changes: {enabled: true}")
	l.run("init")
	for _, command := range []string{"verify", "compact", "start --once"} {
		l.exits(2, command+" --to lake --source "+src.url, "--config")
	}
	l.configure("changes: {enabled: false}")
	l.exits(2, "resync --all", "start --once")
	l.exits(1, "start --once", "feed", "--purge-excluded")
	require.NotNil(t, l.entry("people").Feed)
	require.Empty(t, l.filesHolding(secret))
}

func TestARuleOutlivesItsColumn(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	plantSecrets(src)
	l := hideSecrets(newLake(src))
	l.run("init")
	src.run("ALTER TABLE people DROP notes;")
	l.sync()
	l.sync()
}

func TestAnotherCompressionGivesTheFilesOfASnapshot(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createShop())
	l.run("init")
	l.configure("storage: {compression: snappy}").sync()
	fresh := newLake(l.src).configure("storage: {compression: snappy}")
	fresh.run("snapshot")
	require.Equal(t, fresh.currentFiles(), l.currentFiles())
}
