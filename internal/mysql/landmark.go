package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakefeed/lakefeed/internal/mysql/position"
	"github.com/lakefeed/lakefeed/internal/source"
)

// A server that is restored, or that merely has the same server_id, gives the lake's GTIDs and offsets to other
// transactions. But every start begins a new binlog file. So the landmark is a file, the time when it was begun, and a
// size that it has reached. Files say nothing about a server with another identity, whose GTIDs have to speak for it.

// Landmark implements source.Source.
func (s *Source) Landmark(ctx context.Context, _ source.Position) (source.Landmark, error) {
	v, err := s.server(ctx)
	if err != nil {
		return source.Landmark{}, err
	}
	end, err := s.logEnd(ctx, v, true)
	if err != nil {
		return source.Landmark{}, err
	}
	file, _ := position.AsFile(end)
	begun, err := s.fileBegun(ctx, v, file.Name)
	return source.Landmark{Server: v.identity, File: file.Name, Offset: file.Offset, Time: begun}, err
}

// noteLandmark never moves back, as a stream does that starts from the top of a file. A file that was begun later
// counts as further on whatever its name, since numbering can start again.
func (f *follower) noteLandmark() {
	d, last := f.dump, &f.landmark
	if d.FileBegun == 0 {
		return
	}
	if last.Server != f.server.identity || d.FileBegun > last.Time || d.File.Compare(position.File{Name: last.File, Offset: last.Offset}) > 0 {
		*last = source.Landmark{Server: f.server.identity, File: d.File.Name, Offset: d.File.Offset, Time: d.FileBegun}
		f.relay.Landmark(*last)
	}
}

func (s *Source) fileBegun(ctx context.Context, v *server, name string) (int64, error) {
	d, err := s.openDump(ctx, v, position.File{Name: name, Offset: firstEvent}.Position())
	if err != nil {
		return 0, err
	}
	defer d.close()
	for d.FileBegun == 0 && err == nil {
		_, err = d.next()
	}
	return d.FileBegun, err
}

func (s *Source) checkLandmark(ctx context.Context, v *server, files []position.File, from source.Position, landmark source.Landmark) error {
	if landmark.Server != v.identity {
		return nil
	}
	i := slices.IndexFunc(files, func(f position.File) bool { return f.Name == landmark.File })
	if i >= 0 {
		switch begun, err := s.fileBegun(ctx, v, landmark.File); {
		case err != nil:
			return err
		case begun == landmark.Time && files[i].Offset < landmark.Offset:
			return source.Rewound.Problem(fmt.Sprintf("the lake has read more of %s than the server has, as after a restore", landmark.File))
		case begun == landmark.Time:
			return nil
		}
	}
	// Without the file, the log can only be the lake's if none of the lake's transactions is left in it.
	if _, byFile := position.AsFile(from); !byFile {
		if start, err := s.logStart(ctx, v, files[0]); err != nil || position.Reached(start, from) {
			return err
		}
	}
	return source.OtherServer.Problem(fmt.Sprintf("the server has the id of the lake's but not its %s, so it is another or was restored", landmark.File))
}

// logStart is the GTID position before the oldest file.
func (s *Source) logStart(ctx context.Context, v *server, oldest position.File) (source.Position, error) {
	return ask(ctx, s, func(c *conn) (source.Position, error) {
		if v.mariaDB {
			return c.gtidsAt(ctx, position.File{Name: oldest.Name, Offset: firstEvent})
		}
		return c.queryPosition(ctx, "@@global.gtid_purged")
	})
}
