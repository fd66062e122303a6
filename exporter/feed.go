package exporter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakefeed/lakefeed/manifest"
	"github.com/lakefeed/lakefeed/staging"
)

const (
	// A feed's newest list takes files until it has so many, or spans that share of the retention.
	maxFeedListFiles = 256
	feedListsAtLeast = 32
)

// addFeedEnds adds the tables that are no longer followed, whose feeds may lack their last changes.
func (s *session) addFeedEnds(d *draft, updates map[string]*update) {
	if !s.config.Changes.Enabled {
		return
	}
	for name, entry := range d.m.Tables {
		followed := entry.Status == manifest.Active || entry.Status == manifest.Loading
		if !followed && entry.Feed != nil && !entry.Feed.Ended && s.loads.damaged[name] == nil {
			s.updateOf(d, updates, name).endsFeed = true
		}
	}
}

// addFeedExpiry adds the tables whose feeds have files past the retention.
func (s *session) addFeedExpiry(d *draft, updates map[string]*update) {
	for name, entry := range d.m.Tables {
		if feed := entry.Feed; feed != nil && len(feed.Lists) > 0 && s.expired(d.m, feed.Lists[0]) && updates[name] == nil {
			s.updateOf(d, updates, name).open = nil
		}
	}
}

func (s *session) expired(m *manifest.Manifest, list manifest.FeedList) bool {
	return s.config.Changes.Enabled && m.UpdatedAt.Sub(list.Newest) > s.config.Changes.Retention
}

// beginFeed returns nil if the table has no feed, or is not getting one.
func (s *session) beginFeed(m *manifest.Manifest, u *update) (*staging.Feed, error) {
	old := u.entry.Feed
	if !s.config.Changes.Enabled || old == nil && u.load == nil {
		return nil, nil
	}
	schema := m.Schemas[u.name]
	if u.load != nil {
		schema = u.plan.schema
	}
	feed := s.stage.NewFeed(schema, m.Commit, cmp.Or(old, &manifest.Feed{}).NextSeq, s.config.Changes.Operations)
	// A feed without a snapshot just begins with its lake. A table that joins later may have rows that it never saw.
	if u.load == nil || m.ChangesOnly && old == nil && s.m.Phase == manifest.Initialising {
		return feed, nil
	}
	if err := feed.AddLoad(staging.Transaction{Position: s.loadedAt(u), Time: u.load.result.time}); err != nil {
		feed.Close()
		return nil, err
	}
	return feed, nil
}

// extendFeed returns the table's feed with the commit's rows and without expired ones, or nil if it is unchanged.
func (s *session) extendFeed(ctx context.Context, m *manifest.Manifest, u *update, rows *staging.Feed) (*manifest.Feed, error) {
	path := manifest.FeedPath(u.entry.Path)
	files, err := s.stage.WriteFeed(ctx, rows, path, m.Stamp())
	if err != nil {
		return nil, err
	}
	feed := *cmp.Or(u.entry.Feed, &manifest.Feed{})
	if len(files) == 0 && u.load == nil && (len(feed.Lists) == 0 || !s.expired(m, feed.Lists[0])) {
		return nil, nil
	}
	if u.load != nil {
		if schema := feedSchema(u.plan.schema, feed.Schema); feed.Schema == nil || !schema.SameFiles(feed.Schema) {
			feed.Schema = schema
			feed.SchemaVersion++
		}
	}
	// Lists that have lost files go too: the load that follows the damage tells consumers to start again.
	feed.Lists = slices.DeleteFunc(slices.Clone(feed.Lists), func(list manifest.FeedList) bool {
		return s.expired(m, list) || u.load != nil && s.lists.isLost(list.Key)
	})
	if len(files) > 0 {
		if feed.Lists, err = s.appendToFeed(ctx, m, feed.Lists, files, path); err != nil {
			return nil, err
		}
	}
	feed.NextSeq, feed.RowCount, feed.Ended = rows.NextSeq, 0, u.endsFeed || feed.Ended && u.load == nil
	for _, list := range feed.Lists {
		feed.RowCount += list.Rows
	}
	return &feed, nil
}

func (s *session) appendToFeed(ctx context.Context, m *manifest.Manifest, lists []manifest.FeedList, files []manifest.File, path string) ([]manifest.FeedList, error) {
	listed := manifest.FeedList{Oldest: m.UpdatedAt, Newest: m.UpdatedAt}
	if n := len(lists) - 1; n >= 0 && m.UpdatedAt.Sub(lists[n].Oldest) < s.config.Changes.Retention/feedListsAtLeast {
		open, err := s.lists.load(ctx, lists[n].Key)
		if err != nil {
			return nil, err
		}
		if len(open.Data) < maxFeedListFiles {
			files, listed.Oldest, lists = slices.Concat(open.Data, files), lists[n].Oldest, lists[:n]
		}
	}
	list := &manifest.FileList{Data: files}
	if err := s.stage.SaveList(ctx, list, path, m.Stamp()); err != nil {
		return nil, err
	}
	s.lists.remember(list)
	listed.Key = list.Key
	for _, file := range files {
		listed.Rows += file.Rows
	}
	return append(lists, listed), nil
}

// feedSchema is the Iceberg schema of a table's feed. A column that changed its type is a new field, so the old one
// stays beside it as <name>__<field id>, with the values of the rows from before.
func feedSchema(table, old *manifest.Schema) *manifest.Schema {
	schema := staging.FeedSchema(table)
	if old == nil {
		return schema
	}
	for _, column := range old.Columns {
		suffix := fmt.Sprint("__", column.ID)
		name := strings.TrimSuffix(column.Name, suffix)
		kept := slices.ContainsFunc(schema.Columns, func(c manifest.Column) bool { return c.ID == column.ID })
		if !kept && slices.ContainsFunc(table.Columns, func(c manifest.Column) bool { return c.Name == name }) {
			column.Name, column.FormerNames = name+suffix, without(append(slices.Clone(column.FormerNames), name), "")
			schema.Columns = append(schema.Columns, column)
		}
	}
	return schema
}
