package simulation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

const fingerprintFormat = "rewrites %d membership %d reshapes %d"

// connection is one process's source.Source.
type connection struct {
	*process
	// described keeps the pointers of unchanged tables.
	described map[string]*source.Table
}

// ask runs a request to the database, under the world's lock.
func (c *connection) ask(ctx context.Context, op, key string, do func() error) error {
	return c.request(ctx, sourceService, op, key, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		return do()
	})
}

func encodeValue(kind manifest.Kind, value string) rows.Row {
	switch number, _ := strconv.ParseUint(value, 10, 64); {
	case value == null:
		return rows.AppendNull(nil)
	case kind == manifest.Bigint:
		return rows.Append64(nil, number)
	default:
		return rows.AppendValue(nil, value)
	}
}

func (db *database) describe(t *table) *source.Table {
	schema, name, _ := strings.Cut(t.name, ".")
	d := &source.Table{SourceTable: manifest.SourceTable{Schema: schema, Name: name, ForeignKeys: t.reference}}
	for i, c := range t.columns {
		lakeType := manifest.Type{Kind: c.kind}
		described := manifest.SourceColumn{ID: i + 1, Name: c.name, SourceType: lakeType.String(), Type: lakeType, Nullable: true}
		if db.identified {
			cell, _ := encodeValue(c.kind, c.backfill).Next()
			described.ID, described.Backfill = c.id, cell.Value
		}
		d.Columns = append(d.Columns, described)
	}
	if t.keyed {
		d.Key = []int{idColumn}
	}
	if t.unfit {
		d.Unfit = problem.New("it has no replica identity").WithTry("give it one")
	}
	if db.identified {
		d.ID, d.Fingerprint = strconv.Itoa(t.id), fmt.Sprintf(fingerprintFormat, t.rewrites, t.membership, t.reshapes)
	}
	return d
}

func countsOf(t *manifest.SourceTable) (counts table) {
	_, _ = fmt.Sscanf(t.Fingerprint, fingerprintFormat, &counts.rewrites, &counts.membership, &counts.reshapes) // empty without IDs
	return counts
}

// hasShape reports whether a table's rows are of the described columns.
func (t *table) hasShape(d *manifest.SourceTable) bool {
	return t.keyed == (len(d.Key) > 0) && slices.EqualFunc(t.columns, d.Columns, func(c column, described manifest.SourceColumn) bool {
		return c.name == described.Name && c.kind == described.Type.Kind
	})
}

func (t *table) hasReferenceOf(d *manifest.SourceTable) bool {
	return reflect.DeepEqual(t.reference, d.ForeignKeys)
}

func (t *table) isDescribedBy(d *manifest.SourceTable) bool {
	if t == nil || !t.hasShape(d) {
		return false
	}
	if d.ID == "" {
		return t.hasReferenceOf(d)
	}
	return d.ID == strconv.Itoa(t.id) && countsOf(d).rewrites == t.rewrites && countsOf(d).membership == t.membership
}

func (*connection) Reached(at, target source.Position) bool { return indexOf(at) >= indexOf(target) }

func (*connection) Includes(at, transaction source.Position) bool {
	return indexOf(at) >= indexOf(transaction)
}

func (c *connection) Describe(ctx context.Context) (source.Server, error) {
	server := source.Server{Kind: string(c.settings.Source.Kind), Version: "1", Identity: "model", DefaultSchema: "app"}
	if c.db.identified {
		server.Slot, server.Publication = "slot", "publication"
	}
	return server, c.ask(ctx, "describe", "", func() error { return nil })
}

func (c *connection) Discover(ctx context.Context) (found []*source.Table, err error) {
	err = c.ask(ctx, "discover", "", func() error {
		for _, name := range c.db.history[c.db.end()].names() {
			if now := c.db.describe(c.db.tables()[name]); !reflect.DeepEqual(now, c.described[name]) {
				c.described[name] = now
			}
			found = append(found, c.described[name])
		}
		return nil
	})
	return found, err
}

func (*connection) Compare(known *manifest.SourceTable, now *source.Table) source.Drift {
	was, is := countsOf(known), countsOf(&now.SourceTable)
	sameColumn := func(a, b manifest.SourceColumn) bool { return a.ID == b.ID && a.Name == b.Name }
	switch {
	case known.ID == "" && now.ID == "":
		return source.Drift{}
	case known.ID != now.ID || was.rewrites != is.rewrites || was.membership != is.membership:
		return source.Drift{Kind: source.Rewritten, Reason: "it was rewritten"}
	case !slices.EqualFunc(known.Columns, now.Columns, sameColumn):
		return source.Drift{Kind: source.Reshaped, Reason: "it was reshaped"}
	}
	return source.Drift{}
}

func (*connection) CheckType(manifest.SourceColumn, manifest.Type) error {
	return errors.ErrUnsupported
}

func (*connection) Grants(context.Context, []string) (map[string]manifest.Role, error) {
	return nil, errors.ErrUnsupported
}

func (*connection) Preflight(context.Context, []*source.Table) []problem.Check { return nil }

func (*connection) AttachAt(context.Context, source.Position) (source.Position, error) {
	return "", errors.ErrUnsupported
}

func (*connection) Close() {}

