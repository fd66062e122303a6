package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/internal/source"
)

// settings is what replication needs of the server.
type settings struct {
	Version, WALLevel, WALCap, SynchronousStandbys string
	Replica, MayCreate, HasSlot                    bool
	Slots, MaxSlots, Senders, MaxSenders           int
	MissingSchemas                                 []string
}

func (s *Source) readSettings(ctx context.Context) (*settings, error) {
	found, err := collect[settings](ctx, s.pool, `
		SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('wal_level'),
			current_setting('max_slot_wal_keep_size'), current_setting('synchronous_standby_names'),
			pg_is_in_recovery(), has_database_privilege(current_database(), 'CREATE'),
			EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1),
			(SELECT count(*) FROM pg_replication_slots), current_setting('max_replication_slots')::int,
			(SELECT count(*) FROM pg_stat_replication), current_setting('max_wal_senders')::int,
			ARRAY(SELECT unnest($2::text[]) EXCEPT SELECT nspname::text FROM pg_namespace)`, s.options.Slot, s.options.Schemas)
	if err != nil {
		return nil, s.explain("read the server's settings", err)
	}
	return found[0], nil
}

func (v *settings) checkWALLevel() error {
	if v.WALLevel == "logical" {
		return nil
	}
	return problem.New("wal_level is %s, and following changes needs logical", v.WALLevel).WithTry(
		"ALTER SYSTEM SET wal_level = logical; and restart (on RDS and Aurora: rds.logical_replication = 1 in the parameter group, and reboot)")
}

func (v *settings) checkPrimary() error {
	if !v.Replica {
		return nil
	}
	return problem.New("the source is a read replica, and changes are followed on the primary").
		WithTry("the primary's URL, or lakefeed snapshot, which works on a replica")
}

// checkAsynchronous refuses a server that would count the stream as a synchronous standby.
func (v *settings) checkAsynchronous() error {
	if !strings.Contains(v.SynchronousStandbys, "*") {
		return nil
	}
	return problem.New("synchronous_standby_names has a *, so your commits could wait for lakefeed's").
		WithTry("name the standbys in synchronous_standby_names")
}

// spareSlots counts those that are free once the lake has its own.
func (v *settings) spareSlots() int {
	if v.HasSlot {
		return v.MaxSlots - v.Slots
	}
	return v.MaxSlots - v.Slots - 1
}

func (v *settings) slotUse() string { return fmt.Sprintf("%d of %d used", v.Slots, v.MaxSlots) }

func (v *settings) checkSlots() error {
	if v.spareSlots() >= 0 {
		return nil
	}
	return problem.New("no replication slot is free (%s)", v.slotUse()).WithTry("%s", tryFreeSlot)
}

const trySenders = "raise max_wal_senders (on RDS in the parameter group) and restart"

func (v *settings) checkSenders() error {
	if v.MaxSenders > 0 {
		return nil
	}
	return problem.New("max_wal_senders is 0, which allows no replication").WithTry(trySenders)
}

// checkReplicating tries it, since providers grant the right in ways of their own.
func (s *Source) checkReplicating(ctx context.Context) error {
	conn, err := s.connectReplication(ctx)
	if err == nil {
		hangUp(conn)
	}
	return err
}

// requireReplication returns the first reason why the lake could not have a slot.
func (s *Source) requireReplication(ctx context.Context) error {
	v, err := s.readSettings(ctx)
	if err != nil {
		return err
	}
	for _, err := range []error{v.checkPrimary(), v.checkWALLevel(), v.checkSenders(), v.checkSlots(), v.checkAsynchronous()} {
		if err != nil {
			return err
		}
	}
	return s.checkReplicating(ctx)
}

func (s *Source) requireAsynchronous(ctx context.Context) error {
	v, err := s.readSettings(ctx)
	if err != nil {
		return err
	}
	return v.checkAsynchronous()
}

