package postgres

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

func fuzzedTypes() (types []columnType) {
	add := func(base uint32, lake manifest.Type) {
		types = append(types, columnType{base: base, lake: lake})
		lake.List = true
		types = append(types, columnType{base: base, lake: lake, delimiter: ','})
	}
	for base, kind := range lakeKinds {
		add(base, manifest.Type{Kind: kind})
	}
	for base := range printers {
		add(base, manifest.Type{Kind: manifest.String})
	}
	for _, lake := range []manifest.Type{manifest.DecimalType(9, 2), manifest.DecimalType(38, 19), {Kind: manifest.Bigint}} {
		add(pgtype.NumericOID, lake)
	}
	return types
}

// requireCanonical takes one cell of a type off a row.
func requireCanonical(t *testing.T, lake manifest.Type, row rows.Row) rows.Row {
	cell, rest := row.Next()
	if cell.State == rows.Present && lake.Width() > 0 && len(cell.Value) != lake.Width() {
		t.Fatalf("a %s of %d bytes", lake, len(cell.Value))
	}
	for elements := rows.Row(cell.Value); lake.List && len(elements) > 0; {
		elements = requireCanonical(t, lake.Element(), elements)
	}
	return rest
}

func fuzzValues(f *testing.F, form func(codec) decoder, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	types := fuzzedTypes()
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, c := range types {
			if row, err := form(newCodec(c, c.lake, false, true))(nil, value); err == nil {
				require.Empty(t, requireCanonical(t, c.lake, row))
			}
		}
	})
}

func FuzzBinaryValues(f *testing.F) {
	fuzzValues(f, func(c codec) decoder { return c.binary }, "\x01", "\x00\x00\x00\x07", "0123456789abcdef",
		"\x00\x02\x00\x00\x40\x00\x00\x02\x00\x01\x13\x88",
		"\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x17\x00\x00\x00\x02\x00\x00\x00\x01\xff\xff\xff\xff\x00\x00\x00\x04\x00\x00\x00\x07")
}

func FuzzTextValues(f *testing.F) {
	fuzzValues(f, func(c codec) decoder { return c.text }, "t", "-1.50", `\x00ff`, "2024-02-29 01:02:03.4+00", `{1,NULL,"a\"b"}`, "[0:0]={1}")
}

// sampleTable has an integer key and a text.
func sampleTable() *manifest.SourceTable {
	table := &manifest.SourceTable{ID: "1", Key: []int{0}, Fingerprint: `{"s":[{"o":1},{"o":2,"f":2}]}`}
	for i, t := range []columnType{
		{oid: pgtype.Int4OID, base: pgtype.Int4OID, lake: manifest.Type{Kind: manifest.Int}},
		{oid: pgtype.TextOID, base: pgtype.TextOID, lake: manifest.Type{Kind: manifest.String}},
	} {
		table.Columns = append(table.Columns, manifest.SourceColumn{ID: i + 1, Name: "kv"[i : i+1], Type: t.lake, Detail: t.String()})
	}
	return table
}

func requireRow(t *testing.T, table *manifest.SourceTable, row rows.Row) {
	for _, column := range table.Columns {
		row = requireCanonical(t, column.Type, row)
	}
	require.Empty(t, row)
}

const sampleCopyRow = "\x00\x02\x00\x00\x00\x04\x00\x00\x00\x07\x00\x00\x00\x01x"

func FuzzCopy(f *testing.F) {
	f.Add([]byte("d\x00\x00\x00\x26" + copyHeader + sampleCopyRow + "d\x00\x00\x00\x06" + copyEnd + "E\x00\x00\x00\x08Mx\x00\x00"))
	f.Add([]byte("d\x10\x0000"))
	table := sampleTable()
	f.Fuzz(func(t *testing.T, data []byte) {
		d := copyDecoder{codecs: newCodecs(table, false)}
		// Most input is refused; what matters is that no row is malformed.
		_ = d.copyRows(&wire{socket: new(pacedConn), in: bufio.NewReader(bytes.NewReader(data))}, func(row rows.Row) error {
			requireRow(t, table, row)
			return nil
		})
	})
}

// inspector is a handler that shows each change to a function.
type inspector struct {
	recorder
	inspect func(rows.Change)
}

func (i *inspector) Change(_ int, c rows.Change) error {
	i.inspect(c)
	return nil
}

const (
	sampleBegin    = "B" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x03"
	sampleRelation = "R\x00\x00\x00\x02s\x00t\x00d\x00\x02" + "\x01k\x00\x00\x00\x00\x17\xff\xff\xff\xff" + "\x00v\x00\x00\x00\x00\x19\xff\xff\xff\xff"
	sampleUpdate   = "U\x00\x00\x00\x02" + "K\x00\x02t\x00\x00\x00\x017n" + "N\x00\x02b\x00\x00\x00\x04\x00\x00\x00\x08u"
)

func sampleDecoder(inspect func(rows.Change)) *streamDecoder {
	followed := []source.Followed{{Table: sampleTable()}}
	return newStreamDecoder(source.Stream{Tables: followed}, &inspector{recorder{tables: followed, at: ignorePosition}, inspect}, false,
		func(oid uint32) (lineage, error) { return lineage{root: oid % 2}, nil })
}

func FuzzStream(f *testing.F) {
	for _, change := range []string{sampleUpdate, "T\x00\x00\x00\x01\x00\x00\x00\x00\x02", "C" + sampleBegin} {
		f.Add([]byte(sampleRelation), []byte(change))
	}
	table := sampleTable()
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := sampleDecoder(func(c rows.Change) {
			for _, row := range []rows.Row{c.Old, c.New} {
				if len(row) > 0 {
					requireRow(t, table, row)
				}
			}
		})
		for _, message := range [][]byte{[]byte(sampleBegin), first, second, second} {
			if d.decode(message) != nil {
				return
			}
		}
	})
}

func TestDecodingAllocatesNothingForARow(t *testing.T) {
	changes := 0
	stream := sampleDecoder(func(rows.Change) { changes++ })
	require.NoError(t, stream.decode([]byte(sampleBegin)))
	require.NoError(t, stream.decode([]byte(sampleRelation)))
	copier := copyDecoder{codecs: newCodecs(sampleTable(), false)}
	update, row := []byte(sampleUpdate), []byte(sampleCopyRow)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if stream.decode(update) != nil || copier.decode(row) != nil {
			t.Fail()
		}
	}))
	require.Equal(t, 101, changes)
}
