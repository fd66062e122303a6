package statement

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/lakefeed/lakefeed/internal/mysql/column"
)

// Definition is a plain column: one that is not generated, counted up or a key.
type Definition struct {
	// Type is spelled as column.Normalize gives it.
	Type string
	// Charset is empty for the table's own.
	Charset string
	// NotNull and Null repeat the statement, which may say neither.
	NotNull, Null bool
	// Default is nil for none or null, unless the default is Computed.
	Default  *column.Constant
	Computed bool
	Comment  string
	First    bool
	After    string
}

func definition(t tokens) (_ *Definition, understood bool) {
	d := new(Definition)
	d.Type, understood = columnType(&t)
	for understood && len(t) > 0 {
		understood = d.attribute(&t)
	}
	return d, understood
}

func (d *Definition) attribute(t *tokens) bool {
	switch {
	case t.take("NOT NULL"):
		d.NotNull, d.Null = true, false
	case t.take("NULL"):
		d.NotNull, d.Null = false, true
	case t.take("DEFAULT NULL"):
		d.Default = nil
	case t.take("DEFAULT"):
		if d.Default = constant(t); d.Default == nil {
			d.Computed = true
			return skipExpression(t)
		}
	case t.take("ON UPDATE"):
		return skipExpression(t)
	case t.take("CHARACTER SET", "CHARSET"):
		d.Charset = strings.ToLower(t.next().text)
	case t.take("COLLATE"):
		charset, _, _ := strings.Cut(strings.ToLower(t.next().text), "_")
		d.Charset = cmp.Or(d.Charset, charset)
	case t.take("COMMENT"):
		d.Comment = t.next().text
	case t.take("FIRST"):
		d.First = true
	case t.take("AFTER"):
		d.After = t.next().text
	default:
		return t.take("VISIBLE", "INVISIBLE", "UNIQUE KEY", "UNIQUE")
	}
	return true
}

func skipExpression(t *tokens) bool {
	named := t.take("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP")
	_, grouped := t.group()
	return named || grouped
}

func constant(t *tokens) *column.Constant {
	rest := *t
	found := new(column.Constant)
	switch {
	case rest.take("TRUE"):
		*found = column.Constant{Text: "1", Kind: column.Number}
	case rest.take("FALSE"):
		*found = column.Constant{Text: "0", Kind: column.Number}
	case rest.take("b"):
		n, err := strconv.ParseUint(rest.next().text, 2, 64)
		if err != nil {
			return nil
		}
		*found = column.Constant{Text: strconv.FormatUint(n, 10), Kind: column.Bits}
	case len(rest) > 0 && rest[0].kind == quotedText:
		*found = column.Constant{Text: rest.next().text, Kind: column.Quoted}
	default:
		found.Kind = column.Number
		if rest.take("-") {
			found.Text = "-"
		}
		digits := rest.next()
		if !digits.isNumber() {
			return nil
		}
		if found.Text += digits.text; rest.take(".") {
			found.Text += "." + rest.next().text
		}
	}
	*t = rest
	return found
}

func (t token) isNumber() bool { return t.kind == word && strings.Trim(t.text, "0123456789") == "" }

var (
	typeAliases = map[string]string{
		"integer": "int", "numeric": "decimal", "dec": "decimal", "fixed": "decimal", "bool": "tinyint(1)", "boolean": "tinyint(1)",
	}
	// printedTypes has the types that the server prints with other arguments than they were given.
	printedTypes = map[string]string{
		"decimal": "decimal(10,0)", "char": "char(1)", "binary": "binary(1)", "bit": "bit(1)",
		"datetime(0)": "datetime", "timestamp(0)": "timestamp", "time(0)": "time",
	}
	labelEscaper = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`)
)

func columnType(t *tokens) (_ string, understood bool) {
	base := strings.ToLower(t.next().text)
	base = cmp.Or(typeAliases[base], base)
	t.take("PRECISION")
	text := base
	if inner, ok := t.group(); ok {
		var arguments []string
		for _, item := range inner.list() {
			switch argument := item.next(); {
			case len(item) == 0 && argument.kind == quotedText:
				arguments = append(arguments, "'"+labelEscaper.Replace(strings.TrimRight(argument.text, " "))+"'")
			case len(item) == 0 && argument.isNumber():
				arguments = append(arguments, argument.text)
			default:
				return "", false
			}
		}
		if base == "decimal" && len(arguments) == 1 {
			arguments = append(arguments, "0")
		}
		// With one argument these only choose among other types.
		if base == "text" || base == "blob" || base == "float" && len(arguments) == 1 {
			return "", false
		}
		text += "(" + strings.Join(arguments, ",") + ")"
	}
	text = cmp.Or(printedTypes[text], text)
	if t.take("SIGNED"); t.take("UNSIGNED") {
		text += " unsigned"
	}
	text = column.Normalize(text)
	_, err := column.Parse(text)
	return text, err == nil && base != "vector"
}
