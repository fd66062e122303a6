package policies

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// Treatment is what happens to a column, from the loosest to the tightest.
type Treatment uint8

// The treatments.
const (
	Keep Treatment = iota
	Hash
	Exclude
)

// ColumnRule treats the columns that match one pattern, in the tables that match another.
type ColumnRule struct {
	Table, Column string
	Treatment     Treatment
}

// ColumnRules returns the rules for a table that has had these names.
func (p *Policy) ColumnRules(tableNames ...string) (rules []ColumnRule) {
	for _, rule := range p.rules.Columns {
		if p.matches([]string{rule.Table}, tableNames...) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Applies reports whether a rule matches a column that has had these names.
func (p *Policy) Applies(rule ColumnRule, columnNames ...string) bool {
	return p.matches([]string{rule.Column}, columnNames...)
}

// Treat returns the tightest treatment among the rules that apply to a column.
func (p *Policy) Treat(rules []ColumnRule, columnNames ...string) (treatment Treatment) {
	for _, rule := range rules {
		if p.Applies(rule, columnNames...) {
			treatment = max(treatment, rule.Treatment)
		}
	}
	return treatment
}

// HashKeyCheck is a short digest that tells hash keys apart. It is empty without a key.
func (p *Policy) HashKeyCheck() string {
	if p.rules.HashKey == "" {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(p.rules.HashKey))
	// No text value has a zero byte followed by an invalid one, so this is no column's hash.
	mac.Write([]byte("\x00\xfflakefeed hash key"))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// Mask applies treatments to rows, on one goroutine. A nil Mask keeps everything.
type Mask struct {
	columns    []manifest.SourceColumn
	treatments []Treatment
	mac        hash.Hash
	text, sum  []byte
}

// Mask returns a mask with a treatment for each column.
func (p *Policy) Mask(columns []manifest.SourceColumn, treatments []Treatment) *Mask {
	for _, treatment := range treatments {
		if treatment != Keep {
			return &Mask{columns: columns, treatments: treatments, mac: hmac.New(sha256.New, []byte(p.rules.HashKey))}
		}
	}
	return nil
}

// Apply returns the row without its excluded cells, and with the values of hashed cells replaced by the
// hexadecimal HMAC-SHA-256 of their text. If that is another row, it is built in *space.
func (m *Mask) Apply(space *rows.Row, row rows.Row) rows.Row {
	if m == nil || len(row) == 0 {
		return row
	}
	// Neighbouring cells that stay as they are get copied together, from where kept begins.
	out, kept := (*space)[:0], row
	for i, treatment := range m.treatments {
		cell, rest := row.Next()
		hashed := treatment == Hash && cell.State == rows.Present
		if hashed || treatment == Exclude {
			out, kept = append(out, kept[:len(kept)-len(row)]...), rest
		}
		if hashed {
			m.text = rows.AppendText(m.text[:0], m.columns[i].Type, cell)
			m.mac.Reset()
			m.mac.Write(m.text)
			m.sum = m.mac.Sum(m.sum[:0])
			out = hex.AppendEncode(rows.AppendHeader(out, 2*sha256.Size), m.sum)
		}
		row = rest
	}
	*space = append(out, kept[:len(kept)-len(row)]...)
	return *space
}

// Hides reports whether an excluded cell of the row is anything but unchanged.
func (m *Mask) Hides(row rows.Row) bool {
	if m == nil {
		return false
	}
	for i, cell := range row.Cells(nil) {
		if m.treatments[i] == Exclude && cell.State != rows.Unchanged {
			return true
		}
	}
	return false
}

// AllColumnRules returns every column rule.
func (p *Policy) AllColumnRules() []ColumnRule { return p.rules.Columns }
