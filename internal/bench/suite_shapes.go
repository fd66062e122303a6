package main

import (
	"fmt"
	"strings"
)

// shape is a kind of data or of changes that nothing was tuned to.
type shape struct {
	name, template string
	// rows come to about 100 MB as binary COPY.
	rows, tables int
	// changes is nil for a backlog.
	changes func(*source) string
	// Where compression dominates, a load is held to ADBC's time instead of the floor's.
	compressionDominates bool
}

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
		return s.db.loop(s.trial.scale.of(5_000), strings.Repeat("UPDATE t SET n = n+1 WHERE id = 1;", 10))
	}},
	{name: "one-row-transactions", template: "plain", rows: 400_000, changes: func(s *source) string {
		return s.db.loop(s.trial.scale.of(50_000), "UPDATE t SET n = n+1 WHERE id = "+scattered("i", s.rows)+";")
	}},
}

func shapesSuite(s scale) (scenarios []scenario) {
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
			scenarios = append(scenarios, scenario{fmt.Sprintf("shapes/%s/%s", k, sh.name), []dataset{d}, 1, func(t *trial) { sh.run(t, d) }})
		}
	}
	return scenarios
}

func (sh shape) run(t *trial, d dataset) {
	const limit = 3
	// Updates in place leave a MySQL table as good as new, which saves loading it again.
	s := t.open(d, d.kind == postgres || d.fresh > 0 || d.tables > 0)
	floorName, floor := snapshotFloors[d.kind], s.snapshotFloor()
	loadChecks := func(u usage) []check { return []check{timeRatio(u, floorName, floor, limit), underOneGiB(u)} }
	if sh.compressionDominates && d.kind == postgres {
		peer := adbc(s)
		loadChecks = func(u usage) []check {
			return []check{timeRatio(u, "ADBC", peer, 1.5), timeRatio(u, floorName, floor, noTarget), underOneGiB(u)}
		}
	}

	type export struct {
		name  string
		at    place
		lakes lakes
		init  usage
	}
	places := []export{{name: "local", at: local}}
	if !t.localOnly {
		places = append(places, export{name: "s3+30ms", at: t.s3().far})
	}
	for i := range places {
		p := &places[i]
		u := s.newLakes(p.name, p.at).export("snapshot")
		t.record(p.name+" snapshot", u, loadChecks(u)...)
		p.lakes = s.newLakes(p.name, p.at)
		p.init = p.lakes.export("init")
		t.record(p.name+" init", p.init, loadChecks(p.init)...)
	}

	streamFloor := s.streamFloor(sh.script(s))
	for _, p := range places {
		u := p.lakes.export("start", "--once")
		t.record(p.name+" start", u, timeRatio(u, streamFloors[d.kind], streamFloor, limit), underOneGiB(u))
		u = t.best(func(round int) usage { return p.lakes[round].run("verify") })
		t.record(p.name+" verify", u, append(loadChecks(u), timeRatio(u, "init", p.init, 1.5))...)
		u = p.lakes.export("compact")
		t.record(p.name+" compact", u, loadChecks(u)...)
	}
}

func (sh shape) script(s *source) string {
	if sh.changes == nil {
		return s.backlog("n = n+1")
	}
	return sh.changes(s)
}
