// Package simulation tests the exporter under seeded schedules of writes, commands and faults.
//
// A schedule runs the real exporter against an object store in memory, a model database and a model catalog, in the
// virtual time of testing/synctest. Any request may fail, fail after taking effect, kill its process or pause it past
// its lease. The lake is checked after every write to it, and once more when the faults have ended.
//
//	go test ./internal/simulation                          1,000 schedules
//	LAKEFEED_SCHEDULES=50 go test ./internal/simulation    fewer, or more
//	LAKEFEED_SEED=17 go test ./internal/simulation         one schedule, with its whole trace if it fails
//
// The seed fixes the configuration, the database's transactions, the operator's commands, and the delay and fault of
// the nth request of each kind that a process makes for a key. It does not fix Go's order of map iteration, or of
// goroutines that wake at one instant, so about half of all replays part from the first run at some point: repeat
// one with -count until it fails again.
//
// A killed process reaches neither the store, the catalog nor the database again, but its goroutines unwind and may
// still touch its state folder. A paused one has all its requests held up while its timers run on.
package simulation
