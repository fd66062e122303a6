package exporter

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// verifyCurrentFolder checks the content of the copies that readers without Iceberg see. A folder that is being
// changed, is about to be, or has moved on, is left to a later verification.
func (s *session) verifyCurrentFolder(ctx context.Context, entry *manifest.Table, objects []objstore.Object) error {
	folder := s.projector.mirror.foldersOf(entry)[1]
	if folder.outdated {
		return nil
	}
	list, err := s.lists.load(ctx, folder.content.Parts)
	if err != nil {
		return err
	}
	if err := s.checkFolder(ctx, folder, list, objects); !isDamage(err) {
		return err
	}
	// It counts only if it shows again while the folder stands still.
	objects, moved := s.listIfSettled(ctx, folder)
	if moved {
		return nil
	}
	if err = s.checkFolder(ctx, folder, list, objects); isDamage(err) {
		if _, moved := s.listIfSettled(ctx, folder); moved {
			return nil
		}
	}
	return err
}

func (s *session) checkFolder(ctx context.Context, folder copyFolder, list *manifest.FileList, listing []objstore.Object) error {
	changes, err := s.projector.mirror.compare(ctx, folder, listing)
	if err != nil {
		return err
	}
	if len(changes.deletes) > 0 {
		return fmt.Errorf("%w: %s does not belong in its folder", manifest.ErrDamaged, changes.deletes[0])
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(parallelChecks)
	for i, file := range list.Data {
		checks.Go(func() error { return s.background.CheckFile(ctx, folder.path+"/"+folder.name(i, &file), file) })
	}
	return checks.Wait()
}

// listIfSettled reads the mark on both sides of the listing, since a whole refresh may fit between two requests.
func (s *session) listIfSettled(ctx context.Context, folder copyFolder) (listing []objstore.Object, moved bool) {
	marked := func() bool {
		mark, _, _ := readControl[success](ctx, s.store, folder.successKey()) // unreadable counts as moved
		return mark.Commit == folder.content.Commit && mark.Time.Equal(folder.content.Time)
	}
	before := marked()
	listing, err := s.store.List(ctx, folder.path+"/")
	return listing, err != nil || !before || !marked() ||
		slices.ContainsFunc(listing, func(o objstore.Object) bool { return o.Key == folder.guardKey() })
}
