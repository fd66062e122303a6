package main

func mysqlSuite(s scale) []scenario {
	return []scenario{
		short("mysql/accounts", accounts(mysql, s), func(t *trial, d dataset) { initBesideClient(t, t.read(d)) }),
		short("mysql/trips", trips(mysql, s), func(t *trial, d dataset) {
			source := t.read(d)
			hashedInit(t, source, initBesideClient(t, source))
		}),
		short("mysql/backlog", trips(mysql, s), func(t *trial, d dataset) { drainBacklog(t, d, 1) }),
	}
}

func initBesideClient(t *trial, s *source) usage {
	floor := s.snapshotFloor()
	u := s.newLakes("plain", local).export("init")
	t.record("init", u, timeRatio(u, snapshotFloors[mysql], floor, 1.5), underOneGiB(u))
	return u
}
