package postgres

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
	"github.com/lakefeed/lakefeed/manifest"
)

// decoder appends the cell for a value that is not null. After an error the row is of no use.
type decoder func(row rows.Row, value []byte) (rows.Row, error)

// codec decodes one column, on one goroutine. binary is nil where only the server can print the value.
type codec struct {
	column       string
	binary, text decoder
}

// misfit is the kind of a value that its lake type cannot hold.
type misfit string

func (m misfit) Error() string { return string(m) }

const (
	misfitNotFinite  misfit = "NaN or infinity"
	misfitDigits     misfit = "more digits than the type has"
	misfitYear       misfit = "a year outside 1 to 9999"
	misfitKey        misfit = "infinity in a key, where it could meet a real date"
	misfitDimensions misfit = "an array of several dimensions"
	misfitBounds     misfit = "an array that does not start at 1"
	misfitEncoding   misfit = "text that is not UTF-8, which only the type binary holds"
)

var errMalformed = errors.New("the source sent a malformed value")

// maxKeptBytes is the largest buffer that is kept for the next row.
const maxKeptBytes = 1 << 20

// reuse empties a buffer and makes room, so that a large value is copied once and its memory is not kept.
func reuse(buffer []byte, room int) []byte {
	return slices.Grow(release(buffer), room)
}

func release(buffer []byte) []byte {
	if cap(buffer) > maxKeptBytes {
		return nil
	}
	return buffer[:0]
}

// blame names the column in a decoder's error.
func (c *codec) blame(err error) error {
	if reason, ok := errors.AsType[misfit](err); ok {
		return &source.MisfitError{Column: c.column, Reason: string(reason)}
	}
	return fmt.Errorf("column %s: %w", c.column, err)
}

// newCodecs returns a codec for each column. rawBytes is set if the server does not vouch for its text.
func newCodecs(table *manifest.SourceTable, rawBytes bool) []codec {
	codecs := make([]codec, len(table.Columns))
	for i := range table.Columns {
		column := &table.Columns[i]
		codecs[i] = newCodec(typeOf(column), column.Type, slices.Contains(table.Key, i), rawBytes)
		codecs[i].column = column.Name
	}
	return codecs
}

func newCodec(t columnType, want manifest.Type, key, rawBytes bool) codec {
	if t.lake.List && !want.List {
		t.base = 0
	}
	c := scalarCodec(t.base, want.Element(), key)
	if rawBytes && want.Kind == manifest.String {
		c.binary, c.text = onlyUTF8(c.binary), onlyUTF8(c.text)
	}
	if want.List {
		c.binary, c.text = binaryList(c.binary), textList(c.text, t.delimiter)
	}
	return c
}

// printers has the types whose text follows from their binary form.
var printers = map[uint32]decoder{
	pgtype.TextOID: verbatim, pgtype.VarcharOID: verbatim, pgtype.BPCharOID: verbatim, pgtype.NameOID: verbatim,
	pgtype.JSONOID: verbatim, pgtype.JSONBOID: printJSONB, pgtype.UUIDOID: printUUID, pgtype.NumericOID: printNumeric,
	pgtype.TimeOID: printTime,
}

func scalarCodec(base uint32, want manifest.Type, key bool) codec {
	switch kind := want.Kind; {
	case kind == manifest.Binary && base == pgtype.ByteaOID:
		return codec{binary: verbatim, text: textBytes}
	case kind == manifest.String, kind == manifest.Binary:
		return codec{binary: printers[base], text: verbatim}
	case base == pgtype.NumericOID:
		return numericCodec(want)
	case kind == manifest.Boolean:
		return codec{binary: binaryBool, text: textBool}
	case kind == manifest.Int:
		return codec{binary: binaryInt, text: textInt}
	case kind == manifest.Bigint:
		return codec{binary: binaryBigint, text: textBigint}
	case kind == manifest.Float:
		return codec{binary: binaryFloat, text: textFloat}
	case kind == manifest.Double:
		return codec{binary: binaryDouble, text: textDouble}
	case kind == manifest.Date:
		return codec{binary: calendar{key}.binaryDate, text: calendar{key}.textDate}
	default:
		return codec{binary: calendar{key}.binaryTimestamp, text: calendar{key}.textTimestamp}
	}
}

func verbatim(row rows.Row, value []byte) (rows.Row, error) { return rows.AppendValue(row, value), nil }

func onlyUTF8(decode decoder) decoder {
	if decode == nil {
		return nil
	}
	return func(row rows.Row, value []byte) (rows.Row, error) {
		start := len(row)
		row, err := decode(row, value)
		if err != nil {
			return row, err
		}
		if cell, _ := row[start:].Next(); !utf8.Valid(cell.Value) {
			return row, misfitEncoding
		}
		return row, nil
	}
}

// seal makes one cell of what was appended from start on.
func seal(row rows.Row, start int) rows.Row {
	var header [10]byte
	return slices.Insert(row, start, rows.AppendHeader(header[:0], len(row)-start)...)
}

// Text has one NaN, and the binary form many.
func appendFloat(row rows.Row, value float32) rows.Row {
	if math.IsNaN(float64(value)) {
		return rows.Append32(row, 0x7fc0<<16)
	}
	return rows.Append32(row, math.Float32bits(value))
}

func appendDouble(row rows.Row, value float64) rows.Row {
	if math.IsNaN(value) {
		return rows.Append64(row, 0x7ff8<<48)
	}
	return rows.Append64(row, math.Float64bits(value))
}

// cellGrowth is how much longer than the value that was sent a cell usually gets at most, as a UUID does.
const cellGrowth = 20
