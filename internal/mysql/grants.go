package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/lakefeed/lakefeed/internal/mysql/statement"
	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// privileges is what SHOW GRANTS lists for one account.
type privileges struct {
	roles []statement.Account
	// byScope has "*" for all schemas or all tables.
	byScope  map[statement.Name]statement.Grant
	patterns []schemaPattern
	revoked  []string
}

type schemaPattern struct {
	schemas *regexp.Regexp
	grant   statement.Grant
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

// readPrivileges takes schema names as LIKE patterns, unless partial revokes make them literal.
func readPrivileges(lines []record, literal bool) privileges {
	p := privileges{byScope: map[statement.Name]statement.Grant{}}
	for _, line := range lines {
		grant := statement.ParseGrant(line[0])
		p.roles = append(p.roles, grant.Roles...)
		earlier, repeated := p.byScope[grant.On]
		switch {
		case grant.Privileges == nil:
		case grant.Revoked:
			if givesAll(grant, "SELECT") {
				p.revoked = append(p.revoked, grant.On.Schema)
			}
		case repeated:
			for name, columns := range grant.Privileges {
				if held, ok := earlier.Privileges[name]; !ok || held != nil {
					earlier.Privileges[name] = columns
				}
			}
		default:
			p.byScope[grant.On] = grant
			pattern, err := regexp.Compile("^" + likeToRegexp.Replace(regexp.QuoteMeta(grant.On.Schema)) + "$")
			if err == nil && !literal && grant.On.Table == "*" {
				p.patterns = append(p.patterns, schemaPattern{pattern, grant})
			}
		}
	}
	return p
}

func givesAll(grant statement.Grant, privilege string) bool {
	columns, given := grant.Privileges[privilege]
	_, all := grant.Privileges["ALL PRIVILEGES"]
	return all || given && columns == nil
}

func (p privileges) global(privilege string) bool {
	return givesAll(p.byScope[statement.Name{Schema: "*", Table: "*"}], privilege)
}

// onSchema follows the server in using only the most specific grant.
func (p privileges) onSchema(schema, privilege string) bool {
	grant, exact := p.byScope[statement.Name{Schema: schema, Table: "*"}]
	best := -1
	for _, pattern := range p.patterns {
		if prefix, _ := pattern.schemas.LiteralPrefix(); !exact && len(prefix) > best && pattern.schemas.MatchString(schema) {
			grant, best = pattern.grant, len(prefix)
		}
	}
	return givesAll(grant, privilege) || p.global(privilege) && !slices.Contains(p.revoked, schema)
}

func (p privileges) access(table statement.Name) manifest.ColumnSet {
	if p.onSchema(table.Schema, "SELECT") || givesAll(p.byScope[table], "SELECT") {
		return manifest.ColumnSet{All: true}
	}
	return manifest.ColumnSet{Names: p.byScope[table].Privileges["SELECT"]}
}

func (c *conn) ownPrivileges(ctx context.Context) (privileges, error) {
	lines, err := c.query(ctx, "SHOW GRANTS")
	return readPrivileges(lines, false), err
}

// Grants implements source.Source. An account is named user@host, or by its user alone if the host is %. It counts
// as having all of its roles, since it can activate any.
func (s *Source) Grants(ctx context.Context, roles []string) (map[string]manifest.Role, error) {
	v, err := s.server(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.catalog(ctx)
	if err != nil {
		return nil, err
	}
	profiles, err := ask(ctx, s, func(c *conn) (map[string]manifest.Role, error) {
		reader := grantReader{conn: c, read: map[statement.Account]privileges{}}
		return reader.profiles(ctx, roles, found)
	})
	if isDenied(err) {
		return nil, problem.New("the user may not read other users' grants: %w", err).WithTry("GRANT SELECT ON mysql.* TO %s;", v.account)
	}
	return profiles, err
}

type grantReader struct {
	conn *conn
	read map[statement.Account]privileges
	// everyone has the roles that all accounts have.
	everyone []statement.Account
	literal  bool
}

var systemAccount = regexp.MustCompile(`^(mysql\..*|mariadb\.sys|rdsadmin|rdsrepladmin|PUBLIC|)$`)

func (g *grantReader) profiles(ctx context.Context, wanted []string, found *catalog) (map[string]manifest.Role, error) {
	g.everyone = []statement.Account{{User: "PUBLIC"}}
	if !g.conn.mariaDB {
		settings, err := g.conn.one(ctx, "SELECT @@global.mandatory_roles, @@global.partial_revokes + 0")
		if err != nil {
			return nil, err
		}
		g.everyone, g.literal = statement.ParseAccounts(settings[0]), settings[1] == "1"
	}
	records, err := g.conn.query(ctx, "SELECT User, Host FROM mysql.user")
	if err != nil {
		return nil, err
	}
	accounts := map[string][]statement.Account{}
	for _, r := range records {
		name := strings.TrimSuffix(strings.TrimSuffix(r[0]+"@"+r[1], "@%"), "@")
		for _, candidate := range slices.Compact([]string{name, r[0] + "@" + r[1], r[0]}) {
			if slices.Contains(wanted, candidate) || len(wanted) == 0 && candidate == name && !systemAccount.MatchString(r[0]) {
				accounts[candidate] = append(accounts[candidate], statement.Account{User: r[0], Host: r[1]})
			}
		}
	}
	for _, name := range wanted {
		if accounts[name] == nil {
			return nil, problem.Usage("the source has no user or role %s", name).WithTry("a name from SELECT User, Host FROM mysql.user")
		}
	}
	profiles := make(map[string]manifest.Role, len(accounts))
	for name, own := range accounts {
		held, err := g.withRoles(ctx, slices.Concat(own, g.everyone))
		if err != nil {
			return nil, fmt.Errorf("read the grants of %s: %w", name, err)
		}
		profiles[name] = profile(held, found)
	}
	return profiles, nil
}

func (g *grantReader) withRoles(ctx context.Context, queue []statement.Account) (held []privileges, err error) {
	for i := 0; i < len(queue); i++ {
		account := queue[i]
		if slices.Contains(queue[:i], account) {
			continue
		}
		p, ok := g.read[account]
		if !ok {
			name := quoteName(account.User)
			if account.Host != "" {
				name += "@" + quoteName(account.Host)
			}
			lines, err := g.conn.query(ctx, "SHOW GRANTS FOR "+name)
			if err != nil && !isCode(err, gomysql.ER_NONEXISTING_GRANT) {
				return nil, err
			}
			p = readPrivileges(lines, g.literal)
			g.read[account] = p
		}
		held, queue = append(held, p), append(queue, p.roles...)
	}
	return held, nil
}

func profile(held []privileges, found *catalog) manifest.Role {
	role := manifest.Role{Tables: map[string]manifest.Access{}}
	for _, table := range found.tables {
		var granted, columns manifest.ColumnSet
		for _, p := range held {
			access := p.access(nameOf(&table.SourceTable))
			granted.All, granted.Names = granted.All || access.All, append(granted.Names, access.Names...)
		}
		columns.All = granted.All
		for i := 0; i < len(table.Columns) && !granted.All && len(granted.Names) > 0; i++ {
			name := table.Columns[i].Name
			if slices.ContainsFunc(granted.Names, func(other string) bool { return strings.EqualFold(name, other) }) {
				columns.Names = append(columns.Names, name)
			}
		}
		if columns.All || len(columns.Names) > 0 {
			role.Tables[table.FullName()] = manifest.Access{Columns: columns}
		}
	}
	return role
}
