package postgres

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/lakefeed/lakefeed/internal/source"
)

// lsn is a place in the WAL. A position is the end of a record, and a transaction lies where its commit record starts.
type lsn = pglogrepl.LSN

func parsePosition(p source.Position) (lsn, error) {
	highText, lowText, _ := strings.Cut(string(p), "/")
	high, highErr := strconv.ParseUint(highText, 16, 32)
	low, lowErr := strconv.ParseUint(lowText, 16, 32)
	if highErr != nil || lowErr != nil {
		return 0, fmt.Errorf("%q is not a WAL position such as 0/16B3748", p)
	}
	return lsn(high<<32 | low), nil
}

// lsnOf takes an empty position for the start of the log.
func lsnOf(p source.Position) lsn {
	at, _ := parsePosition(p)
	return at
}

func positionOf(at lsn) source.Position { return source.Position(at.String()) }

// Reached implements source.Log.
func (*Source) Reached(at, target source.Position) bool { return lsnOf(at) >= lsnOf(target) }

// Includes implements source.Log.
func (*Source) Includes(at, transaction source.Position) bool { return lsnOf(transaction) < lsnOf(at) }

// Now implements source.Source. The stream sends only flushed WAL, and asynchronous commits lie beyond that. So if
// anything is unflushed, Now commits an empty logical message, which flushes it.
func (s *Source) Now(ctx context.Context) (source.Position, error) {
	if s.options.SnapshotOnly {
		return "", nil
	}
	var inserted, flushed source.Position
	var pageSize, segmentSize uint64
	err := s.pool.QueryRow(ctx, `
		SELECT pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text,
			current_setting('wal_block_size')::int8, pg_size_bytes(current_setting('wal_segment_size'))`).
		Scan(&inserted, &flushed, &pageSize, &segmentSize)
	if err != nil {
		return "", s.explain("read the WAL position", err)
	}
	end := lastRecordEnd(lsnOf(inserted), pageSize, segmentSize)
	if end > lsnOf(flushed) {
		_, err = s.pool.Exec(ctx, `SELECT pg_logical_emit_message(true, 'lakefeed', '')`)
	}
	return positionOf(end), s.explain("flush the WAL", err)
}

// lastRecordEnd steps back over the header of an empty page, which the insert position skips and the stream does not.
func lastRecordEnd(insert lsn, pageSize, segmentSize uint64) lsn {
	const pageHeader, segmentHeader = 24, 40
	switch {
	case uint64(insert)%segmentSize == segmentHeader:
		return insert - segmentHeader
	case uint64(insert)%pageSize == pageHeader:
		return insert - pageHeader
	}
	return insert
}

// Usage implements source.Source.
func (s *Source) Usage(ctx context.Context, _ source.Position) (source.Usage, error) {
	var u source.Usage
	err := s.pool.QueryRow(ctx, `
		SELECT wal.at::text,
			coalesce((SELECT greatest(wal.at - restart_lsn, 0) FROM pg_replication_slots WHERE slot_name = $1), 0)::int8,
			(SELECT count(*) FROM pg_replication_slots), current_setting('max_replication_slots')::int
		FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END) wal(at)`,
		s.options.Slot).Scan(&u.End, &u.RetainedBytes, &u.Slots, &u.MaxSlots)
	return u, s.explain("measure the WAL", err)
}
