package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakefeed/lakefeed/internal/source"
)

// A server that is started from a disk snapshot keeps its identity, timeline and slot, and writes other WAL at the
// positions that the lake has passed. Its history is the lake's up to what its slot has confirmed. From there to the
// lake's position it can send its transactions again, as it can after a crash, and they have to end with the landmark:
// the commit position and time of the last transaction that had rows. A landmark without a time is where the lake began.

// Landmark implements source.Source.
func (*Source) Landmark(_ context.Context, attached source.Position) (source.Landmark, error) {
	return source.Landmark{Offset: uint64(lsnOf(attached))}, nil
}

// checkLandmark uses up the connection. It acknowledges nothing, since that would do away with the evidence.
func (s *Source) checkLandmark(ctx context.Context, conn *pgconn.PgConn, confirmed lsn, stream source.Stream) error {
	search := &landmarkSearch{landmark: stream.Landmark, until: lsnOf(stream.From)}
	from := max(confirmed, lsn(stream.Landmark.Offset))
	if from >= search.until || stream.Landmark == (source.Landmark{}) {
		return nil
	}
	search.due = stream.Landmark.Time != 0 && from == lsn(stream.Landmark.Offset)
	f := &follower{source: s, receiver: search, acknowledged: func() source.Position { return "" }}
	err := f.start(ctx, conn, from)
	if err == nil {
		err = f.run(ctx)
	}
	if err = s.explainStream(ctx, err); errors.Is(err, errLandmarkFound) {
		return nil
	}
	return err
}

var errLandmarkFound = errors.New("the server has the lake's history")

// landmarkSearch receives the stream up to the lake's position, and ends it with the verdict.
type landmarkSearch struct {
	landmark source.Landmark
	until    lsn
	// due is set while the landmark has yet to come.
	due     bool
	current source.Landmark
}

func (l *landmarkSearch) decode(message []byte) error {
	c := cursor{data: message}
	switch c.uint8() {
	case 'B':
		l.current = source.Landmark{Offset: c.uint64(), Time: int64(c.uint64())}
		return l.progress(lsn(l.current.Offset), false)
	case 'I', 'U', 'D', 'T':
		return l.meetRows()
	}
	return nil
}

func (l *landmarkSearch) refuse(uint32) error { return l.meetRows() }

func (l *landmarkSearch) meetRows() error {
	if l.due = false; l.current != l.landmark {
		return l.diverged()
	}
	return nil
}

func (l *landmarkSearch) progress(at lsn, _ bool) error {
	switch {
	case at < l.until:
		return nil
	case l.due:
		return l.diverged()
	}
	return errLandmarkFound
}

func (l *landmarkSearch) diverged() error {
	return source.Rewound.Problem(fmt.Sprintf("the server has other transactions before %s than the lake, as after a restore", l.until))
}
