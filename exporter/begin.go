package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// begin checks the configuration against the source and the lake, makes the session's first commit, and attaches
// to the source's log if the lake is not attached.
func (s *session) begin(ctx context.Context, registered manifest.Catalog) error {
	d := s.newDraft()
	d.m.Epoch++
	d.changed, s.erasingSince = true, d.m.Commit
	attach, err := s.connect(ctx, d)
	if err != nil {
		return err
	}
	err = atOnce(
		func() error { _, err := s.opening.probe.wait(ctx); return err },
		func() error { return s.commit(ctx, d) },
		func() error { _, err := s.rememberCatalog(ctx, s.store, registered); return err },
	)
	if err != nil {
		return err
	}
	s.helpers.Go(func() { _ = s.opening.probe.value() }) // as in opening.close
	s.stream.moveTo(s.m.Source)
	if attach {
		if err := s.attach(ctx); err != nil {
			return err
		}
	}
	if s.m.Phase != manifest.Initialising {
		if err := s.state.clearLoads(); err != nil {
			return err
		}
	}
	s.setGoal()
	return nil
}

// needsSource is false for requests that the lake alone can answer.
func (s *session) needsSource() bool {
	switch {
	case s.goal != untilAnswered:
		return true
	case s.config.Source.URL == "" || s.m.Phase == manifest.TornDown:
		return false
	case s.m.Phase == manifest.SnapshotOnly:
		return slices.ContainsFunc(s.tasks, func(t *task) bool { return t.Kind == verifyRequest })
	}
	return true
}

// connect opens the source, and reports whether the lake has to attach to its log.
func (s *session) connect(ctx context.Context, d *draft) (attach bool, err error) {
	if !s.needsSource() {
		return false, nil
	}
	if s.policy, err = s.compilePolicy(); err != nil {
		return false, err
	}
	if err := cmp.Or(s.checkReplicationNames(), s.checkSameSettings()); err != nil {
		return false, err
	}
	snapshotOnly := s.goal == untilSnapshotted || s.goal == untilAnswered && s.m.Phase == manifest.SnapshotOnly
	opened, err := s.openSource(ctx, s.m, snapshotOnly)
	if err != nil {
		return false, err
	}
	s.source, s.census.identified = opened, true
	if s.census.server, err = s.source.Describe(ctx); err != nil && (s.goal != untilStopped || s.latest == nil) {
		err = unreachable(err)
	}
	if err != nil || snapshotOnly && s.goal == untilAnswered {
		return false, err
	}
	if !snapshotOnly {
		if attach, err = s.needsAttach(ctx); err != nil {
			return false, err
		}
	}
	s.census.unwatched = attach || snapshotOnly
	if s.census.unwatched {
		s.restart(d, snapshotOnly)
	}
	if d.m.ChangesOnly != s.config.Changes.Only {
		return false, problem.Usage("changes.only was %v when the lake was initialised", d.m.ChangesOnly).
			WithTry("set it so again, or export to another folder or prefix")
	}
	server := s.census.server
	d.m.Source.Kind, d.m.Source.Version, d.m.Source.Identity = server.Kind, server.Version, cmp.Or(d.m.Source.Identity, server.Identity)
	return attach, s.checkTables(ctx, d)
}

// unreachable gives up on a source at the first contact, when a mistake is more likely than an outage.
func unreachable(err error) error {
	if problem.Is(err) {
		return err
	}
	return problem.New("%w", err).WithTry("check the host and port in the source URL, and that the server is running and accepts connections from here")
}

func (s *session) checkReplicationNames() error {
	has, wants := s.m.Source, s.config.Replication
	if has.Slot != "" && (cmp.Or(wants.Slot, has.Slot) != has.Slot || cmp.Or(wants.Publication, has.Publication) != has.Publication) {
		return problem.Usage("the lake uses slot %s and publication %s, and the configuration names others", has.Slot, has.Publication).
			WithTry("name those in the replication section, or run lakefeed teardown and lakefeed init")
	}
	return nil
}

