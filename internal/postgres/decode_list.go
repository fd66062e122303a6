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
	parser := arrayParser{delimiter: delimiter}
	return func(row rows.Row, value []byte) (rows.Row, error) {
		if err := checkListShape(value); err != nil {
			return row, err
		}
		start := len(row)
		err := parser.each(value, func(text []byte, null bool) (err error) {
			if null {
				row = rows.AppendNull(row)
			} else {
				row, err = element(row, text)
			}
			return err
		})
		return seal(row, start), err
	}
}

// arrayParser reads the text of arrays of any shape, such as [0:0][1:2]={{NULL,"a b"}}.
type arrayParser struct {
	delimiter byte
	unquoted  []byte
}

// each visits the elements in order. An element's text is valid only during its visit.
func (p *arrayParser) each(array []byte, visit func(text []byte, null bool) error) (err error) {
	// The server quotes an element that has a brace, so bare braces only give the shape.
	_, rest, _ := bytes.Cut(array, []byte("{"))
	for rest = bytes.TrimRight(rest, "}"); len(rest) > 0 && err == nil; {
		if quoted, ok := bytes.CutPrefix(bytes.TrimLeft(rest, "{"), []byte(`"`)); ok {
			if p.unquoted, rest, err = unquote(p.unquoted, quoted); err == nil {
				err = visit(p.unquoted, false)
			}
			p.unquoted = release(p.unquoted)
			_, rest, _ = bytes.Cut(rest, []byte{p.delimiter})
			continue
		}
		var text []byte
		text, rest, _ = bytes.Cut(rest, []byte{p.delimiter})
		text = bytes.TrimLeft(bytes.TrimRight(text, "}"), "{")
		err = visit(text, string(text) == "NULL")
	}
	return err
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
