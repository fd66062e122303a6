package statement

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var kinds = map[string]Kind{
	"/* DROP TABLE t */ CREATE DEFINER=`a`@`b` PROCEDURE p() DELETE FROM t": Harmless,
	"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t":                          Harmless,
	"UPDATE mysql.rds_sysinfo SET value = 1":                                Harmless,
	"UPDATE mysql.a JOIN t SET t.v = 1":                                     Write,
	"DELETE FROM mysql.a, t USING mysql.a JOIN t":                           Write,
	"SELECT `db`.`f`(1)":                                                    Write,
	"CREATE TABLE n AS SELECT f()":                                          Write,
	"SET STATEMENT max_statement_time = 1 FOR TRUNCATE t":                   Truncate,
	"CREATE OR REPLACE TABLE t (a int)":                                     Replace,
	"ALTER IGNORE TABLE t ADD UNIQUE (v)":                                   Replace,
	"ALTER TABLE t TRUNCATE PARTITION a, b":                                 Replace,
	"ALTER TABLE t DROP PARTITION a":                                        Replace,
	"ALTER TABLE t DISCARD TABLESPACE":                                      Replace,
	"ALTER TABLE t ADD SYSTEM VERSIONING":                                   Replace,
	"ALTER TABLE t ADD a int DEFAULT 'x' 'y'":                               Replace,
	"ALTER TABLE t ADD a serial":                                            Replace,
	"ALTER TABLE t ADD a int PRIMARY KEY":                                   Replace,
	"ALTER TABLE t ADD `index` int -- , DROP PRIMARY KEY":                   Alter,
	"DROP SCHEMA IF EXISTS db":                                              DropSchema,
	"ROLLBACK TO `a`":                                                       RollbackTo,
}

func TestKinds(t *testing.T) {
	for text, want := range kinds {
		require.Equal(t, want, Parse(text, Session{Schema: "db"}).Kind, text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range kinds {
		f.Add(text, false)
	}
	f.Add("GRANT SELECT (`a`), INSERT ON `db`.* TO `u`@`%`", true)
	f.Add("CREATE TABLE t (a int, CONSTRAINT `f` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE CASCADE)", true)
	f.Fuzz(func(t *testing.T, text string, modes bool) {
		s := Parse(text, Session{ANSIQuotes: modes, NoBackslashEscapes: modes})
		require.Equal(t, s.Kind == Truncate || s.Kind == Alter || s.Kind == Replace, len(s.Tables) > 0)
		for _, edit := range s.Edits {
			require.True(t, edit.Name != "" || edit.Definition != nil)
		}
		ParseGrant(text)
		ForeignKeys(text, "db")
	})
}

func TestOnlyRowsThatLeaveAPartitionedTableAreRenamed(t *testing.T) {
	leaving := []Rename{{Table: Name{"db", "p"}, To: Name{"db", "u"}, Partition: true}}
	for text, want := range map[string][]Rename{
		"ALTER TABLE p EXCHANGE PARTITION a WITH TABLE u WITHOUT VALIDATION": leaving,
		"ALTER TABLE p CONVERT PARTITION a TO TABLE u":                       leaving,
		"ALTER TABLE p CONVERT TABLE u TO PARTITION a VALUES IN (1)":         nil,
	} {
		require.Equal(t, want, Parse(text, Session{Schema: "db"}).Renames, text)
	}
}
