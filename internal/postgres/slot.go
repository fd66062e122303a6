package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

const (
	// slotWait is how long a slot may stay in use by a connection that is ending.
	slotWait      = 5 * time.Second
	slotRetry     = 20 * time.Millisecond
	slowSlotAfter = 5 * time.Second

	tryFreeSlot = "drop a slot that pg_replication_slots shows to be unused, or raise max_replication_slots " +
		"(on RDS in the parameter group) and restart"
)

// slot is a row of pg_replication_slots.
type slot struct {
	// Usable is set for a pgoutput slot of this database.
	Usable    bool
	Confirmed source.Position
	// Invalidated says why the slot can no longer be read.
	Invalidated string
}

// findSlot returns nil if there is no slot of the configured name.
func (s *Source) findSlot(ctx context.Context) (*slot, error) {
	found, err := collect[slot](ctx, s.pool, `
		SELECT coalesce(database = current_database() AND plugin = 'pgoutput', false), coalesce(confirmed_flush_lsn::text, ''),
			coalesce(to_jsonb(s)->>'invalidation_reason', CASE WHEN wal_status = 'lost' THEN 'wal_removed' END, '')
		FROM pg_replication_slots s WHERE slot_name = $1`, s.options.Slot)
	if len(found) == 0 {
		return nil, s.explain("look up the slot", err)
	}
	return found[0], nil
}

// ownSlot is findSlot, but fails for a slot that nothing proves to be this lake's. A slot has no comment, so the proof
// is the lake's id in its name, or its name in the manifest or in the comment of the lake's publication.
func (s *Source) ownSlot(ctx context.Context, p *publication) (*slot, error) {
	found, err := s.findSlot(ctx)
	if found == nil {
		return nil, err
	}
	o := s.options
	named := o.LakeID != "" && strings.Contains(o.Slot, o.LakeID)
	if !found.Usable || !named && !o.OwnsSlot && !s.createdSlot.Load() && p.Comment != slotMark(o) {
		return nil, problem.New("replication slot %s exists and is not known to be this lake's, so it is left as it is", o.Slot).
			WithTry("another name in replication.slot or, if nothing uses that slot, SELECT pg_drop_replication_slot(%s);", quoteText(o.Slot))
	}
	return found, nil
}

// Attach implements source.Source.
func (s *Source) Attach(ctx context.Context) (snapshot source.Snapshot, err error) {
	err = s.attach(ctx, func(created pglogrepl.CreateReplicationSlotResult) error {
		snapshot, err = s.openSnapshot(ctx, created.SnapshotName, source.Position(created.ConsistentPoint), nil)
		return err
	})
	return snapshot, err
}

// AttachAt implements source.Source. An empty position means now. PostgreSQL cannot make a slot in the past, so any
// other needs the lake's slot to be there already.
func (s *Source) AttachAt(ctx context.Context, from source.Position) (at source.Position, err error) {
	if from == "" {
		err = s.attach(ctx, func(created pglogrepl.CreateReplicationSlotResult) error {
			at = source.Position(created.ConsistentPoint)
			return nil
		})
		return at, err
	}
	start, err := parsePosition(from)
	if err != nil {
		return "", problem.Usage("%w", err)
	}
	p, err := findPublication(ctx, s.pool, s.options)
	if err != nil {
		return "", s.explain("look up the publication", err)
	}
	found, err := s.ownSlot(ctx, p)
	if err != nil {
		return "", err
	}
	usage, err := s.Usage(ctx, "")
	if err != nil {
		return "", err
	}
	if found == nil || found.Invalidated != "" || lsnOf(found.Confirmed) > start || start > lsnOf(usage.End) || s.createdPublication.Load() {
		return "", s.undoAttach(p, false, problem.New("the source cannot stream from %s: that takes slot %s and publication %s, "+
			"both made before that position", from, s.options.Slot, p.name).WithTry("leave out --from, to start from now"))
	}
	return positionOf(start), nil
}

// attach replaces the lake's slot. The exported snapshot is valid while use runs.
func (s *Source) attach(ctx context.Context, use func(pglogrepl.CreateReplicationSlotResult) error) error {
	p, err := findPublication(ctx, s.pool, s.options)
	if err != nil {
		return s.explain("look up the publication", err)
	}
	if err := s.makeRoomForSlot(ctx, p); err != nil {
		return s.undoAttach(p, false, err)
	}
	conn, err := s.connectReplication(ctx)
	if err != nil {
		return s.undoAttach(p, false, err)
	}
	options := "LOGICAL pgoutput EXPORT_SNAPSHOT"
	if versionOf(conn).major >= 17 {
		options = "LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER true)"
	}
	created, err := s.createSlot(ctx, conn, s.options.Slot, options)
	// After a refusal, a slot of that name is someone else's.
	_, refused := errors.AsType[*pgconn.PgError](err)
	if err == nil {
		s.createdSlot.Store(true)
		err = use(created)
	}
	hangUp(conn)
	if err != nil {
		return s.undoAttach(p, !refused, err)
	}
	s.createdPublication.Store(false)
	return nil
}

