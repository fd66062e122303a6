package simulation

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/lakefeed/lakefeed/manifest"
)

// checkCommit checks a manifest that has just been stored.
func (w *world) checkCommit(old, m *manifest.Manifest) error {
	if old != nil && (m.Commit != old.Commit+1 || m.Epoch < old.Epoch || !m.UpdatedAt.After(old.UpdatedAt)) {
		return fmt.Errorf("commit %d of epoch %d follows commit %d of epoch %d", m.Commit, m.Epoch, old.Commit, old.Epoch)
	}
	if old != nil && m.Source.Position != "" && indexOf(m.Source.Position) < indexOf(old.Source.Position) {
		return fmt.Errorf("commit %d goes back from %s to %s", m.Commit, old.Source.Position, m.Source.Position)
	}
	for name := range w.lake.lastGood {
		if m.Tables[name] == nil {
			return fmt.Errorf("commit %d has lost %s", m.Commit, name)
		}
	}
	for name, entry := range m.Tables {
		if err := w.checkTable(m, name); err != nil {
			return fmt.Errorf("commit %d at position %s: %s (%s, %s): %w", m.Commit, m.Source.Position, name, entry.Status, entry.LastLoad, err)
		}
		w.seen["a table that is "+string(entry.Status)]++
		if entry.LastLoad != "" {
			w.seen["a table that was "+string(entry.LastLoad)]++
		}
		if entry.Current.Outdated {
			w.seen["a current folder that waits for a fold"]++
		}
		if entry.Overlay != "" {
			w.seen["an overlay"]++
		}
	}
	return checkCurrentFolders(old, m)
}

// checkCurrentFolders demands that those which move in one commit all move to one fold.
func checkCurrentFolders(old, m *manifest.Manifest) error {
	for name, entry := range m.Tables {
		moved := entry.Current.Parts != "" && old != nil && (old.Tables[name] == nil || old.Tables[name].Current.Parts != entry.Current.Parts)
		if moved && !entry.Current.Time.Equal(m.FoldedAt) {
			return fmt.Errorf("commit %d moves the current folder of %s without a full fold", m.Commit, name)
		}
	}
	return nil
}

func (w *world) checkTable(m *manifest.Manifest, name string) error {
	entry, schema := m.Tables[name], m.Schemas[name]
	live, err := w.lake.live(entry.Parts, entry.Overlay)
	if err != nil {
		return err
	}
	got := texts(live, schema)
	if entry.Status == manifest.Active {
		if w.lake.lastGood[name], err = w.modelRows(indexOf(m.Source.Position), name, schema); err != nil {
			return err
		}
	}
	if want := w.lake.lastGood[name]; !slices.Equal(got, want) || entry.RowCount != int64(len(want)) {
		return fmt.Errorf("it counts %d rows and has\n%v, not\n%v", entry.RowCount, got, want)
	}
	if entry.Parts == "" || !w.settings.Changes.Enabled {
		return nil
	}
	replayed, err := w.lake.replayFeed(entry, schema)
	if err == nil && !slices.Equal(texts(replayed, schema), got) {
		err = fmt.Errorf("its feed over its base of commit %d gives\n%v, not\n%v", entry.Base.Commit, texts(replayed, schema), got)
	}
	return err
}

// modelRows gives a table's rows at a position.
func (w *world) modelRows(position int, name string, schema *manifest.Schema) ([]string, error) {
	if position < 0 || w.db.history[position].tables[name] == nil {
		return nil, fmt.Errorf("the source has no such table at %d", position)
	}
	t := w.db.history[position].tables[name]
	for _, c := range t.columns {
		exported := slices.ContainsFunc(schema.Columns, func(lake manifest.Column) bool { return lake.Name == c.name && lake.Type.Kind == c.kind })
		// A catalog does not show a column that has come and gone.
		if !exported && (!w.db.identified || w.db.hasColumn(c.id)) {
			return nil, fmt.Errorf("it lacks the column %s", c.name)
		}
	}
	records := make([]record, len(t.rows))
	for i, r := range t.rows {
		records[i] = record{}
		for j, c := range t.columns {
			records[i][c.name] = r[j]
		}
	}
	return texts(records, schema), nil
}

func (db *database) hasColumn(id int) bool {
	for _, t := range db.tables() {
		if slices.ContainsFunc(t.columns, func(c column) bool { return c.id == id }) {
			return true
		}
	}
	return false
}

// replayFeed applies the changes after a table's base to it, strictly, so that a lost or doubled one is noticed.
func (l *lake) replayFeed(entry *manifest.Table, schema *manifest.Schema) ([]record, error) {
	state, err := l.live(entry.Base.Parts)
	if err != nil || entry.Feed == nil {
		return nil, fmt.Errorf("it lacks a base or a feed: %w", err)
	}
	changes, err := l.live(feedLists(entry)...)
	if err != nil {
		return nil, err
	}
	if count := int64(len(changes)); count != entry.Feed.NextSeq || count != entry.Feed.RowCount {
		return nil, fmt.Errorf("its feed has %d rows, counts %d and goes on at %d", count, entry.Feed.RowCount, entry.Feed.NextSeq)
	}
	identity := func(r record) string {
		if len(schema.Key) > 0 {
			return r["id"]
		}
		return r.text(schema)
	}
	for i, change := range changes {
		if change["__seq"] != strconv.Itoa(i) {
			return nil, fmt.Errorf("row %d of its feed is numbered %s", i, change["__seq"])
		}
		if commit, _ := strconv.ParseInt(change["__commit"], 10, 64); commit <= entry.Base.Commit {
			continue
		}
		switch op, at := change["__op"], slices.IndexFunc(state, func(r record) bool { return identity(r) == identity(change) }); {
		case op == "l":
		case op == "t":
			state = nil
		case op == "i" && (at < 0 || len(schema.Key) == 0):
			state = append(state, change)
		case op == "u" && at >= 0:
			state[at] = change
		case op == "d" && at >= 0:
			state = slices.Delete(state, at, at+1)
		default:
			return nil, fmt.Errorf("its feed has %v, which does not fit the base of commit %d and the changes before", change, entry.Base.Commit)
		}
	}
	return state, nil
}

func feedLists(entry *manifest.Table) (keys []string) {
	if entry.Feed != nil {
		for _, list := range entry.Feed.Lists {
			keys = append(keys, list.Key)
		}
	}
	return keys
}
