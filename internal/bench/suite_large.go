package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// flatMemory is how much the peak may grow with ten times the rows, and still count as flat.
const flatMemory = 1.5

func narrow(rows int) dataset {
	return dataset{kind: postgres, template: "narrow", table: "t", rows: rows}
}

func largeSuite(s scale) []scenario {
	usual := dataset{kind: postgres, template: "two_key_trips", table: "trips", rows: s.of(2_000_000), copies: 1}
	tenfold := usual
	tenfold.copies = 10
	small, large := narrow(s.of(3_000_000)), narrow(s.of(30_000_000))
	// The one row holds a UUID of 36 characters for each of these.
	document := dataset{kind: postgres, template: "documents", table: "t", rows: s.of(100_000_000 / 36)}
	return []scenario{
		{"large/trips", []dataset{usual, tenfold}, 1, func(t *trial) { initTenfold(t, usual, tenfold, "DEFAULT", 1.8) }},
		{"large/uuid-key", []dataset{usual, tenfold}, 1, func(t *trial) { initTenfold(t, usual, tenfold, "USING INDEX by_uuid", 3) }},
		{"large/commits", []dataset{small, large}, 1, func(t *trial) { smallCommits(t, small, large) }},
		{"large/appends", []dataset{trips(postgres, s)}, 1, func(t *trial) { appends(t, trips(postgres, s)) }},
		{"large/transaction", []dataset{narrow(1)}, 1, func(t *trial) { largeTransaction(t, narrow(1)) }},
		{"large/values", []dataset{document}, 1, func(t *trial) { largeValues(t, document) }},
	}
}

func initTenfold(t *trial, usual, tenfold dataset, identity string, limit float64) {
	measure := func(label string, d dataset) (usage, check) {
		s := t.read(d)
		s.query("ALTER TABLE trips REPLICA IDENTITY " + identity)
		floor := s.snapshotFloor()
		u := s.newLakes(label, local).export("init")
		return u, timeRatio(u, "COPY", floor, limit)
	}
	once, ratio := measure("usual", usual)
	t.record("init", once, ratio, underOneGiB(once))
	u, ratio := measure("tenfold", tenfold)
	t.record("init, ten times the rows", u, ratio, timeRatio(u, "a tenth of the rows", once, 12),
		sizeRatio("the peak at a tenth", u.Peak, once.Peak, flatMemory), underOneGiB(u))
}

func largeTransaction(t *trial, d dataset) {
	s := t.spoil(d)
	s.query("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)") // a random key makes the insert far slower
	all := s.newLakes("local", local)
	all.export("init")
	drain(t, all, "one transaction of 10 million rows",
		fmt.Sprintf("INSERT INTO t SELECT uuid_of(g), g, 0 FROM (SELECT generate_series(2, %d) g) series", 1+t.scale.of(10_000_000)))
}

func largeValues(t *trial, d dataset) {
	s := t.spoil(d)
	s.change("INSERT INTO t SELECT g, g || body FROM t, generate_series(2, 3) g")
	floor, all := s.snapshotFloor(), s.newLakes("local", local)
	u := all.export("init")
	t.record("init of three rows of 100 MB", u, timeRatio(u, "COPY", floor, noTarget), underOneGiB(u))
	drain(t, all, "three more in one transaction", "INSERT INTO t SELECT id+3, id || body FROM t")
}

func drain(t *trial, all lakes, name, change string) {
	floor := all[0].streamFloor(change)
	u := all.export("start", "--once")
	t.record(name, u, timeRatio(u, "pg_recvlogical", floor, noTarget), underOneGiB(u))
}

// updateScattered updates n rows of a narrow table, beginning with the given one of the scattered order.
func updateScattered(s *source, first, n int) string {
	return fmt.Sprintf("UPDATE t SET n = n+1 WHERE uuid = ANY(ARRAY(SELECT uuid_of(%s) FROM generate_series(%d::bigint, %d) k));",
		scattered("k", s.rows), first, first+n-1)
}

// smallCommits runs on S3 and Glue, since that is where freshness shows.
func smallCommits(t *trial, small, large dataset) {
	l := t.read(small).newLake("small", t.s3().near)
	l.withGlue()
	w := l.startWithInit()
	base := scatteredCommits(w, 0)
	base.err = w.stop().err
	t.record("1,000 updates of 3 million rows", base, check{What: "written", Value: float64(base.Output) / mib, Unit: " MiB", Limit: 1})

	l = t.read(large).newLake("large", t.s3().near)
	glue := l.withGlue()
	w = l.startWithInit()
	warm := scatteredCommits(w, 0)
	warm.err = w.stop().err
	t.record("1,000 updates of 30 million rows", warm, timeRatio(warm, "the time at 3 million", base, 2), sizeRatio("the bytes at 3 million", warm.Output, base.Output, 2))

	// Another writer starts with an empty cache.
	w = l.start()
	cold := scatteredCommits(w, 10)
	delays := freshness(w, glue)
	whole := w.stop()
	cold.err = whole.err
	t.record("the same, after a restart", cold, timeRatio(cold, "a warm cache", warm, 0))
	t.record("freshness at 5,000 changes a second", whole, check{What: "99th percentile", Value: percentile(delays, 99), Unit: " s", Limit: 3},
		check{What: "median", Value: percentile(delays, 50), Unit: " s"}, underOneGiB(whole))
}

// scatteredCommits returns the median time and the most bytes of five commits, after one that is not measured.
// They update other rows than so many earlier commits did.
func scatteredCommits(w *writer, earlier int) (u usage) {
	const updates = 1000
	w.commit(updates, updateScattered(w.source, earlier*updates, updates))
	var seconds []float64
	for i := range 5 {
		before := w.objects()
		seconds = append(seconds, w.commit(updates, updateScattered(w.source, (earlier+i+1)*updates, updates)).Took.Seconds())
		var written int64
		for _, object := range w.objects() {
			if !slices.Contains(before, object) && !strings.HasPrefix(object.Key, manifest.ControlFolder) {
				written += object.Size
			}
		}
		u.Output = max(u.Output, written)
	}
	u.Wall = percentile(seconds, 50)
	return u
}

// objects lists the lake, once the writer has had time to project its last commit.
func (w *writer) objects() []objstore.Object {
	if w.fail(nil) {
		return nil
	}
	time.Sleep(300 * time.Millisecond)
	objects, err := w.store.List(context.Background(), "")
	w.fail(err)
	return objects
}

func percentile(values []float64, percent int) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func appends(t *trial, d dataset) {
	const commits = 8
	rows := min(1000, d.fresh/commits)
	l := t.spoil(d).newLake("local", local)
	l.export("init")
	w := l.start()
	var rewrites float64
	var seconds []float64
	for i := range commits {
		before := l.parts()
		first := d.rows + i*rows + 1
		c := w.commit(rows, fmt.Sprintf("INSERT INTO trips SELECT * FROM fresh WHERE id BETWEEN %d AND %d;", first, first+rows-1))
		seconds = append(seconds, c.Took.Seconds())
		if after := l.parts(); l.failure == nil && !slices.Contains(after, before[len(before)-1]) {
			rewrites++
		}
	}
	t.record("a commit of 1,000 appended rows", usage{Wall: percentile(seconds, 50), err: w.stop().err},
		check{What: fmt.Sprintf("rewrites of the last part in %d commits", commits), Value: rewrites, Limit: commits - 1})
}
