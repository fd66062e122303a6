package postgres

import (
	"context"
	"slices"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

const (
	rolesQuery = `
		SELECT ARRAY(SELECT rolname::text FROM pg_roles
			WHERE CASE WHEN coalesce(cardinality($1::text[]), 0) = 0 THEN rolname !~ '^(pg_|rds_|rds[a-z]*admin$)' ELSE rolname = ANY($1) END)`
	// The server's own functions account for inherited roles, PUBLIC, owners and superusers.
	grantsQuery = `
		SELECT rolname::text, nspname || '.' || relname,
			CASE WHEN NOT has_table_privilege(r.oid, c.oid, 'SELECT') THEN ARRAY(
				SELECT attname::text FROM pg_attribute
				WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND has_column_privilege(r.oid, c.oid, attnum, 'SELECT')
				ORDER BY attnum) END
		FROM pg_roles r, pg_namespace n JOIN pg_class c ON relnamespace = n.oid
		WHERE rolname = ANY($1) AND nspname = ANY($2) AND relkind IN ('r', 'p') AND NOT relispartition
			AND has_schema_privilege(r.oid, n.oid, 'USAGE') AND has_any_column_privilege(r.oid, c.oid, 'SELECT')`
)

type grant struct {
	Role, Table string
	// Columns is nil for a grant on the whole table.
	Columns []string
}

// Grants implements source.Source.
func (s *Source) Grants(ctx context.Context, roles []string) (map[string]manifest.Role, error) {
	var existing []string
	if err := s.pool.QueryRow(ctx, rolesQuery, roles).Scan(&existing); err != nil {
		return nil, s.explain("list the roles", err)
	}
	for _, role := range roles {
		if !slices.Contains(existing, role) {
			return nil, problem.New("the source has no role %s", role).WithTry("correct profiles.roles; names are case-sensitive")
		}
	}
	grants, err := collect[grant](ctx, s.pool, grantsQuery, existing, s.options.Schemas)
	if err != nil {
		return nil, s.explain("read the grants", err)
	}
	result := make(map[string]manifest.Role, len(existing))
	for _, role := range existing {
		result[role] = manifest.Role{Tables: map[string]manifest.Access{}}
	}
	for _, g := range grants {
		if g.Columns == nil || len(g.Columns) > 0 {
			result[g.Role].Tables[g.Table] = manifest.Access{Columns: manifest.ColumnSet{All: g.Columns == nil, Names: g.Columns}}
		}
	}
	return result, nil
}