// Preflight implements source.Source.
func (s *Source) Preflight(ctx context.Context, tables []*source.Table) []problem.Check {
	v, err := s.readSettings(ctx)
	var c *catalog
	if err == nil {
		c, err = s.discover(ctx)
	}
	if err != nil {
		return []problem.Check{problem.CheckOf("source", "", err)}
	}
	if len(v.MissingSchemas) > 0 {
		err = problem.New("the database has no schema %s", strings.Join(v.MissingSchemas, ", ")).WithTry("correct source.postgres.schemas")
	}
	checks := []problem.Check{
		problem.CheckOf("source", fmt.Sprintf("PostgreSQL %s at %s", v.Version, s.address()), nil),
		problem.CheckOf("schemas", strings.Join(s.options.Schemas, ", "), err),
	}
	if !s.options.SnapshotOnly {
		checks = append(checks, s.replicationChecks(ctx, v, c.publication)...)
		checks = append(checks, s.publicationCheck(ctx, v, c, tables))
	}
	return append(checks, tableChecks(tables)...)
}

func warning(name, detail, try string) problem.Check {
	return problem.Check{Name: name, Verdict: problem.Warn, Detail: detail, Try: try}
}

func (s *Source) replicationChecks(ctx context.Context, v *settings, p *publication) []problem.Check {
	_, err := s.ownSlot(ctx, p)
	if err == nil {
		err = v.checkSlots()
	}
	slots := problem.CheckOf("replication slots", v.slotUse(), err)
	if err == nil && v.spareSlots() == 0 {
		slots = warning(slots.Name, v.slotUse()+"; reloading or verifying a table needs one more for a moment", tryFreeSlot)
	}
	senders := problem.CheckOf("WAL senders", fmt.Sprintf("%d of %d used", v.Senders, v.MaxSenders), v.checkSenders())
	if senders.Verdict == problem.Pass && v.MaxSenders-v.Senders < 2 {
		senders = warning(senders.Name, senders.Detail+"; lakefeed needs one, and another during a reload", trySenders)
	}
	walCap := problem.CheckOf("cap on retained WAL", v.WALCap, nil)
	if v.WALCap == "-1" {
		walCap = warning(walCap.Name, "none: while lakefeed is stopped, its slot can fill the server's disk",
			"ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf(); with a size that the disk can spare "+
				"(on RDS: max_slot_wal_keep_size in the parameter group)")
	}
	return []problem.Check{
		problem.CheckOf("primary", "not a replica", v.checkPrimary()),
		problem.CheckOf("wal_level", v.WALLevel, v.checkWALLevel()),
		problem.CheckOf("replication privilege", "user "+s.config.User, s.checkReplicating(ctx)),
		problem.CheckOf("synchronous standbys", "lakefeed is not one", v.checkAsynchronous()),
		slots, senders, walCap,
	}
}

// publicationCheck gives an administrator one statement for all the tables that the user cannot publish.
func (s *Source) publicationCheck(ctx context.Context, v *settings, c *catalog, tables []*source.Table) problem.Check {
	const name = "publication"
	p := c.publication
	var unpublished []string
	blocked := !p.exists() && !v.MayCreate
	for _, table := range tables {
		if now := c.byID[table.ID]; now.publishable {
			if membership, _ := p.membership(now.tree.root()); membership == "" {
				unpublished = append(unpublished, now.tree.root().SQLName)
				blocked = blocked || now.table.Unfit != nil
			}
		}
	}
	switch {
	case blocked && len(unpublished) == 0:
		return problem.CheckOf(name, "", s.mayNotPublish(ctx))
	case blocked:
		return problem.CheckOf(name, "", problem.New("user %s cannot put every table into publication %s", s.config.User, p.name).
			WithTry("as a superuser: %s", p.addStatement(unpublished)))
	case p.adopted() && p.needsLock && !p.AllTables:
		return warning(name, p.name+", made by someone else; this minor version can lose the changes of a table that is added without a lock",
			"the latest minor version, or add tables so: "+p.addStatement([]string{"new_table"}))
	case p.adopted():
		return problem.CheckOf(name, p.name+", made by someone else and used as it is", nil)
	case p.exists():
		return problem.CheckOf(name, p.name, nil)
	}
	return problem.CheckOf(name, p.name+" can be created", nil)
}

func tableChecks(tables []*source.Table) (checks []problem.Check) {
	for _, table := range tables {
		if table.Unfit != nil {
			checks = append(checks, problem.CheckOf("table "+table.FullName(), "", table.Unfit))
		}
	}
	if fit := len(tables) - len(checks); fit > 0 {
		checks = append(checks, problem.CheckOf("tables", fmt.Sprintf("%d of %d can be exported", fit, len(tables)), nil))
	}
	return checks
}
