package mysql

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// A range is an SQL condition in which {0}, {1} and so on stand for the key's columns, so that it outlives their
// renaming. Any rising list of keys makes ranges that cover the table once: estimates decide only how even they are.
const (
	wholeTable source.Range = "TRUE"
	// maxHalvings ends the halving of keys that bunch up.
	maxHalvings = 48
)

func selectRange(table *manifest.SourceTable, piece source.Range) string {
	return selectWhere(table, "FORCE", joinWith(table.Columns, ", ", func(c manifest.SourceColumn) string { return quoteName(c.Name) }), string(piece))
}

func selectWhere(table *manifest.SourceTable, hint, columns, condition string) string {
	var names []string
	for i, c := range table.Key {
		names = append(names, placeholder(i), quoteName(table.Columns[c].Name))
	}
	from := quoteTable(nameOf(table))
	if len(table.Key) > 0 {
		from += " " + hint + " INDEX (PRIMARY)"
	}
	return "SELECT " + columns + " FROM " + from + " WHERE " + strings.NewReplacer(names...).Replace(condition)
}

func placeholder(i int) string { return "{" + strconv.Itoa(i) + "}" }

// rangeSize is the size that a table's ranges aim at. The table counts double, since halving leaves ranges of down to
// half of that size, and each costs queries before any row is read.
func (snap *snapshot) rangeSize(e *entry) int64 {
	return source.RangeSize(2*e.EstimatedBytes, snap.source.rangeBytes)
}

// Ranges looks at the table as it is now, and so takes none of the snapshot's connections.
func (snap *snapshot) Ranges(ctx context.Context, table *manifest.SourceTable) ([]source.Range, error) {
	e, err := snap.entry(table)
	if err != nil {
		return nil, snap.explain(table, err)
	}
	sp := newSplitter(e, snap.rangeSize(e))
	// The index would give the same estimate as the catalog.
	if len(sp.key) == 0 || sp.fits(e.EstimatedRows) {
		return []source.Range{wholeTable}, nil
	}
	cuts, err := ask(ctx, snap.source, func(c *conn) ([]bound, error) {
		sp.conn, sp.cuts = c, nil
		err := sp.halve(ctx, nil, nil, nil, nil, 0)
		return sp.cuts, err
	})
	var ranges []source.Range
	var low bound
	for _, high := range append(cuts, nil) {
		ranges, low = append(ranges, source.Range(between(low, high))), high
	}
	return ranges, snap.explain(table, err)
}

// bound is the literals of the first columns of a key. The nil bound is an open end.
type bound []string

// compare is spelled out since the server uses no index for a comparison of rows.
func (b bound) compare(strict, last string) string {
	condition := placeholder(len(b)-1) + " " + last + " " + b[len(b)-1]
	for i := len(b) - 2; i >= 0; i-- {
		condition = fmt.Sprintf("(%s %s %s OR %[1]s = %[3]s AND %s)", placeholder(i), strict, b[i], condition)
	}
	return condition
}

func between(low, high bound) string {
	switch {
	case low == nil && high == nil:
		return string(wholeTable)
	case low == nil:
		return high.compare("<", "<")
	case high == nil:
		return low.compare(">", ">=")
	}
	return low.compare(">", ">=") + " AND " + high.compare("<", "<")
}

// keyPart is a key column that can bound a range.
type keyPart struct {
	column.Spec
	name, charset string
}

// literal takes a value as the server prints it. Text goes in hexadecimal, and compares by the column's collation.
func (p *keyPart) literal(value string) string {
	digits := "x'" + hex.EncodeToString([]byte(value)) + "'"
	switch p.Class {
	case column.Integer, column.Year, column.Decimal:
		return value
	case column.Bytes:
		return digits
	case column.Text:
		return "_" + p.charset + " " + digits
	}
	return "'" + value + "'"
}

type splitter struct {
	conn  *conn
	table *manifest.SourceTable
	key   []keyPart
	// target is the number of rows of a range.
	target int64
	cuts   []bound
}

func newSplitter(e *entry, size int64) *splitter {
	rowBytes := int64(256)
	if e.EstimatedRows > 0 {
		rowBytes = max(e.EstimatedBytes/e.EstimatedRows, 32)
	}
	sp := &splitter{table: &e.SourceTable, target: max(size/rowBytes, 1)}
	for _, i := range e.Key[:e.ordered] {
		c := e.Columns[i]
		spec, _ := column.Parse(c.SourceType)
		// These compare with a literal in another order than their index has.
		if spec.Class == column.Enum || spec.Class == column.Set || spec.Class == column.Bit || spec.Class == column.Float {
			break
		}
		sp.key = append(sp.key, keyPart{spec, quoteName(c.Name), c.Detail})
	}
	return sp
}

// fits reports whether so many rows may make one range.
func (sp *splitter) fits(rows int64) bool { return rows <= sp.target*3/2 }

