package main

import (
	"fmt"
	"slices"
	"strings"
)

// shape is a kind of data or of changes that nothing was tuned to.
type shape struct {
	name, template string
	// rows come to about 100 MB as binary COPY.
	rows, tables int
	// changes is nil for a backlog.
	changes func(*source) string
	// Where compression dominates, a command is held to ADBC's time instead of the floor's.
	compressionDominates bool
}

// The suites, and the words in their cases.
const (
	usualShapes, tenfoldShapes = "shapes", "tenfold"
	localPlace, farPlace       = "local", "s3+30ms"
	usualSize                  = "usual"
)

var shapes = []shape{
	{name: "uuid-key", template: "uuid_key", rows: 400_000},
	{name: "text-key", template: "text_key", rows: 400_000},
	{name: "no-key", template: "no_key", rows: 400_000},
	{name: "300-columns", template: "wide", rows: 36_000},
	{name: "large-values", template: "large_values", rows: 2_000, compressionDominates: true},
	{name: "mostly-nulls", template: "nulls", rows: 400_000},
	{name: "arrays", template: "arrays", rows: 230_000},
	{name: "2000-tables", template: "plain", rows: 400_000, tables: 2_000, changes: func(s *source) string {
		return forTables(s.tableNames(), "BEGIN; UPDATE %[1]s SET n = n+1 WHERE id %% 5 < 2; DELETE FROM %[1]s WHERE id %% 10 = 2; COMMIT;")
	}},
	{name: "hot-row", template: "plain", rows: 400_000, changes: func(s *source) string {
		return s.db.loop(s.rows/80, strings.Repeat("UPDATE t SET n = n+1 WHERE id = 1;", 10))
	}},
	{name: "one-row-transactions", template: "plain", rows: 400_000, changes: func(s *source) string {
		return s.db.loop(s.rows/8, "UPDATE t SET n = n+1 WHERE id = "+scattered("i", s.rows)+";")
	}},
}

func shapesSuite(suite string, s scale) (scenarios []scenario) {
	for _, k := range []kind{postgres, mysql} {
		for _, sh := range shapes {
			d := dataset{kind: k, template: sh.template, table: "t", rows: s.of(sh.rows)}
			if sh.changes == nil {
				d.fresh = max(1, d.rows/5)
			}
			if sh.tables > 0 {
				d.tables = min(sh.tables, s.of(sh.tables))
				d.rows /= d.tables
			}
			rounds := 1
			if suite == usualShapes && sh.tables == 0 {
				rounds = shortCaseRounds
			}
			scenarios = append(scenarios, scenario{fmt.Sprintf("%s/%s/%s", suite, k, sh.name), []dataset{d}, rounds, func(t *trial) { sh.run(t, d) }})
		}
	}
	return scenarios
}

func (sh shape) run(t *trial, d dataset) {
	const limit = 3
	// Updates in place leave a MySQL table as good as new, which saves loading it again.
	s := t.open(d, d.kind == postgres || d.fresh > 0 || d.tables > 0)
	floor := s.snapshotFloor()
	var peer usage
	if sh.compressionDominates && d.kind == postgres {
		peer = adbc(s)
	}
	record := func(name string, u usage, floorName string, floor usage, more ...check) {
		checks := []check{timeRatio(u, floorName, floor, limit)}
		if peer != (usage{}) {
			checks[0].Limit = noTarget
			checks = append(checks, timeRatio(u, "ADBC", peer, 1.5))
		}
		if usual, ok := t.atUsualSize(name); ok {
			checks = append(checks, timeRatio(u, usualSize, usual, 12))
		}
		t.record(name, u, slices.Concat(checks, more, []check{underOneGiB(u)})...)
	}

	type export struct {
		name  string
		at    place
		lakes lakes
		init  usage
	}
	places := []export{{name: localPlace, at: local}}
	if !t.localOnly {
		places = append(places, export{name: farPlace, at: t.s3().far})
	}
	for i := range places {
		p := &places[i]
		u := s.newLakes(p.name, p.at).export("snapshot")
		record(p.name+" snapshot", u, snapshotFloors[d.kind], floor)
		p.lakes = s.newLakes(p.name, p.at)
		p.init = p.lakes.export("init")
		record(p.name+" init", p.init, snapshotFloors[d.kind], floor)
	}

	streamFloor := s.streamFloor(sh.script(s))
	floor = s.snapshotFloor() // of the table as the changes have left it
	for _, p := range places {
		u := p.lakes.export("start", "--once")
		record(p.name+" start", u, streamFloors[d.kind], streamFloor)
		u = t.best(func(round int) usage { return p.lakes[round].run("verify") })
		record(p.name+" verify", u, snapshotFloors[d.kind], floor, timeRatio(u, "init", p.init, 1.5))
		u = p.lakes.export("compact")
		record(p.name+" compact", u, snapshotFloors[d.kind], floor)
	}
}

// atUsualSize finds the case that a tenfold one has grown from.
func (t *trial) atUsualSize(name string) (usage, bool) {
	shape, tenfold := strings.CutPrefix(t.name, tenfoldShapes)
	i := slices.IndexFunc(t.results, func(r result) bool {
		return r.Scenario == usualShapes+shape && r.Case == name && r.Scale == float64(t.scale) && r.Error == ""
	})
	if !tenfold || i < 0 {
		return usage{}, false
	}
	return t.results[i].Usage, true
}

func (sh shape) script(s *source) string {
	if sh.changes == nil {
		return s.backlog("n = n+1")
	}
	return sh.changes(s)
}
