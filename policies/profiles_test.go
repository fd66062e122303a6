package policies

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

func TestProfilesHoldOnlyWhatIsPublishedAndMergeAliases(t *testing.T) {
	var grants map[string]manifest.Role
	require.NoError(t, json.Unmarshal([]byte(`{
		"sales":   {"tables": {"users": {"columns": ["name", "notes"]}, "orders": {"columns": "*"}}},
		"support": {"tables": {"users": {"columns": ["id"]}, "orders": {"columns": ["id"]}}},
		"billing": {"tables": {"users": {"columns": ["notes"]}, "cards": {"columns": "*"}}}
	}`), &grants))
	published := map[string]*manifest.Schema{
		"users":  {Columns: []manifest.Column{{Name: "id"}, {Name: "city"}, {Name: "name"}}},
		"orders": {Columns: []manifest.Column{{Name: "id"}}},
	}
	// The order of a map must not show.
	for range 20 {
		got, err := json.Marshal(Profiles(grants, map[string]string{"sales": "staff", "support": "staff"}, published))
		require.NoError(t, err)
		assert.JSONEq(t, `{
			"staff":   {"tables": {"users": {"columns": ["id", "name"]}, "orders": {"columns": "*"}}},
			"billing": {"tables": {}}
		}`, string(got))
	}
}
