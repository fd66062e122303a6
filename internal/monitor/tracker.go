package monitor

import (
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

// Role is what a process is to its lake.
type Role string

// The roles.
const (
	Starting Role = "starting"
	Standby  Role = "standby"
	Writer   Role = "writer"
)

// Tracker collects what a run reports. Its methods are cheap and safe for concurrent use.
type Tracker struct {
	now func() time.Time

	mu       sync.Mutex
	reported reported
	rows     map[labels]int64
	requests map[labels]int64
	errors   int64
	// changedRows is the sum of rows.
	changedRows int64

	loads         map[string]*Load
	loadsFinished int
	// endedRows were read by loads that are no longer in loads.
	endedRows int64
}

// reported holds the latest of each report. It is copied out, so that no reader holds the lock for long.
type reported struct {
	role                Role
	manifest            *manifest.Manifest
	projection          manifest.Projection
	health              manifest.Health
	slotsUsed, slotsMax int
}

// labels is a table or a service, and an operation on it.
type labels struct{ subject, op string }

// NewTracker returns the tracker of a run that is starting.
func NewTracker() *Tracker {
	return &Tracker{
		now: time.Now, reported: reported{role: Starting},
		rows: map[labels]int64{}, requests: map[labels]int64{}, loads: map[string]*Load{},
	}
}

func (t *Tracker) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

// SetRole reports that the process waits for the lease, or holds it.
func (t *Tracker) SetRole(r Role) { t.locked(func() { t.reported.role = r }) }

// SetManifest reports the newest commit. m must not change afterwards.
func (t *Tracker) SetManifest(m *manifest.Manifest) { t.locked(func() { t.reported.manifest = m }) }

// SetProjection reports how far Glue and the copies have come.
func (t *Tracker) SetProjection(p manifest.Projection) {
	t.locked(func() { t.reported.projection = p })
}

// SetHealth reports what the writer knows of the source, and why it is paused.
func (t *Tracker) SetHealth(h manifest.Health) { t.locked(func() { t.reported.health = h }) }

// SetSlots reports the use of the server's replication slots.
func (t *Tracker) SetSlots(used, limit int) {
	t.locked(func() { t.reported.slotsUsed, t.reported.slotsMax = used, limit })
}

// CountRows counts changed rows. It takes a lock, so call it for batches. Loads count their own rows.
func (t *Tracker) CountRows(table, op string, n int64) {
	t.locked(func() {
		t.rows[labels{table, op}] += n
		t.changedRows += n
	})
}

// CountRequest counts a request to a service such as S3 or Glue.
func (t *Tracker) CountRequest(service, op string) {
	t.locked(func() { t.requests[labels{service, op}]++ })
}

// CountError counts a failure, whether or not the run recovers from it.
func (t *Tracker) CountError() { t.locked(func() { t.errors++ }) }

func (t *Tracker) latest() reported {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reported
}

// Status describes the lake as this process sees it.
func (t *Tracker) Status() Status {
	r, now := t.latest(), t.now()
	lease := manifest.Lease{Health: r.health}
	// A standby waits only while another process holds the lease.
	if r.role != Starting {
		lease.Holder, lease.RenewedAt = string(r.role), now
	}
	s := StatusOf(r.manifest, lease, r.projection, now)
	s.Writer.RenewedAt = time.Time{}
	s.Role, s.SlotsUsed, s.SlotsMax = r.role, r.slotsUsed, r.slotsMax
	s.Progress = t.Progress()
	return s
}
