package monitor

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// Load is the reading of one table's snapshot.
type Load struct {
	tracker   *Tracker
	table     string
	estimated int64
	started   time.Time
	rows      atomic.Int64
	// readFor is how long the reading took, and 0 until it is over.
	readFor atomic.Int64
}

// StartLoad reports that a table is being read. Starting it again replaces the earlier Load.
func (t *Tracker) StartLoad(table string, estimatedRows int64) *Load {
	load := &Load{tracker: t, table: table, estimated: max(estimatedRows, 0), started: t.now()}
	t.locked(func() {
		if earlier := t.loads[table]; earlier != nil {
			t.endedRows += earlier.rows.Load()
		}
		t.loads[table] = load
	})
	return load
}

// Add counts rows that were read.
func (l *Load) Add(rows int64) { l.rows.Add(rows) }

// Writing reports that the reading is over and the files are being written.
func (l *Load) Writing() {
	l.readFor.CompareAndSwap(0, int64(max(l.tracker.now().Sub(l.started), 1)))
}

// Done reports that the load has ended, well or not. It may be called again.
func (l *Load) Done() {
	t := l.tracker
	t.locked(func() {
		if t.loads[l.table] == l {
			delete(t.loads, l.table)
			t.loadsFinished++
			t.endedRows += l.rows.Load()
		}
	})
}

// Progress covers the loads of one process.
type Progress struct {
	// Loads are those under way, the largest first.
	Loads         []LoadStatus `json:"loads,omitempty"`
	LoadsFinished int          `json:"loads_finished,omitempty"`
	RowsLoaded    int64        `json:"rows_loaded,omitempty"`
}

// LoadStatus is a load under way.
type LoadStatus struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// EstimatedRows is the source's guess, or 0 if it has none. Rows may pass it.
	EstimatedRows int64   `json:"estimated_rows"`
	RowsPerSecond float64 `json:"rows_per_second"`
	// SecondsLeft estimates the rest of the reading, and is 0 if that is unknown.
	SecondsLeft float64 `json:"seconds_left,omitempty"`
	Writing     bool    `json:"writing,omitempty"`
}

// Progress is the part of Status whose cost does not grow with the number of tables.
func (t *Tracker) Progress() (p Progress) {
	now := t.now()
	t.locked(func() {
		p.LoadsFinished, p.RowsLoaded = t.loadsFinished, t.endedRows
		for _, load := range t.loads {
			status := load.status(now)
			p.Loads = append(p.Loads, status)
			p.RowsLoaded += status.Rows
		}
	})
	slices.SortFunc(p.Loads, func(a, b LoadStatus) int {
		return cmp.Or(cmp.Compare(b.EstimatedRows, a.EstimatedRows), cmp.Compare(a.Table, b.Table))
	})
	return p
}

func (l *Load) status(now time.Time) LoadStatus {
	readFor := time.Duration(l.readFor.Load())
	s := LoadStatus{Table: l.table, Rows: l.rows.Load(), EstimatedRows: l.estimated, Writing: readFor > 0}
	if elapsed := cmp.Or(readFor, now.Sub(l.started)); elapsed > 0 {
		s.RowsPerSecond = float64(s.Rows) / elapsed.Seconds()
	}
	if !s.Writing && s.RowsPerSecond > 0 && s.Rows < s.EstimatedRows {
		s.SecondsLeft = float64(s.EstimatedRows-s.Rows) / s.RowsPerSecond
	}
	return s
}
