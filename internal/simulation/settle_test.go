package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakefeed/lakefeed/exporter"
	"github.com/lakefeed/lakefeed/internal/objstore"
	"github.com/lakefeed/lakefeed/internal/objstore/memstore"
	"github.com/lakefeed/lakefeed/manifest"
)

// settleLimit covers the last pause, a lease, a fold interval and the retention, with room to spare.
const settleLimit = 5 * time.Minute

// settle waits for the running writers to bring the lake to rest. Its only help is to resync failed tables.
func (w *world) settle(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	for ctx.Err() == nil {
		time.Sleep(5 * time.Second)
		var failed []string
		w.locked(func() {
			if err = w.checkSettled(); w.lake.manifest != nil {
				m := w.lake.manifest
				failed = slices.DeleteFunc(m.TableNames(), func(name string) bool { return m.Tables[name].Status != manifest.Failed })
			}
		})
		if err == nil {
			return nil
		}
		if len(failed) > 0 {
			_ = w.command(ctx, "operator", "resync", failed) // run has judged the error
		}
	}
	return fmt.Errorf("%v after the faults ended: %w", settleLimit, err)
}

func (w *world) checkSettled() error {
	l, m := w.lake, w.lake.manifest
	if m == nil || m.Phase != manifest.Streaming || m.Erasing {
		return errors.New("the lake is not streaming, or is still erasing")
	}
	if len(w.unfinished) > 0 {
		return fmt.Errorf("commands have not ended: %v", w.unfinished)
	}
	for _, name := range tableNames {
		if err := w.checkTableSettled(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	objects, err := l.store.List(context.Background(), "")
	for _, object := range objects {
		_, needed := l.needed[object.Key]
		if _, immutable := manifest.StampOf(object.Key); immutable && !needed {
			return fmt.Errorf("%s is garbage at commit %d", object.Key, m.Commit)
		}
		if strings.HasPrefix(object.Key, manifest.RequestsFolder) {
			return fmt.Errorf("%s is not answered", object.Key)
		}
	}
	return err
}

func (w *world) checkTableSettled(name string) error {
	l, t, entry := w.lake, w.db.tables()[name], w.lake.manifest.Tables[name]
	want := manifest.Active
	switch {
	case t == nil && entry == nil:
		return nil
	case entry == nil:
		return errors.New("it is not in the manifest")
	case t == nil:
		want = manifest.Dropped
	case t.unfit:
		want = manifest.Excluded
	}
	switch {
	case entry.Status != want:
		return fmt.Errorf("it is %s (%s), not %s", entry.Status, entry.Reason, want)
	case entry.Overlay != "" || entry.Current.Parts != entry.Parts:
		return errors.New("it is not folded")
	case !l.isRegistered(name, entry):
		return errors.New("the catalog is behind")
	}
	for folder, content := range l.copiesOf(entry) {
		if got, readable := l.glob(folder); !readable || got != content {
			return fmt.Errorf("%s has a guard or other files than the manifest says", folder)
		}
	}
	if want != manifest.Active {
		return nil
	}
	latest, err := w.modelRows(w.db.end(), name, l.manifest.Schemas[name])
	if err == nil && (!slices.Equal(latest, l.lastGood[name]) || !t.isDescribedBy(entry.Source)) {
		err = errors.New("it is behind the source")
	}
	return err
}

// compareWithSnapshot exports the source into an empty lake with the same field ids, and expects the same files.
func (w *world) compareWithSnapshot(ctx context.Context) error {
	m, store := w.lake.manifest, memstore.New()
	blank := manifest.New(m.LakeID)
	blank.Phase, blank.Schemas, blank.Source.Identity = manifest.SnapshotOnly, m.Schemas, m.Source.Identity
	for name, entry := range m.Tables {
		blank.Tables[name] = &manifest.Table{Status: manifest.Dropped, Source: entry.Source, SourceID: entry.SourceID}
	}
	if _, err := blank.Store(ctx, store, objstore.Absent); err != nil {
		return err
	}
	w.settings.Changes.Enabled, w.settings.Catalog = false, manifest.Catalog{}
	w.settings.Storage.Base, w.settings.Storage.Current = false, false
	fresh, err := w.newProcess("fresh", "snapshot", nil).exporter("fresh", store).Snapshot(ctx, exporter.RunOptions{})
	if err != nil {
		return fmt.Errorf("take a fresh snapshot: %w", err)
	}
	for name, entry := range m.Tables {
		if entry.Status != manifest.Active {
			continue
		}
		want, err := manifest.LoadFileList(ctx, store, fresh.Tables[name].Parts)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(w.lake.lists[entry.Parts].Data, want.Data, func(a, b manifest.File) bool { return a.Tag == b.Tag }) {
			return fmt.Errorf("%s has other files than a fresh snapshot", name)
		}
	}
	return nil
}
