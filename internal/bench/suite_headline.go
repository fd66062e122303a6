package main

import (
	"errors"
	"fmt"
	"slices"
)

const shortCaseRounds = 3

func accounts(k kind, s scale) dataset {
	return dataset{kind: k, template: "accounts", table: "pgbench_accounts", rows: s.of(3_000_000)}
}

func trips(k kind, s scale) dataset {
	return dataset{kind: k, template: "trips", table: "trips", rows: s.of(2_000_000), fresh: s.of(400_000)}
}

const raiseTip = "tip_amount = tip_amount+1.25, total_amount = total_amount+1.25"

// short is a scenario of short cases on one dataset.
func short(name string, d dataset, run func(*trial, dataset)) scenario {
	return scenario{name, []dataset{d}, shortCaseRounds, func(t *trial) { run(t, d) }}
}

func headlineSuite(s scale) []scenario {
	return []scenario{
		short("headline/accounts", accounts(postgres, s), func(t *trial, d dataset) { initBesidePeer(t, t.read(d), 3, noTarget) }),
		short("headline/trips", trips(postgres, s), func(t *trial, d dataset) {
			source := t.read(d)
			hashedInit(t, source, initBesidePeer(t, source, 1.8, 1))
		}),
		short("headline/s3", trips(postgres, s), initToS3),
		short("headline/rerun", trips(postgres, s), snapshotRerun),
		short("headline/backlog", trips(postgres, s), func(t *trial, d dataset) { drainBacklog(t, d, 0.75) }),
	}
}

func initBesidePeer(t *trial, s *source, floorLimit, peerLimit float64) usage {
	floor, peer := s.snapshotFloor(), adbc(s)
	all := s.newLakes("plain", local)
	u := all.export("init")
	t.record("init", u, timeRatio(u, "COPY", floor, floorLimit), timeRatio(u, "ADBC", peer, peerLimit),
		sizeRatio("ADBC's files", u.Output, peer.Output, peerLimit), underOneGiB(u))
	verify := all.export("verify")
	t.record("verify", verify, timeRatio(verify, "init", u, 1.5), underOneGiB(verify))
	return u
}

func hashedInit(t *trial, s *source, plain usage) {
	all := s.newLakes("hashed", local)
	for _, l := range all {
		l.rules = "  columns: {'*.trips': {medallion: hash}}\n  hash_key: 0123456789abcdef0123456789abcdef\n"
	}
	u := all.export("init")
	t.record("init, one column hashed", u, timeRatio(u, "plain init", plain, 1.25), underOneGiB(u))
}

func initToS3(t *trial, d dataset) {
	s := t.read(d)
	floor := s.snapshotFloor()
	near := s.newLakes("s3", t.s3().near).export("init")
	t.record("init", near, timeRatio(near, "COPY", floor, noTarget), underOneGiB(near))
	far := s.newLakes("s3+30ms", t.s3().far).export("init")
	t.record("init, 30 ms a request", far, timeRatio(far, "S3 without latency", near, 1.25), underOneGiB(far))
}

func snapshotRerun(t *trial, d dataset) {
	s := t.spoil(d)
	floor := s.snapshotFloor()
	l := s.newLake("local", local)
	l.export("snapshot")
	var uploaded, parts int
	u := t.best(func(int) usage {
		before := l.parts()
		s.query(fmt.Sprintf("UPDATE trips SET %s WHERE id = %d", raiseTip, d.rows/2))
		u := l.export("snapshot")
		after := l.parts()
		parts = len(after)
		added := slices.DeleteFunc(after, func(key string) bool { return slices.Contains(before, key) })
		if len(added) == 0 {
			l.fail(errors.New("the rerun uploaded no part"))
		}
		uploaded, u.err = max(uploaded, len(added)), l.failure
		return u
	})
	t.record("snapshot after one changed row", u, timeRatio(u, snapshotFloors[d.kind], floor, noTarget),
		check{What: fmt.Sprintf("parts uploaded, of %d", parts), Value: float64(uploaded), Limit: 1})
}

// drainBacklog loads a lake for each round before the one backlog that they all drain.
func drainBacklog(t *trial, d dataset, limit float64) {
	s := t.spoil(d)
	plain, feeds := s.newLakes("plain", local), s.newLakes("feed", local)
	for _, l := range feeds {
		l.config += "changes: {enabled: true}\n"
	}
	plain.export("init")
	feeds.export("init")
	floor := s.streamFloor(s.backlog(raiseTip))

	u := plain.export("start", "--once")
	t.record("start --once", u, timeRatio(u, streamFloors[d.kind], floor, limit), underOneGiB(u))

	withFeed := feeds.export("start", "--once")
	for _, table := range feeds[0].activeTables() {
		if changes := int64(d.fresh / 40 * 100); table.Feed == nil || table.Feed.RowCount < changes {
			withFeed.err = fmt.Errorf("the feed lacks some of the %d changes", changes)
		}
	}
	t.record("start --once, with the feed", withFeed, timeRatio(withFeed, "no feed", u, 1.5), underOneGiB(withFeed))
}
