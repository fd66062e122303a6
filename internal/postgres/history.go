package postgres

import (
	"cmp"
	"slices"

	"github.com/lakefeed/lakefeed/manifest"
)

// history lists the columns of two descriptions of a table, in the order of their numbers.
type history []columnHistory

type columnHistory struct {
	// was is nil for an added column, and is for a dropped one.
	was, is *manifest.SourceColumn
	// position indexes the newer description's columns.
	position int
	typeOID  uint32
}

// sentColumn is a column of a Relation message.
type sentColumn struct {
	name     string
	typeOID  uint32
	identity bool
}

func newHistory(before, now *manifest.SourceTable) history {
	dropped := make(map[int]*manifest.SourceColumn, len(before.Columns))
	for i := range before.Columns {
		dropped[before.Columns[i].ID] = &before.Columns[i]
	}
	var h history
	for i := range now.Columns {
		is := &now.Columns[i]
		h = append(h, columnHistory{was: dropped[is.ID], is: is, position: i, typeOID: typeOf(is).oid})
		delete(dropped, is.ID)
	}
	for _, was := range dropped {
		h = append(h, columnHistory{was: was, position: -1, typeOID: typeOf(was).oid})
	}
	slices.SortFunc(h, func(a, b columnHistory) int { return cmp.Compare(cmp.Or(a.is, a.was).ID, cmp.Or(b.is, b.was).ID) })
	return h
}

func (c columnHistory) named(name string) bool {
	return c.was != nil && c.was.Name == name || c.is != nil && c.is.Name == name
}

func (h history) grew() bool {
	return slices.ContainsFunc(h, func(c columnHistory) bool { return c.was == nil })
}

// newest is what a Relation message holds for the newer description.
func (h history) newest() (sent []sentColumn) {
	for _, c := range h {
		if c.is != nil {
			sent = append(sent, sentColumn{name: c.is.Name, typeOID: c.typeOID})
		}
	}
	return sent
}

// align gives the position in the newer description, or -1, of each column that was sent at some time between the two.
// It returns nil unless the types allow exactly one answer and the names agree with it; names alone prove nothing,
// since a column may have had any name in between.
func (h history) align(sent []sentColumn) []int {
	a := alignment{history: h, sent: sent, counted: map[[2]int]int{}}
	if a.ways(0, 0) != 1 {
		return nil
	}
	positions := make([]int, 0, len(sent))
	for i := 0; len(positions) < len(sent); i++ {
		if j := len(positions); a.waysWith(i, j) == 1 {
			if !h[i].named(sent[j].name) {
				return nil
			}
			positions = append(positions, h[i].position)
		}
	}
	return positions
}

// alignPartition is align for columns in any order, which only their names can restore.
func (h history) alignPartition(sent []sentColumn) []int {
	places := make(map[string]int, len(sent))
	positions := make([]int, len(sent))
	for j, column := range sent {
		named := func(c columnHistory) bool { return c.named(column.name) }
		i := slices.IndexFunc(h, named)
		if i < 0 || slices.ContainsFunc(h[i+1:], named) {
			return nil
		}
		places[column.name], positions[j] = i, h[i].position
	}
	ordered := slices.SortedFunc(slices.Values(sent), func(a, b sentColumn) int { return places[a.name] - places[b.name] })
	if h.align(ordered) == nil {
		return nil
	}
	return positions
}

// alignment counts, up to two, the ways in which sent[j:] can be columns of history[i:]. Any dropped column may be
// missing, and added ones from the end.
type alignment struct {
	history history
	sent    []sentColumn
	counted map[[2]int]int
}

func (a *alignment) ways(i, j int) int {
	if i == len(a.history) {
		if j == len(a.sent) {
			return 1
		}
		return 0
	}
	n, ok := a.counted[[2]int{i, j}]
	if ok {
		return n
	}
	n = a.waysWith(i, j)
	if c := a.history[i]; c.is == nil || c.was == nil && j == len(a.sent) {
		n = min(n+a.ways(i+1, j), 2)
	}
	a.counted[[2]int{i, j}] = n
	return n
}

// waysWith counts those in which sent[j] is history[i].
func (a *alignment) waysWith(i, j int) int {
	if j == len(a.sent) || a.history[i].typeOID != a.sent[j].typeOID {
		return 0
	}
	return a.ways(i+1, j+1)
}
