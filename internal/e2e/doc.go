// Package e2e drives the lakefeed binary as a user does, against real servers,
// and reads what it wrote with the independent readers of package oracle.
//
// The harness is in the harness_*_test.go files. Tests named TestEngines* need
// the build tag "engines". These variables change a run:
//
//	LAKEFEED_BINARY           test this binary instead of building one
//	LAKEFEED_CASES            run the cases of this folder (see testdata/README.md)
//	LAKEFEED_KILLS            how often the chaos tests kill lakefeed
//	LAKEFEED_SEED             replay the random choices of a failed test
//	LAKEFEED_SAMPLE_POSTGRES  a .sql.gz dump to export to Trino instead of the shop
//	LAKEFEED_SAMPLE_MYSQL     the same for MySQL
//	LAKEFEED_TEST_POSTGRES    the major version of the default PostgreSQL
//	LAKEFEED_TEST_MYSQL       the flavor of the default MySQL, such as mariadb
package e2e
