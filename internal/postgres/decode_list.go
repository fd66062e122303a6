package postgres

import (
	"bytes"

	"github.com/lakefeed/lakefeed/internal/rows"
	"github.com/lakefeed/lakefeed/internal/source"
)

// nullLength stands for the length of a null in binary arrays and COPY rows.
const nullLength = 0xffffffff

// binaryList decodes an array, which is 32-bit fields and then its elements:
//
//	dimensions   flags   element type   (count, lower bound) for each dimension   (length, bytes) ...
func binaryList(element decoder) decoder {
	if element == nil {
		return nil
	}
	return func(row rows.Row, value []byte) (_ rows.Row, err error) {
		c, start := cursor{data: value}, len(row)
		dimensions, count := c.uint32(), uint32(0)
		c.take(8)
		if dimensions > 1 {
			return row, misfitDimensions
		}
		if dimensions == 1 {
			if count = c.uint32(); c.uint32() != 1 {
				return row, misfitBounds
			}
		}
		for ; count > 0 && !c.short; count-- {
			if length := c.uint32(); length == nullLength {
				row = rows.AppendNull(row)
			} else if row, err = element(row, c.take(int(length))); err != nil {
				return row, err
			}
			// A numeric of a few bytes can print as 100,000 digits.
			if len(row) > rows.MaxBytes {
				return row, source.ErrRowTooLarge
			}
		}
		if c.short || len(c.data) > 0 {
			return row, errMalformed
		}
		return seal(row, start), nil
	}
}

// textList decodes an array as the server prints it, such as {1,NULL,"a \"b\""}.
func textList(element decoder, delimiter byte) decoder {
	var unquoted []byte
	return func(row rows.Row, value []byte) (_ rows.Row, err error) {
		if err := checkListShape(value); err != nil {
			return row, err
		}
		start := len(row)
		for rest := value[1 : len(value)-1]; len(rest) > 0 && err == nil; rest = rest[min(1, len(rest)):] {
			if rest[0] == '"' {
				if unquoted, rest, err = unquote(unquoted, rest[1:]); err == nil {
					row, err = element(row, unquoted)
				}
				unquoted = release(unquoted)
				continue
			}
			item, _, _ := bytes.Cut(rest, []byte{delimiter})
			if rest = rest[len(item):]; string(item) == "NULL" {
				row = rows.AppendNull(row)
			} else {
				row, err = element(row, item)
			}
		}
		return seal(row, start), err
	}
}

func checkListShape(value []byte) error {
	switch {
	case bytes.HasPrefix(value, []byte("{{")):
		return misfitDimensions
	case bytes.HasPrefix(value, []byte("[")):
		if bounds, _, _ := bytes.Cut(value, []byte("=")); bytes.Contains(bounds, []byte("][")) {
			return misfitDimensions
		}
		return misfitBounds
	case len(value) < 2 || value[0] != '{' || value[len(value)-1] != '}':
		return errMalformed
	}
	return nil
}

// unquote appends the text up to the closing quote, and returns what follows that.
func unquote(dst, text []byte) (unquoted, rest []byte, err error) {
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return dst, text[i+1:], nil
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		dst = append(dst, text[i])
	}
	return dst, nil, errMalformed
}
