package policies

import (
	"cmp"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// Profiles narrows the source's grants to the published tables and columns, and names roles by their aliases.
// Roles that share an alias share its access.
func Profiles(grants map[string]manifest.Role, aliases map[string]string, published map[string]*manifest.Schema) map[string]manifest.Role {
	profiles := map[string]manifest.Role{}
	for role, granted := range grants {
		name := cmp.Or(aliases[role], role)
		if profiles[name].Tables == nil {
			profiles[name] = manifest.Role{Tables: map[string]manifest.Access{}}
		}
		for table, access := range granted.Tables {
			schema := published[table]
			if schema == nil {
				continue
			}
			known := profiles[name].Tables[table].Columns
			columns := manifest.ColumnSet{All: access.Columns.All || known.All}
			for _, column := range schema.Columns {
				if !columns.All && (slices.Contains(access.Columns.Names, column.Name) || slices.Contains(known.Names, column.Name)) {
					columns.Names = append(columns.Names, column.Name)
				}
			}
			if columns.All || len(columns.Names) > 0 {
				profiles[name].Tables[table] = manifest.Access{Columns: columns}
			}
		}
	}
	return profiles
}
