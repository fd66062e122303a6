package staging

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging/columnar"
)

// dealer deals row groups into parts.
type dealer struct {
	stage  *Stage
	table  *Table
	target fileTarget
	tasks  *errgroup.Group
	files  []*manifest.File
	// If uploaded is set, reported is closed once it has been given the latest part.
	uploaded func(manifest.File) error
	reported chan struct{}

	// The open part is either waiting, while it may yet turn out to be an old file as it is, or goes to writer.
	waiting  []piece
	writer   chan piece
	rawBytes int64
}

func (d *dealer) deal(ctx context.Context, p piece) error {
	if d.table.shape.startsPart(p.Cut, d.rawBytes) {
		if err := d.endPart(ctx); err != nil {
			return err
		}
	}
	d.rawBytes += p.RawBytes
	if d.writer == nil && p.old != nil && p.old.number == len(d.waiting) && (p.old.number == 0 || p.old.file == d.waiting[0].old.file) {
		d.waiting = append(d.waiting, p)
		return nil
	}
	if err := d.startWriting(ctx); err != nil {
		return err
	}
	return send(ctx, d.writer, p)
}

func (d *dealer) endPart(ctx context.Context) error {
	if len(d.waiting) > 0 {
		if old := d.waiting[0].old.file; len(d.waiting) == len(old.Groups) {
			d.files = append(d.files, old)
		} else if err := d.startWriting(ctx); err != nil {
			return err
		}
	}
	if d.writer != nil {
		close(d.writer)
	}
	d.waiting, d.writer, d.rawBytes = nil, nil, 0
	return nil
}

func (d *dealer) startWriting(ctx context.Context) error {
	if d.writer != nil {
		return nil
	}
	if err := d.stage.transfers.Acquire(ctx, 1); err != nil {
		return err
	}
	const queuedPieces = 4
	file, pieces := new(manifest.File), make(chan piece, len(d.waiting)+queuedPieces)
	for _, p := range d.waiting {
		pieces <- p
	}
	d.files, d.waiting, d.writer = append(d.files, file), nil, pieces
	before, reported := d.reported, make(chan struct{})
	d.reported = reported
	release := sync.OnceFunc(func() { d.stage.transfers.Release(1) })
	d.tasks.Go(func() (err error) {
		*file, err = d.stage.writeFile(ctx, d.target, func(writer *columnar.Writer) error {
			err := receive(ctx, pieces, func(p piece) error { return d.writePiece(ctx, writer, p) })
			// The uploads of small tables are bounded by the number of tables under way.
			if before == nil && writer.Size() < smallFileBytes {
				release()
			}
			return err
		})
		release()
		if err != nil || d.uploaded == nil {
			return err
		}
		if before != nil {
			err = receive(ctx, before, nil)
		}
		if err == nil {
			err = d.uploaded(*file)
		}
		if err == nil {
			close(reported)
		}
		return err
	})
	return nil
}

func (d *dealer) writePiece(ctx context.Context, writer *columnar.Writer, p piece) error {
	if p.written != nil {
		defer close(p.written)
	}
	if p.old != nil {
		d.stage.cache.Prefetch(ctx, p.old.file.Key, p.old.file.Size)
		opened, err := d.stage.open(ctx, d.table.Schema(), p.old.file)
		if err != nil {
			return err
		}
		if p.encoded, err = opened.Copy(opened.reader, p.old.number, p.Group); err != nil {
			return err
		}
	}
	return writer.Add(p.encoded)
}
