// Package monitor is the live view of a run: its status, its metrics, and the endpoints and page that show them.
//
// Nothing here may hold a secret or a row value.
package monitor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

// Status is what `status --json` and /status.json print.
type Status struct {
	// Role is that of the process which answers; it is empty in a status read from the lake.
	Role      Role           `json:"role,omitempty"`
	Time      time.Time      `json:"time"`
	LakeID    string         `json:"lake_id,omitempty"`
	Phase     manifest.Phase `json:"phase,omitempty"`
	Epoch     int64          `json:"epoch"`
	Commit    int64          `json:"commit"`
	UpdatedAt time.Time      `json:"updated_at,omitzero"`

	SourceKind    string `json:"source_kind,omitempty"`
	SourceVersion string `json:"source_version,omitempty"`
	Slot          string `json:"slot,omitempty"`
	Publication   string `json:"publication,omitempty"`
	SlotsUsed     int    `json:"slots_used,omitempty"`
	SlotsMax      int    `json:"slots_max,omitempty"`
	// The snapshot handed over to the stream at InitPosition, the lake is at Position, and the source's log ends at
	// SourcePosition.
	InitPosition   manifest.Position `json:"init_position,omitempty"`
	Position       manifest.Position `json:"position,omitempty"`
	SourcePosition manifest.Position `json:"source_position,omitempty"`
	// RetainedBytes is the log that the source keeps for this lake, or 0 if that is unknown.
	RetainedBytes int64 `json:"retained_bytes,omitempty"`
	// Every source transaction before CaughtUpTo is in the lake. LagSeconds is its age, and nil while it is unknown.
	CaughtUpTo time.Time `json:"caught_up_to,omitzero"`
	LagSeconds *float64  `json:"lag_seconds,omitempty"`

	Writer WriterStatus `json:"writer"`

	// ProjectedCommit is the newest commit that Glue and the base and current folders have all reached.
	ProjectedCommit int64     `json:"projected_commit"`
	ConsistentAsOf  time.Time `json:"consistent_as_of,omitzero"`
	// CurrentAgeSeconds is the time since current/ last held every change; it is nil without such folders.
	CurrentAgeSeconds *float64 `json:"current_age_seconds,omitempty"`

	Tables []TableStatus `json:"tables"`
	Progress

	flushInterval time.Duration
	initTime      time.Time
}

// WriterStatus describes the process that holds the lease, or that held it last.
type WriterStatus struct {
	Live      bool      `json:"live"`
	Command   string    `json:"command,omitempty"`
	Host      string    `json:"host,omitempty"`
	RenewedAt time.Time `json:"renewed_at,omitzero"`
	// Error is why the writer is paused or has stopped.
	Error string `json:"error,omitempty"`
}

// TableStatus is one table of the source, exported or not.
type TableStatus struct {
	Name     string               `json:"name"`
	Status   manifest.Status      `json:"status"`
	Reason   string               `json:"reason,omitempty"`
	Try      string               `json:"try,omitempty"`
	LastLoad manifest.LoadOutcome `json:"last_load,omitempty"`
	Rows     int64                `json:"rows"`
	// ExactUntil is set for a table whose data stays in the lake though it no longer follows the source.
	ExactUntil time.Time `json:"exact_until,omitzero"`
	// Damaged is set while a file of the table is missing or corrupt.
	Damaged bool `json:"damaged,omitempty"`
}

// StatusOf describes a lake from its own objects. m is nil before the first commit.
func StatusOf(m *manifest.Manifest, lease manifest.Lease, p manifest.Projection, now time.Time) Status {
	if m == nil {
		m = &manifest.Manifest{}
	}
	s := Status{
		Time: now.UTC(), LakeID: m.LakeID, Phase: m.Phase, Epoch: m.Epoch, Commit: m.Commit, UpdatedAt: m.UpdatedAt,
		SourceKind: m.Source.Kind, SourceVersion: m.Source.Version, Slot: m.Source.Slot, Publication: m.Source.Publication,
		InitPosition: m.Source.InitPosition, Position: m.Source.Position,
		CaughtUpTo: caughtUpTo(m, lease.Health),
		Writer: WriterStatus{
			Live:    lease.Live(now),
			Command: lease.Command, Host: lease.Host, RenewedAt: lease.RenewedAt, Error: lease.Health.Error,
		},
		ProjectedCommit: p.Commit, ConsistentAsOf: p.ConsistentAsOf,
		CurrentAgeSeconds: secondsSince(currentTime(m, lease.Health), now),
		Tables:            make([]TableStatus, 0, len(m.Tables)),
		flushInterval:     lease.Health.FlushInterval,
		initTime:          m.Source.InitTimestamp,
	}
	s.LagSeconds = secondsSince(s.CaughtUpTo, now)
	// The source moves on after its writer has gone, so what that writer last saw would mislead.
	if s.Writer.Live {
		s.SourcePosition, s.RetainedBytes = lease.Health.SourcePosition, lease.Health.RetainedBytes
	}
	for _, name := range m.TableNames() {
		t := m.Tables[name]
		table := TableStatus{Name: name, Status: t.Status, Reason: t.Reason, Try: t.Try, LastLoad: t.LastLoad, Rows: t.RowCount, Damaged: t.Damaged}
		if t.HasData() && t.Status != manifest.Active {
			table.ExactUntil = cmp.Or(t.ExactUntil, m.Source.PositionTime, m.UpdatedAt)
		}
		s.Tables = append(s.Tables, table)
	}
	return s
}

