package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/zeebo/xxh3"

	"github.com/lakefeed/lakefeed/manifest"
)

// lakeKinds has the built-in types that do not become strings, but for numeric.
var lakeKinds = map[uint32]manifest.Kind{
	pgtype.BoolOID: manifest.Boolean, pgtype.Int2OID: manifest.Int, pgtype.Int4OID: manifest.Int,
	pgtype.Int8OID: manifest.Bigint, pgtype.Float4OID: manifest.Float, pgtype.Float8OID: manifest.Double,
	pgtype.DateOID: manifest.Date, pgtype.TimestampOID: manifest.Timestamp, pgtype.TimestamptzOID: manifest.Timestamptz,
	pgtype.ByteaOID: manifest.Binary,
}

// columnType is what a SourceColumn's Detail holds.
type columnType struct {
	// oid is the declared type, as Relation messages give it.
	oid uint32
	// base is the type of the value or its elements, under any domains. Enums count as text.
	base uint32
	// lake is the type that Discover gives.
	lake manifest.Type
	// delimiter separates a list's elements in its text.
	delimiter byte
	// spelling has a digest of each enum label, composite layout and set of names that values are printed with.
	// Stored values keep their text as long as none of these goes away.
	spelling []string
}

func (t columnType) String() string {
	return strings.Join(append([]string{fmt.Sprintf("%d %d %s %d", t.oid, t.base, t.lake, t.delimiter)}, t.spelling...), " ")
}

// typeOf gives the zero value, which matches no real column, for a Detail that is damaged.
func typeOf(column *manifest.SourceColumn) columnType {
	fields := strings.Fields(column.Detail)
	if len(fields) < 4 {
		return columnType{}
	}
	lake, _ := manifest.ParseType(fields[2])
	return columnType{
		oid: parseOID(fields[0]), base: parseOID(fields[1]), lake: lake, delimiter: byte(parseOID(fields[3])),
		spelling: fields[4:],
	}
}

func parseOID(text string) uint32 {
	oid, _ := strconv.ParseUint(text, 10, 32)
	return uint32(oid)
}

func formatOID(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }

func digest(text string) string { return strconv.FormatUint(xxh3.HashString(text)>>16, 36) }

// pgType is a row of pg_type.
type pgType struct {
	OID uint32
	// Domain is the base type of a domain, and Element that of an array.
	Domain, Element uint32
	Modifier        int32
	Delimiter       int16
	// SentAsText is set if the binary form is the text.
	SentAsText bool
	// Parts are the types inside a composite or range.
	Parts    []uint32
	Spelling []string
}

// A label's xmin shows a rename even after it has been undone.
const typesQuery = `
	SELECT t.oid, t.typbasetype, CASE WHEN t.typtype = 'b' AND t.typoutput = 'array_out'::regproc THEN t.typelem ELSE 0 END,
		t.typtypmod, ascii(t.typdelim::text)::int2,
		t.typtype = 'e' OR EXISTS (
			SELECT FROM pg_proc send, pg_proc print
			WHERE send.oid = t.typsend AND print.oid = t.typoutput AND send.prosrc = 'textsend' AND print.prosrc = 'textout'),
		ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
			UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)),
		ARRAY(SELECT e.oid || ' ' || e.xmin::text FROM pg_enum e WHERE enumtypid = t.oid
			UNION SELECT '` + labelPrefix + `' || enumlabel FROM pg_enum WHERE enumtypid = t.oid
			UNION SELECT attrelid || ':' || string_agg(attnum || ' ' || atttypid, ',' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 GROUP BY attrelid)
	FROM pg_type t WHERE t.oid = ANY($1)`

// typeSet holds some types and all that they are made of.
type typeSet map[uint32]*pgType

func loadTypes(ctx context.Context, q querier, wanted []uint32) (typeSet, error) {
	set := typeSet{}
	for len(wanted) > 0 {
		slices.Sort(wanted)
		found, err := collect[pgType](ctx, q, typesQuery, slices.Compact(wanted))
		if err != nil {
			return nil, err
		}
		wanted = nil
		for _, t := range found {
			set[t.OID] = t
			wanted = append(wanted, t.inner()...)
		}
		wanted = slices.DeleteFunc(wanted, func(oid uint32) bool { return set[oid] != nil })
	}
	return set, nil
}

func (t *pgType) inner() []uint32 {
	return slices.DeleteFunc(append([]uint32{t.Domain, t.Element}, t.Parts...), func(oid uint32) bool { return oid == 0 })
}

// include adds a type of a larger set, and all that it is made of.
func (set typeSet) include(oid uint32, from typeSet) {
	if set[oid] != nil {
		return
	}
	set[oid] = from[oid]
	for _, inner := range from[oid].inner() {
		set.include(inner, from)
	}
}

// resolve maps a column's type and modifier to the lake.
func (set typeSet) resolve(oid uint32, modifier int32) columnType {
	result := columnType{oid: oid, lake: manifest.Type{Kind: manifest.String}, spelling: set.spelling(oid)}
	slices.Sort(result.spelling)
	result.spelling = slices.Compact(result.spelling)

	t, modifier := set.underDomains(oid, modifier)
	list := t.Element != 0
	if list {
		result.delimiter = byte(set[t.Element].Delimiter)
		if t, modifier = set.underDomains(t.Element, modifier); t.Element != 0 {
			return result // An array of arrays is no list.
		}
	}
	result.base = t.OID
	switch {
	case t.SentAsText:
		result.base = pgtype.TextOID
	case t.OID == pgtype.NumericOID:
		result.lake = numericType(modifier)
	case lakeKinds[t.OID] != 0:
		result.lake.Kind = lakeKinds[t.OID]
	}
	result.lake.List = list
	return result
}

func (set typeSet) underDomains(oid uint32, modifier int32) (*pgType, int32) {
	t := set[oid]
	for ; t.Domain != 0; t = set[t.Domain] {
		modifier = max(modifier, t.Modifier)
	}
	return t, modifier
}

func (set typeSet) spelling(oid uint32) (digests []string) {
	for _, fact := range set[oid].Spelling {
		digests = append(digests, digest(fact))
	}
	for _, inner := range set[oid].inner() {
		digests = append(digests, set.spelling(inner)...)
	}
	return digests
}

func numericType(modifier int32) manifest.Type {
	// A negative scale reads as more than 1,000 here.
	precision, scale := int(modifier-4)>>16, int(modifier-4)&0xffff
	if precision < 1 || precision > manifest.MaxPrecision || scale > precision {
		return manifest.Type{Kind: manifest.String}
	}
	return manifest.DecimalType(precision, scale)
}

// CheckType implements source.Source.
func (*Source) CheckType(column manifest.SourceColumn, want manifest.Type) error {
	t := typeOf(&column)
	numeric := t.base == pgtype.NumericOID
	switch {
	case want == t.lake, want == manifest.Type{Kind: manifest.String}:
		return nil
	case want.List != t.lake.List:
	case want.Kind == manifest.String,
		numeric && (want.Kind == manifest.Decimal || want.Kind == manifest.Bigint),
		t.lake.Kind == manifest.String && want.Kind == manifest.Binary:
		return nil
	}
	return fmt.Errorf("column %s is %s, which cannot become %s: any column can become a string, and a numeric one also "+
		"decimal(p,s) or bigint", column.Name, column.SourceType, want)
}
