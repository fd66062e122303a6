package mysql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// scenario has statements with "; " between them. One that starts with "mysql:" or "mariadb:" is for that kind alone.
type scenario struct {
	name, setup, changes string
	// followed is all tables if empty.
	followed, reloaded string
	// reloadedOnMariaDB takes the place of reloaded there.
	reloadedOnMariaDB string
}

func (d *database) script(text string) {
	d.t.Helper()
	own, other := "mysql:", "mariadb:"
	if d.mariaDB {
		own, other = other, own
	}
	for sql := range strings.SplitSeq(strings.ReplaceAll(text, ";\n", "; "), "; ") {
		if sql = strings.TrimSpace(sql); sql != "" && !strings.HasPrefix(sql, other) {
			d.exec(strings.TrimPrefix(sql, own))
		}
	}
}

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			d := newDatabase(t)
			d.script(s.setup)
			l := d.attach(nil, strings.Fields(s.followed)...)
			d.script(s.changes)
			if strings.HasPrefix(s.name, "unlogged") && strings.HasPrefix(d.server.Flavor, "mysql-9") {
				s.reloaded = ""
			}
			if d.mariaDB && s.reloadedOnMariaDB != "" {
				s.reloaded = s.reloadedOnMariaDB
			}
			l.check(strings.Fields(s.reloaded)...)
		})
	}
}

const twoTables = `CREATE TABLE t (id int PRIMARY KEY, v int, s varchar(20) DEFAULT 'x'); CREATE TABLE u (id int PRIMARY KEY);
	INSERT INTO t VALUES (1, 1, 'a'), (2, NULL, 'b'); INSERT INTO u VALUES (1); `

