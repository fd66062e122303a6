package config

import (
	"net/url"
	"regexp"
	"strings"
	"time"
)

func readSource(section value, c *Config) {
	section.allow(string(Postgres), string(MySQL))
	kind, schemasKey := Postgres, "schemas"
	if section.get(string(MySQL)).present() {
		kind, schemasKey = MySQL, "databases"
		if section.get(string(Postgres)).present() {
			section.get(string(MySQL)).reject("is set beside source.postgres, and a lake has one source",
				"one file and one lake for each database")
		}
	}
	v := section.get(string(kind))
	v.allow("url", schemasKey, "max_conns", "connect_timeout", "iam_auth", "iam_region")
	c.Source = Source{
		Kind:           kind,
		URL:            v.get("url").sourceURL(kind),
		Schemas:        v.get(schemasKey).names(),
		MaxConns:       int(v.get("max_conns").number(int64(c.Source.MaxConns), 1, 1024)),
		ConnectTimeout: v.get("connect_timeout").duration(c.Source.ConnectTimeout, time.Millisecond),
		IAMAuth:        v.get("iam_auth").flag(false),
		IAMRegion:      v.get("iam_region").text(""),
	}
}

// keywordForm begins PostgreSQL's other notation, "host=db dbname=app".
var keywordForm = regexp.MustCompile(`^\w+\s*=`)

// kindOfURL is empty for a URL of neither kind.
func kindOfURL(text string) SourceKind {
	switch scheme, _, found := strings.Cut(text, "://"); {
	case found && (scheme == "postgres" || scheme == "postgresql"), keywordForm.MatchString(text):
		return Postgres
	case found && (scheme == "mysql" || scheme == "mariadb"):
		return MySQL
	default:
		return ""
	}
}

// sourceURL refuses a URL that a driver would split wrongly, since its error would then show part of the password.
func (v value) sourceURL(kind SourceKind) string {
	const forms = "postgresql://USER:PASSWORD@HOST/DATABASE under source.postgres, or mysql://USER:PASSWORD@HOST/DATABASE under source.mysql"
	text := strings.TrimSpace(v.scalar(quoteInURL))
	switch {
	case text == "":
		v.reject("is missing", "a url of the form "+forms)
	case kindOfURL(text) != kind:
		v.reject("is not a "+string(kind)+" URL", forms)
	case !keywordForm.MatchString(text) && !splitsCleanly(text):
		v.reject("is not a valid URL",
			"check its port, and give the password as ${PASSWORD} or percent-encode its special characters (/ is %2F, # is %23, ? is %3F, % is %25)")
	}
	return text
}

func splitsCleanly(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(parsed.EscapedPath(), "@") {
		return false
	}
	for parameter := range strings.SplitSeq(parsed.RawQuery, "&") {
		if name, _, _ := strings.Cut(parameter, "="); strings.Contains(name, "@") {
			return false
		}
	}
	return true
}

var (
	slotName        = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)
	publicationName = regexp.MustCompile(`^[ -~]{1,63}$`)
)

func readReplication(v value, c *Config) {
	v.allow("publication", "slot")
	c.Replication = Replication{
		Publication: v.get("publication").matching(publicationName, "a name of up to 63 ASCII characters"),
		Slot:        v.get("slot").matching(slotName, "a name of up to 63 lower-case letters, digits and _"),
	}
}

func readProfiles(v value, c *Config) {
	v.allow("source", "roles", "aliases", "sync_interval")
	acl := v.get("source").choice("", "pg_acl", "mysql_acl", "none")
	c.Profiles = Profiles{
		Enabled:      acl != "" && acl != "none",
		Roles:        v.get("roles").names(),
		SyncInterval: v.get("sync_interval").duration(c.Profiles.SyncInterval, time.Second),
	}
	roleOfAlias := map[string]string{}
	for _, role := range v.get("aliases").entries() {
		alias := role.name()
		if other, taken := roleOfAlias[alias]; taken {
			role.reject("has the same alias as "+other, "one alias for each role")
		}
		roleOfAlias[alias] = role.key
		put(&c.Profiles.Aliases, role.key, alias)
	}
	fitting := map[SourceKind]string{Postgres: "pg_acl", MySQL: "mysql_acl"}[c.Source.Kind]
	switch {
	case acl == "" && len(c.Profiles.Roles)+len(c.Profiles.Aliases) > 0:
		v.get("source").reject("is missing", "source: pg_acl or source: mysql_acl")
	case c.Profiles.Enabled && fitting != "" && acl != fitting:
		v.get("source").reject("does not fit a "+string(c.Source.Kind)+" source", "source: "+fitting)
	}
}

// put leaves a map nil until it has an entry.
func put[V any](m *map[string]V, key string, element V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = element
}
