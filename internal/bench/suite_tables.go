package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/testserver/fakeaws"
)

const busyTables = 10

// tablesSuite comes last, because the stand-in for S3 raises this program's memory, and with it every later peak.
func tablesSuite(s scale) []scenario {
	few := dataset{kind: postgres, template: "plain", table: "t", rows: 100, tables: busyTables}
	many := few
	many.tables = max(2*busyTables, s.of(5_000))
	return []scenario{
		short("tables/10", few, func(t *trial, d dataset) { commands(t, d, noTarget, 1) }),
		{"tables/5000", []dataset{many}, 1, func(t *trial) { commands(t, many, 60, 15) }},
		{"tables/requests", []dataset{few, many}, 1, func(t *trial) { requests(t, few, many) }},
	}
}

func commands(t *trial, d dataset, initSeconds, otherSeconds float64) {
	s := t.read(d)
	floor, all := s.snapshotFloor(), s.newLakes("local", local)
	u := all.export("init")
	t.record("init", u, timeRatio(u, "COPY", floor, noTarget), underSeconds(u, initSeconds), underOneGiB(u))
	for _, command := range []string{"status", "discover"} {
		u = t.best(func(round int) usage { return all[round].run(command) })
		t.record(command, u, underSeconds(u, otherSeconds))
	}
	u = t.best(func(round int) usage {
		glue := all[round].withGlue()
		u := all[round].run("catalog", "register")
		if u.err == nil && len(glue.TableNames(glueDatabase)) != d.tables {
			u.err = fmt.Errorf("%d of %d tables are in Glue", len(glue.TableNames(glueDatabase)), d.tables)
		}
		return u
	})
	t.record("catalog register", u, underSeconds(u, otherSeconds))
}

func requests(t *trial, few, many dataset) {
	base := countRequests(t, few, 0)
	t.record("a commit, 10 tables", base.usage, base.commit.checks(1)...)
	counts := countRequests(t, many, t.idle)
	ratio := sizeRatio("the requests at 10 tables", counts.commit.total(), base.commit.total(), 1.25)
	t.record("a commit, 10 busy of 5,000 tables", counts.usage, append([]check{ratio}, counts.commit.checks(1)...)...)
	t.record(fmt.Sprintf("an idle hour, from a spell of %s", t.idle), usage{err: counts.err}, counts.idle.checks(float64(time.Hour)/float64(t.idle))...)
}

// tally counts requests by service and operation.
type tally map[string]int

func (c tally) total() (total int64) {
	for _, n := range c {
		total += int64(n)
	}
	return total
}

func (c tally) checks(factor float64) []check {
	checks := []check{{What: "requests", Value: float64(c.total()) * factor}}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		checks = append(checks, check{What: name, Value: float64(c[name]) * factor})
	}
	return checks
}

type requestCounts struct {
	usage
	commit, idle tally
}

// countRequests includes in a commit the lease's renewals and the polls that fall into it.
func countRequests(t *trial, d dataset, idle time.Duration) (counts requestCounts) {
	s3, err := fakeaws.NewS3(bucket)
	if err != nil {
		counts.err = err
		return counts
	}
	defer s3.Close()
	l := t.read(d).newLake(fmt.Sprint(d.tables), place{endpoint: s3.URL, direct: s3.URL})
	glue := l.withGlue()
	if counts.err = l.export("init").err; counts.err != nil {
		return counts
	}
	// take returns the requests of a coming spell, and all that it has not returned yet.
	take := func(spell time.Duration) tally {
		time.Sleep(spell)
		c := tally{}
		for service, server := range map[string]*fakeaws.Server{"S3": s3.Server, "Glue": glue.Server} {
			for operation, n := range server.Requests() {
				c[service+" "+operation] = n
			}
			server.ResetRequests()
		}
		return c
	}
	w := l.start()
	for range 2 { // the first commit may share its time with the writer's start
		c := w.commit(busyTables, forTables(d.tableNames()[:busyTables], "UPDATE %s SET n = n+1 WHERE id = 1;"))
		counts.Wall, counts.commit = c.Took.Seconds(), take(time.Second)
		for began := time.Now(); !l.fail(nil); {
			late := take(time.Second)
			if late.total() < busyTables {
				break
			}
			for name, n := range late {
				counts.commit[name] += n
			}
			if time.Since(began) > t.timeout {
				l.fail(fmt.Errorf("an idle writer keeps making requests: %v", late))
			}
		}
	}
	counts.idle = take(idle)
	counts.err = w.stop().err
	return counts
}