func TestRowChanges(t *testing.T) {
	const documents = `CREATE TABLE t (id int PRIMARY KEY, k json, n int, j json); INSERT INTO t VALUES
		(1, '[1]', 0, '{"a": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "b": 1, "c d": [1, {"é": 2}, 3], "e": 4}')`
	runScenarios(t, []scenario{
		{name: "keys", setup: `CREATE TABLE bin (id binary(4) PRIMARY KEY, v int); INSERT INTO bin VALUES (x'01020000', 1), (x'01020300', 2);
			CREATE TABLE names (name varchar(10) PRIMARY KEY); INSERT INTO names VALUES ('ann'); CREATE TABLE bag (a int); INSERT INTO bag VALUES (1), (1), (1)`,
			changes: `UPDATE bin SET v = 9 WHERE v = 1; DELETE FROM bin WHERE v = 2; UPDATE names SET name = 'ANN'; DELETE FROM bag LIMIT 1; UPDATE bag SET a = 2 LIMIT 1`},
		{name: "truncate and rotation", setup: twoTables, changes: "TRUNCATE t; FLUSH BINARY LOGS; REPLACE INTO t VALUES (5, 5, ''), (5, 6, '')"},
		{name: "compression", setup: twoTables, changes: `mysql:SET binlog_transaction_compression = ON; mariadb:SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10;
			BEGIN; INSERT INTO t SELECT id + 10, v, REPEAT('x', 20) FROM t; UPDATE t SET v = 3; DELETE FROM u; COMMIT; ALTER TABLE t ADD n int DEFAULT 3;
			XA START 'z'; DELETE FROM t WHERE id = 1; XA END 'z'; XA PREPARE 'z'; XA COMMIT 'z'; mariadb:SET GLOBAL log_bin_compress = OFF`},
		{name: "partial JSON", setup: documents, changes: `mysql:SET binlog_row_value_options = PARTIAL_JSON;
			UPDATE t SET j = JSON_SET(j, '$.b', 2, '$."c d"[1]."é"', 7, '$.e', false); UPDATE t SET j = JSON_REMOVE(j, '$."c d"[0]', '$.b'), n = 1;
			UPDATE t SET j = JSON_SET(j, '$.b', 1, '$."c d"[5]', 9); mysql:UPDATE t SET j = JSON_REPLACE(j, '$."c d"[last]', 0), k = JSON_SET(k, '$[0]', 2);
			UPDATE t SET j = JSON_SET(j, '$.nothing.here', 1), n = 2`},
		{name: "minimal images", setup: twoTables + "CREATE TABLE w (id int AUTO_INCREMENT PRIMARY KEY, f float DEFAULT 1.2345678, e enum('a','b') DEFAULT 'b', at datetime(6) DEFAULT NOW(6), b blob, r double DEFAULT (RAND()))",
			changes: `SET binlog_row_image = MINIMAL; UPDATE t SET v = 7; DELETE FROM t WHERE id = 2; INSERT INTO t (id) VALUES (3);
			INSERT INTO w () VALUES (); UPDATE w SET b = 'b'`},
		{name: "minimal images that set the key", setup: twoTables, reloadedOnMariaDB: "t", changes: `SET binlog_row_image = MINIMAL; UPDATE t SET id = 9 WHERE id = 1;
			REPLACE INTO t (id, v) VALUES (9, 1); INSERT INTO t (id) VALUES (2) ON DUPLICATE KEY UPDATE v = 4`},
		{name: "minimal images of virtual columns", reloadedOnMariaDB: "t", changes: "SET binlog_row_image = MINIMAL; UPDATE t SET a = 6; UPDATE bag SET a = 4",
			setup: `CREATE TABLE t (id int PRIMARY KEY, a int, v int AS (a + 1) VIRTUAL); CREATE TABLE bag (a int, v int AS (a + 1) VIRTUAL);
			INSERT INTO t (id, a) VALUES (1, 1); INSERT INTO bag (a) VALUES (1)`},
		{name: "minimal insert before a new default", setup: twoTables, reloaded: "t",
			changes: "SET binlog_row_image = MINIMAL; INSERT INTO t (id) VALUES (3); ALTER TABLE t ALTER s SET DEFAULT 'y'"},
		{name: "minimal insert after a new default", setup: twoTables,
			changes: "SET binlog_row_image = MINIMAL; ALTER TABLE t ALTER s SET DEFAULT 'y'; INSERT INTO t (id) VALUES (3)"},
		{name: "no blobs", reloadedOnMariaDB: "t", setup: "CREATE TABLE t (id int PRIMARY KEY, v int, b text); CREATE TABLE bag (v int, b text); INSERT INTO t VALUES (1, 1, 'x'); INSERT INTO bag VALUES (1, 'x')",
			changes: "SET binlog_row_image = NOBLOB; UPDATE t SET v = 2, id = 2; UPDATE bag SET v = 2; INSERT INTO t (id) VALUES (3)"},
		{name: "generated and hidden columns", setup: `CREATE TABLE t (id int PRIMARY KEY, a int, v int AS (a + 1) VIRTUAL, s int AS (a * 2) STORED, b text, j json);
			mysql:CREATE INDEX f ON t ((a + 5)); mysql:CREATE INDEX m ON t ((CAST(j AS CHAR(9) ARRAY))); mysql:CREATE INDEX n ON t ((CAST(j->'$.n' AS UNSIGNED ARRAY)));
			mariadb:ALTER TABLE t ADD UNIQUE (b), ADD age datetime AS (NOW()) VIRTUAL AFTER id; CREATE TABLE bag (a int, v int AS (a + 1) VIRTUAL)`,
			changes: `INSERT INTO t (id, a, b, j) VALUES (1, 1, 'x', '["a"]'), (2, 2, 'y', NULL), (3, 3, 'z', NULL); UPDATE t SET a = 5 WHERE id = 1; UPDATE t SET b = 'w' WHERE id = 3;
			INSERT INTO bag (a) VALUES (1), (2); UPDATE bag SET a = 3 WHERE a = 1; DELETE FROM bag WHERE a = 2`},
		{name: "XA", setup: twoTables, changes: `XA START 'x'; INSERT INTO u VALUES (3); XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x';
			XA START 'x', 'Br', 7; INSERT INTO u VALUES (4); XA END 'x', 'Br', 7; XA PREPARE 'x', 'Br', 7; XA COMMIT 'x', 'Br', 7;
			XA START 'y'; INSERT INTO u VALUES (5); XA END 'y'; XA COMMIT 'y' ONE PHASE`},
		{name: "statement format", setup: twoTables + "CREATE VIEW w AS SELECT * FROM t", reloaded: "t u", changes: "SET binlog_format = STATEMENT; UPDATE w SET v = 5"},
		{name: "bookkeeping statements", setup: twoTables + "CREATE TABLE IF NOT EXISTS mysql.heartbeat (v int)",
			changes: "SET binlog_format = STATEMENT; INSERT INTO mysql.heartbeat (v) VALUES (1); DELETE FROM mysql.heartbeat"},
	})
}

