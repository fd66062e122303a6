package statement

import (
	"slices"
	"strings"
)

type tokenKind uint8

const (
	word tokenKind = iota + 1
	quotedName
	quotedText
	symbol
)

type token struct {
	kind tokenKind
	text string
}

// lex drops comments, but for the content of versioned ones: the server disarms those that it did not run.
func lex(text string, session Session) tokens {
	var out tokens
	for len(text) > 0 {
		switch c := text[0]; {
		case c <= ' ':
			text = text[1:]
		case strings.HasPrefix(text, "/*!"), strings.HasPrefix(text, "/*M!"):
			_, text, _ = strings.Cut(text, "!")
			text = strings.TrimLeft(text, "0123456789")
		case strings.HasPrefix(text, "*/"):
			text = text[2:]
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case c == '#', strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' '):
			_, text, _ = strings.Cut(text, "\n")
		case c == '`', c == '"' && session.ANSIQuotes:
			out = append(out, token{kind: quotedName})
			out[len(out)-1].text, text = unquote(text, false)
		case c == '\'', c == '"':
			out = append(out, token{kind: quotedText})
			out[len(out)-1].text, text = unquote(text, !session.NoBackslashEscapes)
		case isWordByte(c):
			n := 1
			for n < len(text) && isWordByte(text[n]) {
				n++
			}
			out, text = append(out, token{word, text[:n]}), text[n:]
		case c == ';':
			text = text[1:]
		default:
			out, text = append(out, token{symbol, text[:1]}), text[1:]
		}
	}
	return out
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func unquote(text string, backslashes bool) (content, rest string) {
	var out []byte
	for i := 1; i < len(text); i++ {
		c, more := text[i], i+1 < len(text)
		switch {
		case c == '\\' && backslashes && more:
			i++
			if escape, ok := escapes[text[i]]; ok {
				out = append(out, escape...)
				continue
			}
		case c == text[0] && more && text[i+1] == c:
			i++
		case c == text[0]:
			return string(out), text[i+1:]
		}
		out = append(out, text[i])
	}
	return string(out), ""
}

// tokens is what is left of a statement. A phrase is keywords and symbols with spaces between them.
type tokens []token

// match returns the length of the first phrase that the tokens start with, or zero.
func (t tokens) match(phrases ...string) int {
	for _, phrase := range phrases {
		n := 0
		for phrase != "" && n < len(t) && (t[n].kind == word || t[n].kind == symbol) {
			first, rest, _ := strings.Cut(phrase, " ")
			if !strings.EqualFold(t[n].text, first) {
				break
			}
			phrase, n = rest, n+1
		}
		if phrase == "" {
			return n
		}
	}
	return 0
}

func (t tokens) at(phrases ...string) bool { return t.match(phrases...) > 0 }

func (t *tokens) take(phrases ...string) bool {
	n := t.match(phrases...)
	*t = (*t)[n:]
	return n > 0
}

// from returns the tokens from the first of these phrases on, or none.
func (t tokens) from(phrases ...string) tokens {
	for len(t) > 0 && !t.at(phrases...) {
		t = t[1:]
	}
	return t
}

func (t tokens) has(phrases ...string) bool { return len(t.from(phrases...)) > 0 }

func (t *tokens) next() token {
	if len(*t) == 0 {
		return token{}
	}
	first := (*t)[0]
	*t = (*t)[1:]
	return first
}

func (t *tokens) name(schema string) Name {
	first := t.next().text
	if t.take(".") {
		return Name{first, t.next().text}
	}
	return Name{schema, first}
}

// list splits at the commas that are outside parentheses.
func (t tokens) list() (items []tokens) {
	depth, start := 0, 0
	for i := range t {
		if depth += t[i].nesting(); depth == 0 && t[i] == (token{symbol, ","}) {
			items, start = append(items, t[start:i]), i+1
		}
	}
	return append(items, t[start:])
}

// group takes what is in parentheses, if they come next.
func (t *tokens) group() (inner tokens, ok bool) {
	if !t.take("(") {
		return nil, false
	}
	depth := 1
	end := slices.IndexFunc(*t, func(next token) bool {
		depth += next.nesting()
		return depth == 0
	})
	if end < 0 {
		return nil, false
	}
	inner, *t = (*t)[:end], (*t)[end+1:]
	return inner, true
}

func (t token) nesting() int {
	switch t {
	case token{symbol, "("}:
		return 1
	case token{symbol, ")"}:
		return -1
	}
	return 0
}
