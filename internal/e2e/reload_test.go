package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/e2e/oracle"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestVerifyFindsPlantedFaultsAndResyncMendsThem(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		src.createItems("wrong", 1000).createItems("missing", 1000).createItems("sound", 1000)
		src.run("CREATE TABLE doubled (n int); INSERT INTO doubled VALUES (1), (2), (2);" + src.pick("ALTER TABLE doubled REPLICA IDENTITY FULL;", ""))
		l := newLake(src)
		l.run("init")
		before := l.manifest()
		src.run("UPDATE wrong SET n = 1 WHERE id = 777; INSERT INTO missing VALUES (424242, 0, ''); UPDATE sound SET n = 1;" +
			src.pick("DELETE FROM doubled WHERE ctid = (SELECT max(ctid) FROM doubled);", "DELETE FROM doubled WHERE n = 2 LIMIT 1;"))
		l.sync()
		l.run("verify")

		// Three tables go back to their earlier files, as if their changes had been dropped.
		planted := l.manifest()
		for _, name := range []string{"wrong", "missing", "doubled"} {
			planted.Tables[src.table(name)] = before.Tables[src.table(name)]
		}
		l.put(manifest.Key, string(must(json.Marshal(planted))(t)))
		l.loseState()

		l.run("verify", src.table("sound"))
		require.Regexp(t, `differing.*777`, l.exits(1, "verify "+src.table("wrong")))
		require.Regexp(t, `missing .*424242`, l.exits(1, "verify "+src.table("missing")))
		require.Regexp(t, `extra .*2`, l.exits(1, "verify "+src.table("doubled")))
		l.exits(1, "verify")

		l.run("resync", src.table("wrong"), src.table("missing"), src.table("doubled"))
		l.expectTable("sound", unread).sync()
		l.run("verify")
	})
}

func TestATableThatIsDroppedWhileItCannotLoadLeavesTheLakeHealthy(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil).createShop()
	l := newLake(src)
	l.run("init")
	src.createItems("late", 10)
	locker := must(src.Begin())(t)
	must(locker.Exec("LOCK public.late IN SHARE MODE"))(t)
	writer := l.start()
	l.await(writer.hasPrinted(`msg="paused, and trying again" activity="load public.late"`))
	must(locker.Exec("DROP TABLE public.late"))(t)
	require.NoError(t, locker.Commit())
	l.await(writer.hasPrinted(`msg="going on" activity="load public.late"`))
	writer.stop()
}

func TestResyncOfUnchangedTablesUploadsNothing(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop())
		l.run("init")
		require.Empty(t, l.newObjects("/data/", func() {
			l.run("resync", "--all")
			l.sync()
		}))
		require.Equal(t, []string{"reloaded", "reloaded", "reloaded"}, l.loadOutcomes())
		l.exits(nonZero, "resync "+src.table("ordres"), "ordres", "Try:")
	})
}

func TestVerifyNamesAFileThatIsMissingOrCutShort(t *testing.T) {
	t.Parallel()
	src := newPostgres(t)
	sizes := map[string]int{"missing": -1, "empty": 0, "tiny": 7, "short": 100}
	for name := range sizes {
		src.createItems(name, 10)
	}
	l := newLake(src).onAWS()
	l.run("init")
	var keys []string
	for name, size := range sizes {
		key := l.keys("public." + name + "/data/")[0]
		if keys = append(keys, key); size < 0 {
			require.NoError(t, l.store.Delete(t.Context(), key))
		} else {
			l.put(key, string(must(l.get(key))(t)[:size]))
		}
	}
	l.exits(1, "verify", keys...)
	l.sync()
}

func TestTheNextRunFreesTheSlotOfAReloadThatWasKilled(t *testing.T) {
	t.Parallel()
	src := ownPostgres(t, nil).createItems("items", 1)
	l := newLake(src)
	l.run("init")
	src.createItems("late", 1)
	open := must(src.Begin())(t)
	must(open.Exec("UPDATE public.items SET n = 1"))(t)
	var abandoned []string
	for range 2 {
		writer := l.start("--log-format", "json")
		l.await(func() error {
			slots := src.texts("SELECT slot_name FROM pg_replication_slots WHERE temporary")
			if len(slots) != 1 || slices.Equal(slots, abandoned) {
				return fmt.Errorf("the temporary slots are %v, and were %v", slots, abandoned)
			}
			abandoned = slots
			return nil
		})
		l.await(writer.hasPrinted(`"msg":"the snapshot waits for transactions`))
		writer.kill()
	}
	l.run("teardown")
	l.await(func() error { return expect(len(src.replicationObjects()) == 0, "a slot is left") })
	require.NoError(t, open.Rollback())
}