func TestSchemaChanges(t *testing.T) {
	scenarios := []scenario{
		{name: "harmless", setup: twoTables + "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5))", changes: `CREATE INDEX i ON t (v);
			ALTER TABLE t ADD UNIQUE KEY k (s), COMMENT = 'DROP, x', ALGORITHM = COPY; DROP INDEX i ON t; ANALYZE TABLE t; OPTIMIZE TABLE t; ALTER TABLE t ENGINE = InnoDB;
			ALTER TABLE t ALTER v SET DEFAULT 4, AUTO_INCREMENT 7; CREATE TABLE IF NOT EXISTS t (a int); CREATE TABLE c AS SELECT * FROM t; DROP TABLE c;
			ALTER TABLE p ADD PARTITION (PARTITION b VALUES LESS THAN (9)); INSERT INTO p VALUES (7); CREATE VIEW w AS SELECT 1; ALTER TABLE t MODIFY v int COMMENT 'c';
			CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW INSERT INTO u VALUES (NEW.id); ALTER TABLE u ADD CONSTRAINT f FOREIGN KEY (id) REFERENCES t (id);
			INSERT INTO t VALUES (3, 3, 'c'); ALTER TABLE u DROP FOREIGN KEY f; CREATE TEMPORARY TABLE t (a int); TRUNCATE t; DROP TABLE t`},
		{name: "add", setup: twoTables, changes: `INSERT INTO t VALUES (3, 3, 'c'); /* tool */ ALTER TABLE t ADD plan varchar(8) NOT NULL DEFAULT 'free' AFTER id;
			INSERT INTO t VALUES (4, 'pro', 4, 'd'); ALTER TABLE t ADD COLUMN a bool DEFAULT true FIRST, ADD (b decimal(9,2) DEFAULT -1.5, c text, d json), ADD e enum('x','it''s') NOT NULL,
			ADD f datetime(3) DEFAULT '2020-01-02 03:04:05.6', ADD g bigint(20) unsigned NOT NULL, ADD h char(3) CHARACTER SET latin1 DEFAULT 'a ', ADD i float DEFAULT '0.1',
			ADD j bit(3) DEFAULT b'101', ADD k binary(3) DEFAULT 'a', ADD l timestamp NULL, ADD m time(2) NOT NULL, ADD n varchar(3) COLLATE utf8mb4_bin DEFAULT 'é😀' /*!80023 INVISIBLE */,
			ADD o date DEFAULT '2020-02-29', ADD p year DEFAULT 2020, ADD q set('a','b') NOT NULL, ADD r text NOT NULL, ADD w numeric DEFAULT 3, ADD x double precision NOT NULL; UPDATE t SET v = 9 WHERE id = 1`},
		{name: "drop and rename", setup: twoTables, changes: "ALTER TABLE t RENAME COLUMN v TO s, RENAME COLUMN s TO v; UPDATE t SET s = 5; ALTER TABLE t CHANGE ID `the id` int, DROP v, ADD v int DEFAULT 2 FIRST; DELETE FROM t LIMIT 1"},
		{name: "session settings", setup: twoTables, changes: `SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; ALTER TABLE "t" ADD "a,b" varchar(5) DEFAULT 'a\n';
			SET NAMES latin1; ALTER TABLE t ADD c varchar(3) DEFAULT '` + "\xe9'"},
		{name: "two phases", setup: twoTables, changes: "mariadb:SET binlog_alter_two_phase = ON; ALTER TABLE t ADD a int DEFAULT 1; mariadb:ALTER TABLE t ADD IF NOT EXISTS a int, DROP IF EXISTS z"},
		{name: "swap", setup: twoTables, reloaded: "t", changes: "CREATE TABLE n LIKE t; RENAME TABLE t TO old, n TO t; DROP TABLE old; INSERT INTO t VALUES (4, 4, '')"},
		{name: "partition exchange", reloaded: "p u", changes: "ALTER TABLE p EXCHANGE PARTITION a WITH TABLE u",
			setup: twoTables + "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (5))"},
	}
	for _, change := range []string{
		"ALTER TABLE t MODIFY v bigint; INSERT INTO t VALUES (3, 3, '')", "SET sql_mode = ''; ALTER TABLE t MODIFY v int NOT NULL", "ALTER TABLE t DROP PRIMARY KEY",
		"DROP INDEX `PRIMARY` ON t", "ALTER TABLE t ADD a datetime DEFAULT NOW()", "ALTER TABLE t ADD a int AS (v + 1)", "ALTER TABLE t ADD a int DEFAULT 1.5",
		"ALTER TABLE t ADD a timestamp NULL DEFAULT '2020-01-01 00:00:00'", "ALTER TABLE t CONVERT TO CHARACTER SET latin1", "ALTER TABLE t RENAME z", "DROP TABLE t",
		"ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES u (id) ON DELETE CASCADE", "ALTER TABLE t ENGINE = MyISAM", "ALTER TABLE t MODIFY v int FIRST",
		"SET sql_log_bin = 0; ALTER TABLE t ADD a int; SET sql_log_bin = 1; UPDATE t SET v = 5",
	} {
		scenarios = append(scenarios, scenario{name: change, setup: twoTables, changes: change, reloaded: "t"})
	}
	runScenarios(t, scenarios)
}

