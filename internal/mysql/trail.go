package mysql

import (
	"slices"
	"sync"
	"time"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// trail is what the stream has passed, for the calls that run beside it.
type trail struct {
	mu sync.Mutex
	at source.Position
	// quiet has the followed tables that the stream has shown no DDL for.
	quiet map[string]*quietTable
	// marks tie positions to files, at growing distances into the past.
	marks  []mark
	marked time.Time
}

type quietTable struct {
	table *manifest.SourceTable
	// due is a position by which the stream has to show the change that the catalog has shown.
	due source.Position
}

type mark struct {
	at   source.Position
	file position.File
}

func (t *trail) start(stream source.Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.at, t.quiet, t.marks, t.marked = stream.From, make(map[string]*quietTable, len(stream.Tables)), nil, time.Time{}
	for _, followed := range stream.Tables {
		t.quiet[followed.Table.FullName()] = &quietTable{table: followed.Table}
	}
}

func (t *trail) moveTo(at source.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.at = at
}

// advance is moveTo for the end of a transaction.
func (t *trail) advance(at source.Position, file position.File, now time.Time) {
	const maxMarks = 256
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.at = at; now.Sub(t.marked) < time.Second {
		return
	}
	if len(t.marks) == maxMarks {
		for i := range maxMarks / 2 {
			t.marks[i] = t.marks[2*i]
		}
		t.marks = t.marks[:maxMarks/2]
	}
	t.marks, t.marked = append(t.marks, mark{at, file}), now
}

func (t *trail) sawDDL(table *manifest.SourceTable) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.quiet, table.FullName())
}

// fileAt returns about where a position is, or nothing if the stream has passed no transaction.
func (t *trail) fileAt(at source.Position) position.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, m := range slices.Backward(t.marks) {
		if i == 0 || position.Reached(at, m.at) {
			return m.file
		}
	}
	return position.File{}
}

// Compare implements source.Source. A catalog that is ahead of the stream is no drift, unless the stream then passes
// the position at which the catalog was read and has shown nothing.
func (s *Source) Compare(known *manifest.SourceTable, now *source.Table) source.Drift {
	found := s.catalogs.current.Load()
	if found == nil || sameTable(known, &now.SourceTable) {
		return source.Drift{}
	}
	t := &s.trail
	t.mu.Lock()
	defer t.mu.Unlock()
	quiet := t.quiet[known.FullName()]
	if quiet == nil || !sameTable(quiet.table, known) {
		return source.Drift{}
	}
	if quiet.due == "" {
		quiet.due = found.at
	}
	if quiet.due == "" || !position.Reached(t.at, quiet.due) {
		return source.Drift{}
	}
	return source.Drift{Kind: source.Rewritten, Reason: "its definition changed without a statement in the binlog"}
}