func (s *Source) makeRoomForSlot(ctx context.Context, p *publication) error {
	if err := s.requireReplication(ctx); err != nil {
		return err
	}
	if !p.exists() {
		return fmt.Errorf("publication %s has to exist before the slot", p.name)
	}
	old, err := s.ownSlot(ctx, p)
	if old != nil {
		err = s.dropSlot(ctx)
	}
	if err != nil || !p.ours {
		return err
	}
	return s.explain("mark the publication", s.execute(ctx, p.commentStatement(slotMark(s.options))))
}

// undoAttach returns cause. A publication that was made for this attempt stays only if a retry may need it.
func (s *Source) undoAttach(p *publication, mayHaveSlot bool, cause error) error {
	ctx, cancel := cleanupContext()
	defer cancel()
	var err error
	if mayHaveSlot {
		err = s.dropSlot(ctx)
	}
	if p.ours && problem.Is(cause) && s.createdPublication.Swap(false) {
		err = errors.Join(err, s.dropPublication(ctx))
	} else if p.ours && err == nil && p.Comment != slotMark(s.options) {
		err = s.execute(ctx, p.commentStatement(p.Comment))
	}
	if err != nil {
		return fmt.Errorf("%w; lakefeed teardown has to remove what is left: %w", cause, err)
	}
	return cause
}

func (s *Source) createSlot(ctx context.Context, conn *pgconn.PgConn, name, options string) (pglogrepl.CreateReplicationSlotResult, error) {
	slow := time.AfterFunc(slowSlotAfter, func() {
		slog.Info("the snapshot waits for transactions that are open in the source; pg_stat_activity shows them")
	})
	defer slow.Stop()
	created, err := pglogrepl.ParseCreateReplicationSlot(conn.Exec(ctx, "CREATE_REPLICATION_SLOT "+quoteName(name)+" "+options))
	return created, s.explain("create a replication slot", err)
}

// ReleaseLog implements source.Source. Each acknowledgement lets the server give up WAL only as far as the first point
// after the previous one at which decoding can restart. So it would keep a backlog that one commit has drained until
// the next stream, and then decode it again. Advancing the slot to where it is skims that WAL for the last such point.
func (s *Source) ReleaseLog(ctx context.Context) error {
	err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if versionOf(conn.Conn().PgConn()).decodesStaleCatalog() {
			return nil
		}
		_, err := conn.Exec(ctx, `
			SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) FROM pg_replication_slots
			WHERE slot_name = $1 AND NOT active AND confirmed_flush_lsn - restart_lsn > pg_size_bytes(current_setting('wal_segment_size'))`,
			s.options.Slot)
		return err
	})
	return s.explain("free the slot's WAL", err)
}

// dropSlot ends the process that holds the lake's slot, if any, and drops it.
func (s *Source) dropSlot(ctx context.Context) error {
	for deadline := time.Now().Add(slotWait); ; {
		_, err := s.pool.Exec(ctx, `SELECT pg_drop_replication_slot($1)`, s.options.Slot)
		switch {
		case err == nil, hasCode(err, codeNoObject):
			s.createdSlot.Store(false)
			return nil
		case !hasCode(err, codeInUse), time.Now().After(deadline):
			return s.explain("drop the replication slot", err)
		}
		_, err = s.pool.Exec(ctx, `SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1`, s.options.Slot)
		// Another user's process may still end by itself.
		if err != nil && !hasCode(err, codeNoPrivilege) {
			return s.explain("free the replication slot", err)
		}
		if err := source.Sleep(ctx, slotRetry); err != nil {
			return err
		}
	}
}

func reloadSlotsOf(lakeID string) string { return "lakefeed_reload_" + lakeID + "_" }

func randomSuffix() string { return strings.ToLower(rand.Text()[:8]) }

// endAbandonedSlots frees the temporary slots of the lake's earlier writers. A server process that waits for open
// transactions to make a slot does not notice that its client was killed.
func (s *Source) endAbandonedSlots(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `
		SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
		WHERE temporary AND database = current_database() AND starts_with(slot_name, $1) AND NOT starts_with(slot_name, $2)`,
		reloadSlotsOf(s.options.LakeID), s.reloadSlots)
	// Another user's process ends with those transactions.
	if hasCode(err, codeNoPrivilege) {
		return nil
	}
	return s.explain("free an earlier writer's slots", err)
}

func (s *Source) dropPublication(ctx context.Context) error {
	return s.explain("drop the publication", s.execute(ctx, "DROP PUBLICATION IF EXISTS "+quoteName(s.options.Publication)))
}

// Detach implements source.Source. It reports a slot of the configured name that it may not drop, which might
// otherwise hold WAL unnoticed.
func (s *Source) Detach(ctx context.Context) (removed []string, err error) {
	options := s.options
	options.SnapshotOnly = false
	p, err := findPublication(ctx, s.pool, options)
	if err != nil {
		return nil, s.explain("look up the publication", err)
	}
	found, foreign := s.ownSlot(ctx, p)
	if foreign != nil && !problem.Is(foreign) {
		return nil, foreign
	}
	// The slot goes first, since the publication may be the proof that it is ours.
	if found != nil {
		if err := s.dropSlot(ctx); err != nil {
			return nil, err
		}
		removed = append(removed, "replication slot "+options.Slot)
	}
	if p.ours {
		if err := s.dropPublication(ctx); err != nil {
			return removed, err
		}
		removed = append(removed, "publication "+p.name)
	}
	return removed, cmp.Or(foreign, s.endAbandonedSlots(ctx))
}
