package column

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
)

// Charset converts text to UTF-8. The nil Charset is UTF-8 itself.
type Charset struct {
	// unit is the size of a code unit of UTF-16 or UTF-32, and zero for a character set with a table.
	unit   int
	little bool

	single [256]rune
	// multiple has the characters of two and three bytes, by their big-endian code.
	multiple   map[uint32]rune
	keepsASCII bool
}

// UnicodeCharset returns a character set that needs no table.
func UnicodeCharset(name string) (_ *Charset, ok bool) {
	switch name {
	case "", "utf8", "utf8mb3", "utf8mb4", "binary":
		return nil, true
	case "ucs2", "utf16", "utf16le":
		return &Charset{unit: 2, little: name == "utf16le"}, true
	case "utf32":
		return &Charset{unit: 4}, true
	}
	return nil, false
}

// TableCharset returns a character set with these characters, by their big-endian code of up to three bytes.
func TableCharset(characters map[uint32]rune) *Charset {
	c := &Charset{multiple: map[uint32]rune{}, keepsASCII: true}
	for code := range c.single {
		c.single[code] = '?'
	}
	for code, r := range characters {
		if code < 256 {
			c.single[code] = r
		} else {
			c.multiple[code] = r
		}
	}
	for code := range rune(utf8.RuneSelf) {
		c.keepsASCII = c.keepsASCII && c.single[code] == code
	}
	return c
}

// Convert returns text in UTF-8: as it is where possible, and otherwise in scratch.
func (c *Charset) Convert(text []byte, scratch *[]byte) []byte {
	switch {
	case c == nil && utf8.Valid(text), c != nil && c.keepsASCII && IsASCII(text):
		return text
	case c == nil:
		return bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	out := (*scratch)[:0]
	for len(text) > 0 {
		r, size := c.next(text)
		out, text = utf8.AppendRune(out, r), text[size:]
	}
	*scratch = out
	return out
}

func (c *Charset) next(text []byte) (r rune, size int) {
	if c.unit == 0 {
		for size := 2; size <= min(3, len(text)) && text[0] >= utf8.RuneSelf && len(c.multiple) > 0; size++ {
			if r, ok := c.multiple[uint32(wire.Big(text[:size]))]; ok {
				return r, size
			}
		}
		return c.single[text[0]], 1
	}
	if len(text) < c.unit {
		return utf8.RuneError, len(text)
	}
	if r = c.codeUnit(text); c.unit == 2 && len(text) >= 4 && utf16.IsSurrogate(r) {
		if pair := utf16.DecodeRune(r, c.codeUnit(text[2:])); pair != utf8.RuneError {
			return pair, 4
		}
	}
	return r, c.unit
}

func (c *Charset) codeUnit(text []byte) rune {
	if c.little {
		return rune(wire.Little(text[:c.unit]))
	}
	return rune(wire.Big(text[:c.unit]))
}

// IsASCII reports whether no byte has its high bit set.
func IsASCII(text []byte) bool {
	var all byte
	for _, c := range text {
		all |= c
	}
	return all < utf8.RuneSelf
}
