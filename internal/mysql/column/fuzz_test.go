package column

import (
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/manifest"
)

// seeds has types with their code and metadata in a table map.
var seeds = map[string][]byte{
	"mediumint unsigned": {mysql.MYSQL_TYPE_INT24}, "year": {mysql.MYSQL_TYPE_YEAR}, "bit(12)": {mysql.MYSQL_TYPE_BIT, 4, 1},
	"float": {mysql.MYSQL_TYPE_FLOAT, 4}, "decimal(12,3)": {mysql.MYSQL_TYPE_NEWDECIMAL, 12, 3}, "date": {mysql.MYSQL_TYPE_DATE},
	"decimal(60,10)": {mysql.MYSQL_TYPE_NEWDECIMAL, 60, 10}, "datetime(3)": {mysql.MYSQL_TYPE_DATETIME2, 3},
	"timestamp(6)": {mysql.MYSQL_TYPE_TIMESTAMP2, 6}, "time(1)": {mysql.MYSQL_TYPE_TIME2, 1}, "json": {mysql.MYSQL_TYPE_JSON, 1},
	"varchar(9)": {mysql.MYSQL_TYPE_VARCHAR, 9, 0}, "binary(4)": {mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_STRING, 4},
	"set('a','b')": {mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_SET, 1}, "inet6": {mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_STRING, 16},
}

func fuzzCodecs(f *testing.F, decode func(codec *Codec, layout, data []byte) (rows.Row, error)) {
	for columnType, layout := range seeds {
		f.Add(columnType, layout, []byte("\x04\x00\x02\xe4\x07\x01\x02"+string(make([]byte, 30))), uint8(0))
	}
	utf16, _ := UnicodeCharset("utf16")
	charsets := []*Charset{nil, utf16, TableCharset(map[uint32]rune{'a': 'a', 0x8140: '中'})}
	f.Fuzz(func(t *testing.T, columnType string, layout, data []byte, variant uint8) {
		spec, err := Parse(columnType)
		if err != nil {
			return
		}
		codec := Codec{Spec: spec, Want: spec.LakeType(), Charset: charsets[variant%3]}
		if variant >= 128 {
			codec.Want = manifest.Type{Kind: manifest.String}
		}
		row, err := decode(&codec, layout, data)
		if err != nil || row == nil {
			return
		}
		cells := row.Cells(nil)
		require.Len(t, cells, 1)
		if width := codec.Want.Width(); width > 0 && cells[0].State == rows.Present {
			require.Len(t, cells[0].Value, width)
		}
		if spec.Class == Text || spec.Class == JSON {
			require.True(t, utf8.Valid(cells[0].Value))
		}
	})
}

func FuzzResult(f *testing.F) {
	fuzzCodecs(f, func(codec *Codec, _, data []byte) (rows.Row, error) {
		return AppendResultRow(nil, []Codec{*codec}, data)
	})
}

func FuzzLogged(f *testing.F) {
	fuzzCodecs(f, func(codec *Codec, described, data []byte) (rows.Row, error) {
		metadata, image := wire.Reader{Rest: described}, wire.Reader{Rest: data}
		layout, known := ReadLayout(byte(metadata.Int(1)), &metadata)
		if raw := layout.Read(&image); known && codec.Matches(layout) && image.Err() == nil {
			return codec.AppendLogged(nil, raw)
		}
		return nil, nil
	})
}

func FuzzConstant(f *testing.F) {
	fuzzCodecs(f, func(codec *Codec, _, data []byte) (rows.Row, error) {
		if len(data) == 0 || !utf8.Valid(data[1:]) {
			return nil, nil
		}
		codec.Want = codec.LakeType()
		if value, _ := codec.Value(Constant{string(data[1:]), ConstantKind(data[0] % 4)}); value != nil {
			return rows.AppendValue(nil, value), nil
		}
		return nil, nil
	})
}
