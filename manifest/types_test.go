package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

func TestEveryTypeReadsBackFromItsName(t *testing.T) {
	var types []manifest.Type
	for kind := manifest.Boolean; kind <= manifest.String; kind++ {
		if kind != manifest.Decimal {
			types = append(types, manifest.Type{Kind: kind})
		}
	}
	for precision := 1; precision <= manifest.MaxPrecision; precision++ {
		types = append(types, manifest.DecimalType(precision, 0), manifest.DecimalType(precision, precision))
	}
	for _, want := range types {
		for _, want.List = range []bool{false, true} {
			got, err := manifest.ParseType(want.String())
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
	got, err := manifest.ParseType(" DECIMAL (20, 8)")
	require.NoError(t, err)
	assert.Equal(t, manifest.DecimalType(20, 8), got)
}

func TestOtherTypeNamesAreRefused(t *testing.T) {
	for _, name := range []string{
		"", "text", "decimal", "decimal(5)", "decimal(0,0)", "decimal(39,0)", "decimal(5,6)", "decimal(5,-1)", "decimal(5,2)x",
		"list<>", "list<int", "int>", "list<list<int>>",
	} {
		_, err := manifest.ParseType(name)
		assert.Error(t, err, name)
	}
}

func TestOnlyWhatShowsInTheFilesMakesSchemasDiffer(t *testing.T) {
	column := manifest.Column{ID: 1, Name: "a", Type: manifest.Type{Kind: manifest.String}}
	schema := &manifest.Schema{Columns: []manifest.Column{column}}
	same := func(change func(*manifest.Column)) bool {
		changed := column
		change(&changed)
		return schema.SameFiles(&manifest.Schema{Columns: []manifest.Column{changed}})
	}
	assert.True(t, same(func(c *manifest.Column) { c.Comment, c.Nullable, c.PGType = "c", true, "uuid" }))
	assert.False(t, same(func(c *manifest.Column) { c.ID = 2 }))
	assert.False(t, same(func(c *manifest.Column) { c.Name = "b" }))
	assert.False(t, same(func(c *manifest.Column) { c.Type.List = true }))
	assert.False(t, same(func(c *manifest.Column) { c.Hashed = true }))
	assert.False(t, schema.SameFiles(&manifest.Schema{Columns: schema.Columns, Key: []int{0}}))
}