// needsAttach proves continuity, where the lake has a position to go on from.
func (s *session) needsAttach(ctx context.Context) (bool, error) {
	m := s.m
	if m.Phase == manifest.TornDown || m.Phase == manifest.SnapshotOnly || m.Source.Position == "" {
		return true, nil
	}
	var err error
	if kind := s.census.server.Kind; kind != m.Source.Kind {
		err = source.OtherServer.Problem(fmt.Sprintf("the lake follows a %s server, and this is %s", m.Source.Kind, kind))
	} else {
		err = s.source.CheckContinuity(ctx, m.Source.Identity, m.Source.Position, m.Source.Landmark)
	}
	if !errors.Is(err, source.ErrContinuity) {
		return false, err
	}
	reloadsAll := slices.ContainsFunc(s.tasks, func(t *task) bool { return t.Kind == resyncRequest && t.Tables == nil })
	if m.Phase == manifest.Streaming && !reloadsAll {
		return false, err
	}
	s.log.Warn("starting again from a new snapshot", "cause", errors.Unwrap(err))
	return true, nil
}

// restart makes every table wait for a new snapshot. Their data stays.
func (s *session) restart(d *draft, snapshotOnly bool) {
	otherServer := d.m.Source.Identity != s.census.server.Identity
	d.m.Phase = manifest.Initialising
	if snapshotOnly {
		d.m.Phase = manifest.SnapshotOnly
	} else {
		d.m.Source.Position = ""
	}
	d.m.Source.Identity = ""
	hasData := false
	for name, old := range d.m.Tables {
		entry := d.edit(name)
		entry.Staged, entry.FailedAs = nil, ""
		if entry.Status == manifest.Active {
			entry.Status, entry.Reason = manifest.Loading, "waiting for a new snapshot"
		}
		// Another server's ids say nothing about this one's tables.
		if otherServer && old.Source != nil {
			described := *old.Source
			described.ID, entry.Source = "", &described
		}
		if otherServer {
			entry.SourceID, entry.Partitions = "", withoutIDs(entry.Partitions)
		}
		hasData = hasData || entry.HasData()
	}
	if !hasData {
		d.m.ChangesOnly = s.config.Changes.Only
	}
}

// attach publishes the tables and makes the source keep its log. If that fails, it leaves nothing in the source.
func (s *session) attach(ctx context.Context) error {
	d := s.newDraft()
	if err := s.state.clearLoads(); err != nil {
		return err
	}
	position := manifest.Position(s.From)
	_, err := s.survey(ctx, d)
	// Attaching replaces the lake's slot, which must not be a rival's.
	err = cmp.Or(err, s.lease.check())
	switch {
	case err != nil:
	case position != "":
		position, err = s.source.AttachAt(ctx, position)
	default:
		if s.census.snapshot, err = s.source.Attach(ctx); err == nil {
			position = s.census.snapshot.Position()
		}
	}
	if err == nil {
		d.m.Source.Landmark, err = s.source.Landmark(ctx, position)
	}
	if err != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*shutdownGrace)
		defer cancel()
		// A rival that has fenced this writer owns what is in the source now.
		if s.lease.check() == nil && !errors.Is(context.Cause(ctx), manifest.ErrFenced) {
			_, _ = s.source.Detach(cleanup) // the first error is the one to report
		}
		return err
	}
	now, server := time.Now().UTC(), s.census.server
	d.m.Source.Slot, d.m.Source.Publication = server.Slot, server.Publication
	d.m.Source.InitPosition, d.m.Source.InitTimestamp = position, now
	d.m.Source.Position, d.m.Source.PositionTime = position, now
	d.changed = true
	s.log.Info("attached to the source's log", "position", position)
	s.stream.moveTo(d.m.Source)
	// The same commit admits the tables, which saves their loads a wait. After a failure the first step does.
	if tables, err := s.survey(ctx, d); err == nil {
		if _, err := s.reconcile(ctx, d, tables, newReceived(position, now)); err != nil {
			return err
		}
	}
	return s.commit(ctx, d)
}
