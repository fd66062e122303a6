package config

import (
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var errUnset = errors.New("is not set")

// reference matches ${NAME}, the escape $${, and a ${ that begins neither.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// quoter adapts a variable's content to the text before and after its reference.
type quoter func(before, content, after string) string

func verbatim(_, content, _ string) string { return content }

// expand replaces the references in a scalar. The YAML is parsed by then, so a variable's content stays text.
func (v value) expand(quote quoter) string {
	template := v.node.Value
	var out strings.Builder
	done := 0
	for _, match := range reference.FindAllStringSubmatchIndex(template, -1) {
		start, end := match[0], match[1]
		out.WriteString(template[done:start])
		done = end
		switch {
		case template[start:end] == "$${":
			out.WriteString("${")
		case match[2] < 0:
			v.reject("has a ${ that does not begin a variable", "${NAME} with letters, digits and _, or $${ for a literal ${")
		default:
			name := template[match[2]:match[3]]
			content, set := os.LookupEnv(name)
			if !set {
				v.fail("uses the variable %s, which %w", name, errUnset).Try = "export " + name + "=..."
			}
			out.WriteString(quote(template[:start], content, template[end:]))
		}
	}
	return out.String() + template[done:]
}

var (
	beforeCredentials = regexp.MustCompile(`^\w+://[^/?@]*$`)
	afterCredentials  = regexp.MustCompile(`^[^/?]*@`)
	beforeParameter   = regexp.MustCompile(`[?&]\w*password=$`)
	validCredentials  = regexp.MustCompile(`^([\w.~!$&'()*+,;=:-]|%[[:xdigit:]]{2})*$`)
)

// quoteInURL percent-encodes a user name or password. One that is valid in a URL as it stands is left alone, since
// its owner may have encoded it already.
func quoteInURL(before, content, after string) string {
	encoded := strings.ReplaceAll(url.QueryEscape(content), "+", "%20")
	switch {
	case beforeParameter.MatchString(before):
		return encoded
	case beforeCredentials.MatchString(before) && afterCredentials.MatchString(after) && !validCredentials.MatchString(content):
		// One variable may hold both, as user:password.
		return strings.ReplaceAll(encoded, "%3A", ":")
	default:
		return content
	}
}
