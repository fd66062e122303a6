package policies

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func compile(t *testing.T, rules Rules) *Policy {
	t.Helper()
	p, err := New(rules)
	require.NoError(t, err)
	return p
}

func TestTheFirstRuleThatAppliesGivesTheReason(t *testing.T) {
	p := compile(t, Rules{
		Include: []string{"public.*", "odd.t[1]"}, Exclude: []string{"*.cache_*"},
		Tags:         map[string][]string{"pii": {"*cards"}, "sales": {"public.{orders,cards}", "odd.*"}},
		ExcludedTags: []string{"pii"}, ExcludeUntagged: true,
	})
	for name, reason := range map[string]string{
		"other.cache_cards": "explicit exclude",
		"other.cards":       "not in tables.include",
		"Public.orders":     "not in tables.include",
		"public.cards":      "policy:pii",
		"public.notes":      "policy:untagged",
		"public.orders":     "",
		"odd.t[1]":          "",
	} {
		assert.Equal(t, reason, p.Decide(name).Reason, name)
	}
	assert.Equal(t, []string{"pii", "sales"}, p.Decide("public.cards").Tags)
	assert.Equal(t, []string{"*.cache_*", "*cards"}, p.Unmatched([]string{"public.orders", "odd.t[1]"}))
}

func TestOnlyRulesThatLeaveSomethingOutRestrict(t *testing.T) {
	assert.False(t, compile(t, Rules{Tags: map[string][]string{"sales": {"*"}}, HashKey: "k"}).Restricts())
	for _, rules := range []Rules{
		{Include: []string{"a"}}, {Exclude: []string{"a"}}, {ExcludedTags: []string{"a"}}, {ExcludeUntagged: true},
		{Columns: []ColumnRule{{"a", "b", Hash}}},
	} {
		assert.True(t, compile(t, rules).Restricts(), "%+v", rules)
	}
}

func TestABadPatternIsNamed(t *testing.T) {
	_, err := New(Rules{Columns: []ColumnRule{{"*", "[a", Hash}}})
	assert.ErrorContains(t, err, `"[a"`)
}

func TestARenamedTableIsJudgedByItsFormerName(t *testing.T) {
	p := compile(t, Rules{Include: []string{"s.orders", "s.log*"}, Tags: map[string][]string{"pii": {"s.cards"}}, ExcludedTags: []string{"pii"}})
	assert.True(t, p.Decide("s.orders", "s._orders_new").Included(), "a swap into a name that is spelled out")
	assert.Equal(t, Decision{Reason: "not in tables.include", By: "s.secret"}, p.Decide("s.log2", "s.secret"))
	assert.Equal(t, Decision{Reason: "not in tables.include", By: "s.cards", Tags: []string{"pii"}, Explicit: true}, p.Decide("s.orders", "s.cards"))
}

func TestNoRenameUncoversATable(t *testing.T) {
	names := []string{"a.x", "a.y", "b.x", "b.y"}
	patterns := append([]string{"a.*", "*.y"}, names...)
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(of []string) (chosen []string) {
			for range random.IntN(3) {
				chosen = append(chosen, of[random.IntN(len(of))])
			}
			return chosen
		}
		p := compile(t, Rules{
			Include: some(patterns), Exclude: some(patterns), Tags: map[string][]string{"p": some(patterns), "q": some(patterns)},
			ExcludedTags: some([]string{"p", "q"}), ExcludeUntagged: random.IntN(2) == 0,
		})
		name, others := names[random.IntN(len(names))], some(names)
		allIncluded := p.Decide(name).Included()
		barred := !allIncluded
		for _, other := range others {
			allIncluded, barred = allIncluded && p.Decide(other).Included(), barred || p.Decide(other).Explicit
		}
		if allIncluded || barred {
			require.Equal(t, allIncluded, p.Decide(name, others...).Included(), "seed %d", seed)
		}
	}
}