// halve cuts at the middle of the first column's values for as long as the index estimates too many rows.
// least and greatest are those values within the bounds, where they are known already.
func (sp *splitter) halve(ctx context.Context, low, high bound, least, greatest record, depth int) error {
	within, first := between(low, high), &sp.key[0]
	// MySQL makes no estimate for an index that is forced.
	plan, names, err := sp.conn.queryNamed(ctx, sp.conn.explain()+selectWhere(sp.table, "USE", "1", within))
	if err != nil || len(plan) == 0 || sp.fits(plan[0].int(names["rows"])) {
		return err
	}
	if least == nil {
		if least, err = sp.first(ctx, within+" ORDER BY {0}", 1, 0); err != nil || least == nil {
			return err
		}
	}
	if greatest == nil {
		if greatest, err = sp.first(ctx, within+" ORDER BY {0} DESC", 1, 0); err != nil || greatest == nil {
			return err
		}
	}
	var middle record
	if guess, ok := first.middle(least[0], greatest[0]); ok && depth < maxHalvings {
		// The server picks the key, so that it is in its order whatever the guess.
		above := fmt.Sprintf("%s AND {0} > %s AND {0} >= %s ORDER BY {0}", within, first.literal(least[0]), first.literal(guess))
		if middle, err = sp.first(ctx, above, 1, 0); err != nil {
			return err
		}
	}
	if middle == nil {
		return sp.walk(ctx, low, high)
	}
	cut := sp.bound(middle)
	if err := sp.halve(ctx, low, cut, least, nil, depth+1); err != nil {
		return err
	}
	sp.cuts = append(sp.cuts, cut)
	return sp.halve(ctx, cut, high, middle, greatest, depth+1)
}

func (c *conn) explain() string {
	if c.mariaDB {
		return "EXPLAIN "
	}
	return "EXPLAIN FORMAT=TRADITIONAL "
}

// walk counts rows along the index, where halving gets no further.
func (sp *splitter) walk(ctx context.Context, low, high bound) error {
	order := make([]string, len(sp.key))
	for i := range order {
		order[i] = placeholder(i)
	}
	for {
		condition := between(nil, high)
		if len(low) < len(sp.key) {
			condition = between(low, high)
		} else {
			// The columns may be only the start of the key, so equal values could fill a whole range.
			condition += " AND " + low.compare(">", ">")
		}
		key, err := sp.first(ctx, condition+" ORDER BY "+strings.Join(order, ", "), len(sp.key), sp.target)
		if err != nil || key == nil {
			return err
		}
		low = sp.bound(key)
		sp.cuts = append(sp.cuts, low)
	}
}

// first returns some columns of the key after so many rows, or nil.
func (sp *splitter) first(ctx context.Context, condition string, columns int, skipped int64) (record, error) {
	names := joinWith(sp.key[:columns], ", ", func(p keyPart) string { return p.name })
	records, err := sp.conn.query(ctx, selectWhere(sp.table, "FORCE", names, condition+" LIMIT 1 OFFSET "+strconv.FormatInt(skipped, 10)))
	if len(records) == 0 {
		return nil, err
	}
	return records[0], nil
}

func (sp *splitter) bound(key record) bound {
	b := make(bound, len(key))
	for i, value := range key {
		b[i] = sp.key[i].literal(value)
	}
	return b
}

// middle guesses a value halfway between two.
func (p *keyPart) middle(low, high string) (_ string, ok bool) {
	mean := func(a, b *big.Int) *big.Int { return a.Rsh(a.Add(a, b), 1) }
	if p.Class == column.Integer {
		a, okLow := new(big.Int).SetString(low, 10)
		b, okHigh := new(big.Int).SetString(high, 10)
		if !okLow || !okHigh {
			return "", false
		}
		return mean(a, b).String(), true
	}
	const width = 8
	shared := 0
	for shared < min(len(low), len(high)) && low[shared] == high[shared] {
		shared++
	}
	head := func(value string) []byte { return append([]byte(value[shared:]), make([]byte, width)...)[:width] }
	switch {
	case p.Class == column.Bytes:
		sum := mean(new(big.Int).SetBytes(head(low)), new(big.Int).SetBytes(head(high)))
		return low[:shared] + string(sum.FillBytes(make([]byte, width))), true
	case p.Class == column.Text && column.IsASCII([]byte(low+high)) && !strings.ContainsRune(low+high, 0):
		// Digits and letters sort as in base 36 under nearly every collation.
		digits := mean(base36(head(low)), base36(head(high))).Text(36)
		if digits = strings.Repeat("0", width-len(digits)) + digits; high == strings.ToUpper(high) {
			digits = strings.ToUpper(digits)
		}
		return low[:shared] + digits, true
	}
	return "", false
}

func base36(text []byte) *big.Int {
	n, _ := new(big.Int).SetString(string(bytes.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r|0x20 >= 'a' && r|0x20 <= 'z' {
			return r
		}
		return '0'
	}, text)), 36)
	return n
}
