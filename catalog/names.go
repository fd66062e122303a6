// Package catalog describes a lake's tables to query engines, as Iceberg metadata and as Glue tables.
//
// Both are derived from the manifest alone, and neither holds anything that the lake depends on.
package catalog

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"

	"github.com/lakefeed/lakefeed/internal/problem"
	"github.com/lakefeed/lakefeed/manifest"
)

// maxGlueText is Glue's limit in bytes for a name or a column's comment.
const maxGlueText = 255

// TableName is a table's name in Glue, which leaves room for manifest.FeedSuffix.
func TableName(schema, table, defaultSchema string) string {
	if schema != defaultSchema {
		table = schema + "_" + table
	}
	return fold(table, maxGlueText-len(manifest.FeedSuffix))
}

// ColumnName is a column's name in an Iceberg table, whose readers find it in the files by field id.
func ColumnName(name string) string { return fold(name, maxGlueText) }

// CheckColumns reports two columns that fold to one name.
func CheckColumns(s *manifest.Schema) error {
	seen := make(map[string]string, len(s.Columns))
	for _, column := range s.Columns {
		folded := ColumnName(column.Name)
		if other, taken := seen[folded]; taken {
			return problem.New("the columns %q and %q would both be named %s in Glue", other, column.Name, folded).
				WithTry("rename one of them, or exclude one under tables.columns")
		}
		seen[folded] = column.Name
	}
	return nil
}

// fold gives a name of a-z, 0-9 and _. Latin letters lose their accents, and other scripts are spelled as code
// points. Dashboards depend on these names, so the rule never changes.
func fold(name string, limit int) string {
	if name != "" && len(name) <= limit && !strings.ContainsFunc(name, needsFolding) {
		return name
	}
	var folded []byte
	for _, r := range lowerCase(name) {
		base, _ := utf8.DecodeRuneInString(norm.NFD.String(string(r)))
		switch {
		case !needsFolding(base):
			folded = append(folded, byte(base))
		case r == 'ß':
			folded = append(folded, "ss"...)
		case r < utf8.RuneSelf:
			folded = append(folded, '_')
		default:
			folded = fmt.Appendf(folded, "u%04x", r)
		}
	}
	if len(folded) == 0 || len(folded) > limit {
		suffix := "_" + manifest.Hash([]byte(name))[:8]
		return fmt.Sprintf("%.*s%s", limit-len(suffix), folded, suffix)
	}
	return string(folded)
}

func needsFolding(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' }

// lowerCase follows Unicode's full rules, as the Java readers do. strings.ToLower differs for İ and a final Σ.
func lowerCase(name string) string {
	if !strings.ContainsFunc(name, needsFolding) {
		return name
	}
	return cases.Lower(language.Und).String(name)
}

// oneLine fits text to Glue's rule for names and comments.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if r < ' ' || r == 0xFFFE || r == 0xFFFF {
			return ' '
		}
		return r
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), maxGlueText)], "")
}
