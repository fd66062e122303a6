package exporter

import "time"

// Sizes, which Options.ScaleDown divides.
const (
	// cheapFoldBytes is the most that a commit folds by itself: the rows of all tables that have changes.
	cheapFoldBytes = 64 << 20
	// tinyTableBytes is a table that is cheaper to fold than to give an overlay.
	tinyTableBytes = 256 << 10
)

const (
	// A batch of hastyBatchBytes is committed at once, and at fullBatchBytes the stream waits for that.
	hastyBatchBytes = 1 << 30
	fullBatchBytes  = 2 << 30
	// idleRetainedBytes is the log that the source may keep before an idle commit frees it.
	idleRetainedBytes = 64 << 20
	// parallelTables is how many tables or files are worked on at once. A table of up to smallTableBytes counts as a request.
	parallelTables   = 16
	smallTableBytes  = 1 << 20
	parallelRequests = 64
	// parallelChecks is how many of one table's files are read at once to check their content.
	parallelChecks = 4
)

const (
	leaseRenewal = 5 * time.Second
	leaseTTL     = 20 * time.Second
	// standbyPoll is how often a process looks at a lease that it waits for, or for a reply.
	standbyPoll = time.Second
	requestPoll = 3 * time.Second
	// watchInterval is how often the source's tables are looked at between commits.
	watchInterval = 2 * time.Second
	usageInterval = 10 * time.Second
	// settleTime lets the first change after a quiet spell take its neighbours along.
	settleTime     = 200 * time.Millisecond
	idleCommit     = 5 * time.Minute
	compactEvery   = 7 * 24 * time.Hour
	maxAuditPause  = 30 * time.Minute
	shutdownGrace  = 3 * time.Second
	maxRetryPause  = 10 * time.Second
	sourcePatience = time.Minute
	storePatience  = 10 * time.Minute
	// maxAttempts bounds how often a command that is meant to end repeats a session, a load or a projection.
	maxAttempts = 4
)