func TestCascades(t *testing.T) {
	chain := func(keyType, actions string) string {
		return fmt.Sprintf(`CREATE TABLE a (pad int, id %s PRIMARY KEY);
			CREATE TABLE b (id int PRIMARY KEY, a %[1]s, FOREIGN KEY (a) REFERENCES a (id) %[2]s);
			CREATE TABLE c (id int PRIMARY KEY, b int, FOREIGN KEY (b) REFERENCES b (id) %[2]s);
			INSERT INTO a VALUES (0, '1'), (0, '2'), (0, '3'); INSERT INTO b VALUES (1, '1'), (2, '1'), (3, '2'), (4, '3'), (5, NULL); INSERT INTO c VALUES (1, 1), (2, 3), (3, 4); `, keyType, actions)
	}
	const both, changes = "ON DELETE CASCADE ON UPDATE CASCADE", "DELETE FROM a WHERE id = '1'; UPDATE a SET id = '5' WHERE id = '2'; REPLACE INTO a VALUES (1, '3')"
	runScenarios(t, []scenario{
		{name: "chain", setup: chain("int", both), changes: changes},
		{name: "binary keys", setup: chain("binary(3)", both), changes: strings.ReplaceAll(changes, "id = '", "id = '0") + "; DELETE FROM a LIMIT 1"},
		{name: "set null", setup: chain("int", "ON DELETE SET NULL ON UPDATE SET NULL"), changes: changes},
		{name: "parent not followed", setup: chain("int", both), changes: "ALTER TABLE a ADD z int FIRST; SET binlog_row_image = MINIMAL; DELETE FROM a WHERE id = 1; UPDATE a SET id = 7 WHERE id = 2", followed: "b c"},
		{name: "checks off", setup: chain("int", both), changes: "SET foreign_key_checks = 0; " + changes},
		{name: "text keys untouched", setup: chain("varchar(5)", both), changes: "UPDATE a SET pad = 1; INSERT INTO a VALUES (0, '9')"},
		{name: "text keys", setup: chain("varchar(5)", both), changes: changes},
		{name: "unlogged by text keys", setup: chain("varchar(5) COLLATE utf8mb4_roman_ci", both), changes: changes, reloaded: "b c"},
		{name: "unlogged through a table not followed", setup: chain("int", both), changes: changes, followed: "a c", reloaded: "c"},
		{name: "update that stops short", setup: chain("int", both), changes: "UPDATE a SET id = 9 WHERE id = 1", followed: "c"},
		{name: "straight through", followed: "c", changes: "DELETE FROM a WHERE id = 1; UPDATE a SET id = 5 WHERE id = 2", setup: `CREATE TABLE a (id int PRIMARY KEY);
			CREATE TABLE b (a int PRIMARY KEY, FOREIGN KEY (a) REFERENCES a (id) ` + both + `); CREATE TABLE c (n int, b int, FOREIGN KEY (b) REFERENCES b (a) ` + both + `);
			INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2), (2, 2)`},
		{name: "tree", changes: "DELETE FROM n WHERE id = 2", setup: `CREATE TABLE n (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES n (id) ON DELETE CASCADE);
			INSERT INTO n VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 1)`},
		{name: "composite", changes: "UPDATE a SET y = '2021-01-01' WHERE x = 1; DELETE FROM a WHERE x = 2", setup: `CREATE TABLE a (x int, y date, PRIMARY KEY (y, x));
			CREATE TABLE b (x int, y date, FOREIGN KEY (y, x) REFERENCES a (y, x) ` + both + `); INSERT INTO a VALUES (1, '2020-01-01'), (2, '2020-01-01'); INSERT INTO b SELECT * FROM a; INSERT INTO b VALUES (2, NULL)`},
		{name: "child reshaped", setup: chain("int", both), changes: "ALTER TABLE b ADD z int FIRST; " + changes},
		{name: "parent renamed", setup: chain("int", both), changes: "RENAME TABLE a TO z", followed: "b c", reloaded: "b c"},
	})
}

