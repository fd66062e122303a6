package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

func purged(from source.Position) error {
	return source.LogPurged.Problem(fmt.Sprintf("the server no longer has the binlog after %s; raise binlog_expire_logs_seconds, "+
		"or on RDS the binlog retention hours", from))
}

// probe proves that the server will send its binlog from a position.
func (s *Source) probe(ctx context.Context, v *server, from source.Position) error {
	d, err := s.openDump(ctx, v, from)
	if err != nil {
		return err
	}
	defer d.close()
	_, err = d.next()
	return err
}

// CheckContinuity implements source.Source.
func (s *Source) CheckContinuity(ctx context.Context, identity string, from source.Position, landmark source.Landmark) error {
	v, err := s.server(ctx)
	if err != nil {
		return err
	}
	if err := s.checkHistory(ctx, v, identity, from, landmark); err != nil {
		return err
	}
	return s.probe(ctx, v, from)
}

// checkHistory proves that the server has been through a position. Whether it still has the log after a GTID set
// shows when it is asked for it.
func (s *Source) checkHistory(ctx context.Context, v *server, identity string, from source.Position, landmark source.Landmark) error {
	if err := s.checkLog(ctx, v); err != nil {
		return err
	}
	file, byFile := position.AsFile(from)
	other := source.OtherServer.Problem(fmt.Sprintf("the lake follows the server %s, and this is %s", identity, v.identity))
	switch {
	case identity != v.identity && (byFile || from == position.Start):
		return other
	case !byFile && !v.gtids:
		return source.Rewound.Problem("the lake follows GTIDs, and gtid_mode is not ON")
	}
	end, err := s.awaitLogEnd(ctx, v, from)
	if err != nil {
		return err
	}
	if !position.Reached(end, from) {
		if identity != v.identity && !sharesSource(v, end, from) {
			return other
		}
		return source.Rewound.Problem(fmt.Sprintf("the lake is at %s, and the server only at %s", from, end))
	}
	if v.mariaDB && identity != v.identity && !sharesSource(v, end, from) {
		// Higher sequence numbers do not show that this server has had the lake's last transaction.
		if err := s.probe(ctx, v, from); errors.Is(err, source.ErrContinuity) {
			return other
		}
	}
	s.setByFile(byFile)
	files, err := s.logFiles(ctx, v)
	switch {
	case err != nil:
		return err
	case byFile && !slices.ContainsFunc(files, func(f position.File) bool { return f.Name == file.Name }):
		return purged(from)
	}
	return s.checkLandmark(ctx, v, files, from, landmark)
}

// awaitLogEnd allows for a transaction that has been sent and is not yet counted as executed.
func (s *Source) awaitLogEnd(ctx context.Context, v *server, from source.Position) (end source.Position, err error) {
	_, byFile := position.AsFile(from)
	for range 20 {
		if end, err = s.logEnd(ctx, v, byFile); err != nil || position.Reached(end, from) {
			break
		}
		if err = source.Sleep(ctx, 50*time.Millisecond); err != nil {
			break
		}
	}
	return end, err
}

func sharesSource(v *server, a, b source.Position) bool {
	first, firstErr := position.ParseSet(a, v.mariaDB)
	second, secondErr := position.ParseSet(b, v.mariaDB)
	return firstErr == nil && secondErr == nil && first.SharesSource(second)
}

// AttachAt implements source.Source.
func (s *Source) AttachAt(ctx context.Context, from source.Position) (source.Position, error) {
	v, err := s.server(ctx)
	if err != nil {
		return "", err
	}
	if from == "" {
		from, err = s.logEnd(ctx, v, !v.gtids)
	} else if from, err = position.Parse(string(from), v.mariaDB); err != nil {
		err = problem.Usage("%w", err).WithTry("a position as lakefeed status prints it")
	}
	if err != nil {
		return "", err
	}
	return from, s.CheckContinuity(ctx, v.identity, from, source.Landmark{})
}