func caughtUpTo(m *manifest.Manifest, h manifest.Health) time.Time {
	if h.CaughtUpTo.After(m.Source.PositionTime) {
		return h.CaughtUpTo
	}
	return m.Source.PositionTime
}

// currentTime is when the current folders of the active tables last held every change.
func currentTime(m *manifest.Manifest, h manifest.Health) time.Time {
	var copied, behind bool
	for _, table := range m.Tables {
		if table.Status == manifest.Active && table.Current.Parts != "" {
			copied = true
			behind = behind || table.Overlay != "" || table.Current.Parts != table.Parts
		}
	}
	switch {
	case !copied:
		return time.Time{}
	case behind:
		return m.FoldedAt
	default:
		return caughtUpTo(m, h)
	}
}

func secondsSince(then, now time.Time) *float64 {
	if then.IsZero() {
		return nil
	}
	return new(max(now.Sub(then), 0).Round(time.Millisecond).Seconds())
}

// Count is the number of tables that have a status.
func (s Status) Count(status manifest.Status) (n int) {
	for _, table := range s.Tables {
		if table.Status == status {
			n++
		}
	}
	return n
}

// Report is a Status with its verdict.
type Report struct {
	Status
	Problems []string `json:"problems"`
}

// Report adds the result of Problems. A process that is not the writer passes no verdict, since its view may be old.
func (s Status) Report(maxLag time.Duration) Report {
	report := Report{Status: s, Problems: []string{}}
	if s.Role == "" || s.Role == Writer {
		report.Problems = append(report.Problems, s.Problems(maxLag)...)
	}
	return report
}

// Statuses lists the statuses of tables, those that most need attention first.
var Statuses = []manifest.Status{manifest.Failed, manifest.Loading, manifest.Active, manifest.Excluded, manifest.Dropped}

// lagAllowance is added to two flush intervals to give the lag that is tolerated by default.
const lagAllowance = 5 * time.Minute

// Problems gives the reasons why the lake is unhealthy, if any. A fresh lake is healthy without a writer, as it is
// between scheduled runs. With a maxLag of 0, a stream gets the default and a snapshot may have any age.
func (s Status) Problems(maxLag time.Duration) (problems []string) {
	limit := cmp.Or(maxLag, s.usualMaxLag())
	if s.Writer.Error != "" {
		problems = append(problems, "the writer reports: "+s.Writer.Error)
	}
	switch {
	case s.Phase == manifest.TornDown:
		problems = append(problems, "the lake is torn down and follows no source")
	case s.Phase == manifest.Initialising && !s.Writer.Live:
		problems = append(problems, "init was interrupted, and no writer is continuing it")
	case s.Phase == manifest.Streaming, s.Phase == manifest.SnapshotOnly && maxLag > 0:
		problems = append(problems, s.lagProblems(limit)...)
	}
	if (s.Phase == manifest.Streaming || s.Phase == manifest.SnapshotOnly) && s.projectionDelay() > limit {
		problems = append(problems, fmt.Sprintf("Glue or the base and current folders are at commit %d, behind commit %d", s.ProjectedCommit, s.Commit))
	}
	for _, table := range s.Tables {
		if text := s.tableProblem(table, limit); text != "" {
			problems = append(problems, fmt.Sprintf("%s %s: %s", table.Name, text, table.Reason))
		}
	}
	return problems
}

func (s Status) usualMaxLag() time.Duration { return lagAllowance + 2*s.flushInterval }

// tableProblem says what is wrong with a table, or returns "".
func (s Status) tableProblem(t TableStatus, limit time.Duration) string {
	lag := s.Time.Sub(t.ExactUntil)
	switch {
	case t.Status == manifest.Failed:
		return "has failed"
	case t.ExactUntil.IsZero():
	case t.Status == manifest.Excluded:
		return "is left out now, and its data in the lake is no longer kept current"
	case t.Status != manifest.Loading:
	case t.Damaged:
		return "is damaged until it has been loaded again"
	case s.Phase == manifest.Streaming && lag > limit:
		return fmt.Sprintf("is still loading, and its data is %s behind the source", lag.Round(time.Second))
	}
	return ""
}

func (s Status) lagProblems(limit time.Duration) []string {
	lag := s.Time.Sub(cmp.Or(s.CaughtUpTo, s.UpdatedAt))
	if lag <= limit {
		return nil
	}
	text := fmt.Sprintf("the lake is %s behind the source, more than %s", lag.Round(time.Second), limit)
	if !s.Writer.Live {
		text += ", and no writer is running"
	}
	return []string{text}
}

// projectionDelay estimates how long a commit has waited for its projection.
func (s Status) projectionDelay() time.Duration {
	switch {
	case s.ProjectedCommit >= s.Commit:
		return 0
	case s.ProjectedCommit == s.Commit-1:
		// The time before this commit may have been idle.
		return s.Time.Sub(s.UpdatedAt)
	default:
		return s.Time.Sub(cmp.Or(s.ConsistentAsOf, s.initTime, s.UpdatedAt))
	}
}
