package config

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/gobwas/glob"
)

//go:embed starter.yml.tmpl
var starterText string

var starter = template.Must(template.New("starter").Funcs(template.FuncMap{"yaml": flowYAML}).Parse(starterText))

// Starter writes a commented file with c's source, lake and table rules, and with variables in place of its secrets.
// It lists the first of the tables as candidates for exclusion.
func Starter(c *Config, tables []string) ([]byte, error) {
	const maxListed = 100
	policy := map[string]string{untagged: "include"}
	if c.Tables.ExcludeUntagged {
		policy[untagged] = "exclude"
	}
	for _, tag := range c.Tables.ExcludedTags {
		policy[tag] = "exclude"
	}
	var candidates []string
	for _, name := range tables[:min(len(tables), maxListed)] {
		candidates = append(candidates, strings.NewReplacer(",", `\,`, " - ", ` \- `).Replace(glob.QuoteMeta(name)))
	}
	var out bytes.Buffer
	err := starter.Execute(&out, struct {
		*Config
		URL        string
		Policy     map[string]string
		Candidates []string
	}{c, strconv.Quote(withoutPasswords(c.Source.URL)), policy, candidates})
	return out.Bytes(), err
}

// flowYAML puts a value on one line, in a form that loads as that value again.
func flowYAML(v any) (string, error) {
	text, err := json.Marshal(v)
	// JSON is YAML, but for the control characters that only YAML forbids or takes for line breaks.
	escaped := controlInYAML.ReplaceAllStringFunc(string(text), func(r string) string {
		return strings.Trim(strconv.QuoteToASCII(r), `"`)
	})
	return strings.ReplaceAll(escaped, "${", "$${"), err
}

var (
	controlInYAML     = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)
	passwordInURL     = regexp.MustCompile(`^(\w+://[^:/?]*:)[^/?]*@`)
	passwordParameter = regexp.MustCompile(`(?i)([?&](\w*password)=)[^&]*`)
	passwordKeyword   = regexp.MustCompile(`(?is)(\b(\w*password)\s*=\s*)('(?:\\.|[^'\\])*'|(?:\\.|\S)*)`)
)

func withoutPasswords(url string) string {
	setting := passwordKeyword
	if !keywordForm.MatchString(url) {
		setting, url = passwordParameter, passwordInURL.ReplaceAllString(url, "${1}$${PASSWORD}@")
	}
	return setting.ReplaceAllStringFunc(url, func(text string) string {
		match := setting.FindStringSubmatch(text)
		return match[1] + "${" + strings.ToUpper(match[2]) + "}"
	})
}