func (c *connection) Publish(ctx context.Context, tables []*source.Table) (postponed map[string]error, err error) {
	postponed = map[string]error{}
	err = c.ask(ctx, publishOp, "", func() error {
		wanted := map[string]bool{}
		for _, t := range tables {
			if c.db.identified && countsOf(&t.SourceTable).membership == 0 && c.unlucky("lock", t.FullName()) {
				postponed[t.FullName()] = errInjected
			} else {
				wanted[t.ID] = true
			}
		}
		c.db.publish(wanted)
		return nil
	})
	return postponed, err
}

func (db *database) publish(ids map[string]bool) {
	for _, name := range db.history[db.end()].names() {
		if t := db.tables()[name]; db.identified && ids[strconv.Itoa(t.id)] != (t.membership > 0) {
			db.transact(func(tx *transaction) {
				if tx.edit(name).membership = 0; t.membership == 0 {
					tx.tables[name].membership = len(db.history)
				}
			})
		}
	}
}

// replaceSlot notes when that cuts the lake off from the log, which only a stalled or cut-off command may do.
func (c *connection) replaceSlot(next *slot) {
	m := c.lake.manifest
	switch tornDown := m != nil && m.Phase == manifest.TornDown; {
	case c.stalled() || c.command == "teardown" && !tornDown:
		c.note("%s replaces or drops the slot without holding the lease", c.name)
		c.slotLost = true
	case m != nil && !tornDown && m.Source.Position != "":
		c.failLocked("%s gave up the slot that the lake depends on", c.name)
	}
	c.db.slot = next
	c.db.transact(func(*transaction) {})
}

func (c *connection) Attach(ctx context.Context) (opened source.Snapshot, err error) {
	err = c.ask(ctx, "attach", "", func() error {
		c.replaceSlot(&slot{acknowledged: c.db.end()})
		opened = &snapshot{c, c.db.slot.acknowledged, time.Now()}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (c *connection) Detach(ctx context.Context) ([]string, error) {
	return nil, c.ask(ctx, "detach", "", func() error {
		c.replaceSlot(nil)
		c.db.publish(nil)
		return nil
	})
}

func (db *database) continuity(from source.Position) error {
	switch {
	case db.slot == nil:
		return source.SlotMissing.Problem("there is no slot")
	case db.slot.acknowledged > indexOf(from):
		return source.SlotAhead.Problem(fmt.Sprintf("the log begins at %d, after %s", db.slot.acknowledged, from))
	}
	return nil
}

func (*connection) Landmark(context.Context, source.Position) (source.Landmark, error) {
	return source.Landmark{}, nil
}

func (c *connection) CheckContinuity(ctx context.Context, _ string, from source.Position, _ source.Landmark) error {
	return c.ask(ctx, "continuity", "", func() error { return c.db.continuity(from) })
}

func (c *connection) Now(ctx context.Context) (now source.Position, err error) {
	err = c.ask(ctx, "now", "", func() error {
		now = positionOf(c.db.end())
		return nil
	})
	return now, err
}

func (*connection) ReleaseLog(context.Context) error { return nil }

func (c *connection) Usage(ctx context.Context, _ source.Position) (source.Usage, error) {
	now, err := c.Now(ctx)
	return source.Usage{End: now}, err
}

func (c *connection) Snapshot(ctx context.Context, _ []*manifest.SourceTable) (source.Snapshot, error) {
	opened := &snapshot{connection: c}
	err := c.ask(ctx, "snapshot", "", func() error {
		opened.at, opened.time = c.db.end(), time.Now()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

type snapshot struct {
	*connection
	at   int
	time time.Time
}

func (s *snapshot) Position() source.Position { return positionOf(s.at) }

func (s *snapshot) Time() time.Time { return s.time }

// Ranges splits a table by the remainder of its ids.
func (s *snapshot) Ranges(ctx context.Context, d *manifest.SourceTable) (ranges []source.Range, err error) {
	for remainder := range s.rangeCount {
		ranges = append(ranges, source.Range(strconv.Itoa(remainder)))
	}
	return ranges, s.ask(ctx, "ranges", d.FullName(), func() error { return nil })
}

func (s *snapshot) Read(ctx context.Context, d *manifest.SourceTable, piece source.Range, emit func(rows.Row) error) error {
	var t *table
	err := s.ask(ctx, readOp, d.FullName()+"/"+string(piece), func() error {
		if t = s.db.history[s.at].tables[d.FullName()]; !t.isDescribedBy(d) || !s.db.tables()[d.FullName()].isDescribedBy(d) {
			return source.ErrChanged
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, r := range t.rows {
		if id, _ := strconv.Atoi(r[idColumn]); strconv.Itoa(id/s.rangeWidth%s.rangeCount) != string(piece) {
			continue
		}
		if slices.Contains(r, oversized) {
			return source.ErrRowTooLarge
		}
		if err := emit(encodeRow(t, d, r, nil)); err != nil {
			return err
		}
	}
	return nil
}

// encodeRow gives a row of t in the described columns, which are t's own unless they have IDs.
func encodeRow(t *table, d *manifest.SourceTable, r row, unsent func(column int) bool) (encoded rows.Row) {
	for i, described := range d.Columns {
		if d.ID != "" {
			i = slices.IndexFunc(t.columns, func(c column) bool { return c.id == described.ID })
		}
		switch {
		case r == nil:
		case i < 0 && described.Backfill == nil:
			encoded = rows.AppendNull(encoded)
		case i < 0:
			encoded = rows.AppendValue(encoded, described.Backfill)
		case unsent != nil && unsent(i):
			encoded = rows.AppendUnchanged(encoded)
		default:
			encoded = append(encoded, encodeValue(t.columns[i].kind, r[i])...)
		}
	}
	return encoded
}
