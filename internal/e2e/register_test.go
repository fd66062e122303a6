package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

func TestNoHiveTableIsLeftOverAnEmptyFolder(t *testing.T) {
	t.Parallel()
	registrar := newLake(newPostgres(t).createItems("items", 2)).onAWS().configure("catalog: {table_format: hive}")
	l := registrar.elsewhere().configure("{catalog: null, storage: {current: false}}")
	l.run("init")
	registrar.exits(2, "catalog register", "storage.current")
	require.Empty(t, l.glue.TableNames(l.name))

	l.configure("storage: {current: true}").run("start", "--once")
	registrar.run("catalog", "register")
	files := l.currentFiles()
	l.configure("storage: {current: false}").exits(2, "start --once", "storage.current")
	require.Equal(t, files, l.currentFiles())
}

func TestRegisterLeavesARunningWriterItsDatabase(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createItems("items", 2)).onAWS()
	writer := l.start()
	l.awaitExact()
	mover := l.elsewhere().configure("catalog: {database: other}")
	mover.exits(2, "catalog register", l.name)
	require.Empty(t, l.glue.TableNames("other"))
	writer.stop()
	mover.run("catalog", "register")
	require.Equal(t, []string{"items"}, l.glue.TableNames("other"))
}

func TestALakeThatHasForgottenItsDatabaseNeedsNoGlue(t *testing.T) {
	t.Parallel()
	l := newLake(newPostgres(t).createItems("items", 2)).onAWS()
	l.run("init")
	require.NoError(t, l.store.Delete(t.Context(), manifest.CatalogKey))
	l.glue.ResetRequests()
	l.src.run("DELETE FROM items WHERE id = 1;")
	l.configure("catalog: {type: none}").run("compact", "--expire")
	require.Empty(t, l.glue.Requests())
}