func TestAMissingOrCorruptFileIsMended(t *testing.T) {
	t.Parallel()
	damages := map[string]func(l *lake, key string){
		"missing": func(l *lake, key string) { require.NoError(l.t, l.store.Delete(context.Background(), key)) },
		"corrupt": func(l *lake, key string) {
			data := must(l.get(key))(l.t)
			data[len(data)/3] ^= 0xff
			l.put(key, string(data))
		},
	}
	for name, damage := range damages {
		for _, folder := range []string{"data", "metadata"} {
			t.Run(name+" in "+folder, func(t *testing.T) {
				t.Parallel()
				src := newPostgres(t).createItems("items", 1000)
				l := newLake(src).onAWS()
				l.run("init")
				for _, key := range l.keys("public.items/" + folder + "/") {
					damage(l, key)
				}
				l.loseState()
				src.run("UPDATE items SET n = 1 WHERE id = 1;")
				l.sync()
			})
		}
	}
	t.Run("missing in an idle table", func(t *testing.T) {
		t.Parallel()
		l := initShop(newPostgres(t))
		require.NoError(t, l.store.Delete(context.Background(), append(l.keys("orders/data/"), l.keys("cards/current/")...)...))
		l.loseState()
		l.sync()
	})
}

func TestAFailedTableKeepsItsDataUntilItsTypeIsSet(t *testing.T) {
	t.Parallel()
	src := newPostgres(t).createShop()
	l := newLake(src).onAWS()
	l.run("init")
	good := l.rows("orders")
	src.run("UPDATE orders SET total = 'NaN' WHERE id = 1; UPDATE cards SET number = 'goes on';")
	moved := src.slotReached()
	l.expectTable("orders", failed).sync()

	l.await(moved)
	require.Regexp(t, `(?s)types:.*total.*string`, l.run("status"))
	l.exits(1, "status --check", "public.orders")
	require.Contains(t, fmt.Sprint(l.glueTable("orders").Parameters), "failed")
	require.NoError(t, oracle.Diff(good, must(l.rowsThroughGlue("orders", time.Time{}))(t)))

	l.configure("tables: {types: {public.orders: {total: string}}}")
	l.expectTable("orders", active).expectColumn("orders", "total", asString).sync()
	l.run("status", "--check")
}

func TestSchemaChangesReachGlueAndADroppedTableKeepsItsData(t *testing.T) {
	forBothKinds(t, func(t *testing.T, src *source) {
		l := newLake(src.createShop()).onAWS()
		l.run("init")
		cards := l.rows("cards")
		src.run(`ALTER TABLE orders ADD channel varchar(8) DEFAULT 'web'; ALTER TABLE orders DROP COLUMN placed;
			ALTER TABLE orders RENAME COLUMN note TO remark; DROP TABLE cards; CREATE TABLE refunds (id int PRIMARY KEY);`)
		l.sync()

		var columns []string
		for _, column := range l.glueTable("orders").Columns {
			columns = append(columns, column.Name)
		}
		require.Equal(t, "id customer_id total remark channel", strings.Join(columns, " "))
		require.Greater(t, l.entry("orders").SchemaVersion, 1)
		require.NoError(t, oracle.Diff(l.rows("orders"), must(l.rowsThroughGlue("orders", time.Time{}))(t)))
		require.Equal(t, manifest.Dropped, l.entry("cards").Status)
		require.NoError(t, oracle.Diff(cards, must(l.rowsThroughGlue("cards", time.Time{}))(t)))
		l.glueTable("refunds")
	})
}

func TestCascadesFromAParentThatIsNotExported(t *testing.T) {
	t.Parallel()
	src := newMySQL(t).createShop()
	l := newLake(src).configure("tables: {exclude: ['*.customers']}").expectTable("customers", excluded)
	l.run("init")
	src.changeShop()
	l.expectTable("orders", unread).sync()
}
