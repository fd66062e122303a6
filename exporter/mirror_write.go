package exporter

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

const guardText = "lakefeed is changing the files in this folder. This file is not Parquet, so that a reader fails " +
	"instead of counting rows twice. Read again in a moment, or query the Iceberg table.\n"

// refresh is the work on one folder.
type refresh struct {
	table  string
	folder copyFolder
	// blank is set if the folder has never had a file, and replaces if it has had others than it should have now.
	blank, replaces bool
	// anew is set if no file that is there can be trusted.
	anew bool
}

// mend makes a folder right. While it has neither its old files nor its new ones, it has the guard, also after a
// power cut. After an error it may still have it.
func (mr *mirror) mend(ctx context.Context, r refresh) error {
	folder := r.folder
	var changes folderChanges
	err := atOnce(
		func() (err error) { changes, err = mr.plan(ctx, r); return err },
		func() error {
			if !r.replaces {
				return nil
			}
			return mr.putGuard(ctx, folder)
		},
	)
	// One file appearing in an empty folder shows no state in between.
	guarded := r.replaces || changes.guarded || len(changes.deletes) > 0 || len(changes.copies) > 1 || len(changes.copies) == 1 && changes.present > 0
	if err == nil && guarded && !r.replaces {
		err = mr.putGuard(ctx, folder)
	}
	if err != nil {
		return err
	}
	if !folder.marked && !changes.complete {
		changes.deletes = append(changes.deletes, folder.successKey())
	}
	err = mr.fenced(ctx, folder, func(ctx context.Context) error {
		return atOnce(func() error { return mr.copyFiles(ctx, changes.copies) }, func() error { return mr.store.Delete(ctx, changes.deletes...) })
	})
	if err == nil && folder.marked {
		mark := success{folder.content.Commit, folder.content.Position, folder.content.Time}
		err = mr.fenced(ctx, folder, func(ctx context.Context) error { return writeControl(ctx, mr.store, folder.successKey(), mark) })
	}
	if err != nil || !guarded {
		return err
	}
	if err := mr.store.Sync(ctx); err != nil {
		return err
	}
	return mr.fenced(ctx, folder, func(ctx context.Context) error { return mr.store.Delete(ctx, folder.guardKey()) })
}

func (mr *mirror) plan(ctx context.Context, r refresh) (folderChanges, error) {
	if r.blank {
		return mr.compare(ctx, r.folder, nil)
	}
	listing, err := mr.store.List(ctx, r.folder.path+"/")
	if err != nil {
		return folderChanges{}, err
	}
	changes, err := mr.compare(ctx, r.folder, listing)
	if err != nil || !r.anew {
		return changes, err
	}
	all, err := mr.compare(ctx, r.folder, nil)
	changes.copies = all.copies
	return changes, err
}

func (mr *mirror) putGuard(ctx context.Context, folder copyFolder) error {
	err := mr.fenced(ctx, folder, func(ctx context.Context) error {
		_, err := mr.store.Put(ctx, folder.guardKey(), strings.NewReader(guardText))
		return err
	})
	if err != nil {
		return err
	}
	return mr.store.Sync(ctx)
}

// fenced runs a write only for as long as no rival can have the lease. These writes are not conditional, so one
// that a stalled process lets go late could spoil a rival's folder. The guard then goes back, and the rival is asked to
// look again.
func (mr *mirror) fenced(ctx context.Context, folder copyFolder, write func(context.Context) error) error {
	if err := mr.lease.check(); err != nil {
		return err
	}
	err := mr.lease.while(ctx, write)
	if mr.lease.check() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		_, guardErr := mr.lease.store.Put(ctx, folder.guardKey(), strings.NewReader(guardText))
		_, requestErr := leaveRequest(ctx, mr.lease.store, request{Kind: auditRequest})
		return errors.Join(errLeaseLapsed, guardErr, requestErr)
	}
	return err
}

func (mr *mirror) copyFiles(ctx context.Context, copies map[string]string) error {
	return inParallel(ctx, sortedKeys(copies), func(ctx context.Context, key string) error {
		err := mr.store.Copy(ctx, copies[key], key)
		if errors.Is(err, objstore.ErrNotFound) {
			return fmt.Errorf("%w: %s", manifest.ErrDamaged, copies[key])
		}
		return err
	})
}
