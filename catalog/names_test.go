package catalog

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

func TestNames(t *testing.T) {
	assert.Equal(t, "orders", TableName("public", "orders", "public"))
	assert.Equal(t, "billing_invoices", TableName("billing", "invoices", "public"))
	assert.Equal(t, "order_lines", TableName("app", "Order Lines", "app"))
	for name, want := range map[string]string{
		`Line "No"`: "line__no_", "größe": "grosse", "createdAt": "createdat", "名前": "u540du524d", "が": "u304c", "1st": "1st",
	} {
		assert.Equal(t, want, ColumnName(name))
	}
	long := strings.Repeat("名", 60)
	assert.NotEqual(t, ColumnName(long+"a"), ColumnName(long+"b"))
}

func TestFoldedNamesAreValidAndStable(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("aZ9_ .\"\nßÖİΣ名😀\u0301")
	for range 1000 {
		name := make([]rune, random.IntN(130))
		for i := range name {
			name[i] = alphabet[random.IntN(len(alphabet))]
		}
		folded := ColumnName(string(name))
		assert.Regexp(t, `^[a-z0-9_]{1,255}$`, folded)
		assert.Equal(t, folded, ColumnName(folded))
		assert.LessOrEqual(t, len(TableName("s", string(name), "public")+manifest.FeedSuffix), maxGlueText)
	}
}

func TestCollidingColumns(t *testing.T) {
	schema := &manifest.Schema{Columns: []manifest.Column{{Name: "a b"}, {Name: "Other"}, {Name: "A_b"}}}
	err := CheckColumns(schema)
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, `"a b" and "A_b"`)

	var names []string
	for _, field := range icebergSchemaOf(schema, 1).Fields {
		names = append(names, field.Name)
	}
	assert.Equal(t, []string{"a b", "other", "A_b"}, names)
}