func TestCascadeFromAnotherDatabase(t *testing.T) {
	other := newDatabase(t, "CREATE TABLE a (id int PRIMARY KEY)", "INSERT INTO a VALUES (1), (2)")
	d := newDatabase(t, "CREATE TABLE b (a int, FOREIGN KEY (a) REFERENCES "+other.name+".a (id) ON DELETE CASCADE)", "INSERT INTO b VALUES (1), (2)")
	d.source = d.open(source.Options{URL: d.user("u", "SELECT, LOCK TABLES ON DB.*", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")})
	require.ErrorContains(t, d.discover()["b"].Unfit, "GRANT SELECT ON `"+other.name+"`.`a`")
	d.exec("GRANT SELECT ON " + other.name + ".a TO u" + d.name)
	l := d.attach(nil)
	other.exec("DELETE FROM a WHERE id = 1")
	l.check()
	require.Len(t, l.tables[0].rows, 1)
}

func TestRenamesOfAnyTableAreReported(t *testing.T) {
	d := newDatabase(t)
	d.script(twoTables)
	l := d.attach(nil, "u")
	d.script("ALTER TABLE t CHANGE v w bigint AUTO_INCREMENT UNIQUE, RENAME TO x; RENAME TABLE x TO `y.z`")
	l.check()
	in := d.name + "."
	require.Equal(t, []source.Rename{{Table: in + "t", Column: "v", To: "w"}, {Table: in + "t", To: in + "x"}, {Table: in + "x", To: in + "y.z"}}, l.renames)
}

func TestXAPreparedBeforeTheStream(t *testing.T) {
	d := newDatabase(t)
	d.script(twoTables + "XA START 'early'; INSERT INTO u VALUES (2); XA END 'early'; XA PREPARE 'early'")
	early := d.session
	d.session = d.connect()
	l := d.attach(nil)
	d.script("FLUSH BINARY LOGS; XA START 'late'; INSERT INTO u VALUES (3); XA END 'late'; XA PREPARE 'late'")
	l.check()
	d.exec("XA COMMIT 'late'")
	d.session = early
	d.exec("XA COMMIT 'early'")
	l.check()
	require.Len(t, l.tables[1].rows, 3)
}

func TestRowsLargerThanAPacketOrTheHoldingBuffer(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, b longtext)")
	l := d.attach(nil)
	d.script("XA START 'x'; INSERT INTO t VALUES (1, REPEAT('a', 34000000)), (2, REPEAT('b', 34000000)); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'")
	l.check()
	require.Len(t, l.tables[0].rows, 2)
	d.exec("FLUSH BINARY LOGS")
}

func TestOnlyChangesThatBypassTheBinlogAreDrift(t *testing.T) {
	d := newDatabase(t)
	d.script(twoTables)
	l := d.attach(nil)
	l.catchUp()
	known := []source.Table{*d.discover()["t"], *d.discover()["u"]}
	d.script("ALTER TABLE t MODIFY v bigint; SET sql_log_bin = 0; ALTER TABLE u ADD a int")
	compare := func(i int) source.DriftKind {
		return d.source.Compare(&known[i].SourceTable, d.discover()[known[i].Name]).Kind
	}
	require.Equal(t, []source.DriftKind{source.Same, source.Same}, []source.DriftKind{compare(0), compare(1)})
	l.catchUp()
	require.Equal(t, []source.DriftKind{source.Same, source.Rewritten}, []source.DriftKind{compare(0), compare(1)})
}

func TestARowPastTheLimitIsRefused(t *testing.T) {
	d := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, b longblob)")
	l := d.attach(nil)
	d.exec(fmt.Sprintf("INSERT INTO t VALUES (1, REPEAT('a', %d))", rows.MaxBytes+2<<20))
	l.check("t")
	require.ErrorIs(t, l.tables[0].invalid, source.ErrRowTooLarge)
	snapshot, err := d.source.Attach(t.Context())
	require.NoError(t, err)
	defer snapshot.Close()
	_, err = readAll(t.Context(), snapshot, l.tables[0].shape)
	require.ErrorIs(t, err, source.ErrRowTooLarge)
	// Later streams would have to skip past the row in this file.
	d.exec("FLUSH BINARY LOGS")
}
