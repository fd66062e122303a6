package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakefeed/lakefeed/internal/source"
)

// publicationMissing means that the log holds changes from a time without the publication.
const publicationMissing source.Break = "publication_missing"

// identity is a cluster and a branch of its history.
type identity struct {
	system   string
	timeline int32
}

func (id identity) String() string { return fmt.Sprintf("%s/%d", id.system, id.timeline) }

func parseIdentity(text string) identity {
	system, timeline, _ := strings.Cut(text, "/")
	return identity{system: system, timeline: int32(parseOID(timeline))}
}

// identify also returns the end of the flushed WAL.
func (s *Source) identify(ctx context.Context, conn *pgconn.PgConn) (identity, lsn, error) {
	result, err := pglogrepl.IdentifySystem(ctx, conn)
	return identity{system: result.SystemID, timeline: result.Timeline}, result.XLogPos, s.explain("identify the server", err)
}

// CheckContinuity implements source.Source. While another connection has the slot, the landmark is left to Follow.
func (s *Source) CheckContinuity(ctx context.Context, identity string, from source.Position, landmark source.Landmark) error {
	conn, err := s.connectReplication(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	_, err = s.proveContinuity(ctx, conn, source.Stream{Identity: identity, From: from, Landmark: landmark})
	if hasCode(err, codeInUse) {
		return nil
	}
	return err
}

// proveContinuity returns where the server's WAL ends. It closes the connection if it has to search for the landmark.
func (s *Source) proveContinuity(ctx context.Context, conn *pgconn.PgConn, stream source.Stream) (end lsn, err error) {
	if end, err = s.checkHistory(ctx, conn, stream.Identity, stream.From); err != nil {
		return 0, err
	}
	confirmed, err := s.checkSlot(ctx, stream.From)
	if err != nil {
		return 0, err
	}
	started, proved, err := s.serverStart(ctx)
	if proved || err != nil {
		return end, err
	}
	if err := s.checkLandmark(ctx, conn, confirmed, stream); err != nil {
		return 0, err
	}
	s.provedStart.Store(started)
	return end, nil
}

// serverStart returns when the server was started, and whether the landmark has been found on it since.
func (s *Source) serverStart(ctx context.Context) (micros int64, proved bool, err error) {
	var started time.Time
	err = s.pool.QueryRow(ctx, `SELECT pg_postmaster_start_time()`).Scan(&started)
	return started.UnixMicro(), started.UnixMicro() == s.provedStart.Load(), s.explain("identify the server", err)
}

// checkHistory proves that the server's WAL includes the lake's position, and returns where it ends.
func (s *Source) checkHistory(ctx context.Context, conn *pgconn.PgConn, known string, from source.Position) (lsn, error) {
	start, err := parsePosition(from)
	if err != nil {
		return 0, source.OtherServer.Problem(err.Error())
	}
	was := parseIdentity(known)
	is, end, err := s.identify(ctx, conn)
	switch {
	case err != nil:
		return 0, err
	case was.system != is.system:
		return 0, source.OtherServer.Problem(fmt.Sprintf("the lake came from cluster %s, and this is cluster %s", was.system, is.system))
	case conn.ParameterStatus("in_hot_standby") == "on":
		return 0, errors.New("the source is a standby; waiting until it is promoted or the URL leads to the primary")
	case was.timeline > is.timeline:
		return 0, source.Rewound.Problem(fmt.Sprintf("the lake came from timeline %d, and the server is on %d", was.timeline, is.timeline))
	}
	shared := end
	if was.timeline != is.timeline {
		history, err := pglogrepl.TimelineHistory(ctx, conn, is.timeline)
		if err != nil {
			return 0, s.explain("read the timeline history", err)
		}
		shared = branchPoint(string(history.Content), was.timeline)
	}
	if start > shared {
		return 0, source.Rewound.Problem(fmt.Sprintf("the lake is at %s, and the server has that history only up to %s", start, shared))
	}
	return end, nil
}

// branchPoint finds where a history file leaves a timeline, or zero if it was never on it.
func branchPoint(history string, timeline int32) lsn {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == fmt.Sprint(timeline) {
			return lsnOf(source.Position(fields[1]))
		}
	}
	return 0
}

// checkSlot returns what the slot has confirmed. The server, asked to start behind that, silently starts there.
func (s *Source) checkSlot(ctx context.Context, from source.Position) (confirmed lsn, err error) {
	found, err := s.findSlot(ctx)
	switch name := s.options.Slot; {
	case err != nil:
		return 0, err
	case found == nil || !found.Usable:
		return 0, source.SlotMissing.Problem(fmt.Sprintf("this database has no replication slot %s", name))
	case found.Invalidated != "":
		return 0, source.SlotInvalidated.Problem(fmt.Sprintf("the server has invalidated slot %s (%s)", name, found.Invalidated))
	case found.Confirmed == "" || lsnOf(found.Confirmed) > lsnOf(from):
		return 0, source.SlotAhead.Problem(fmt.Sprintf("slot %s is at %s, past the lake's %s", name, found.Confirmed, from))
	}
	return lsnOf(found.Confirmed), nil
}
