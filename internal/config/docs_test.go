package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	yamlBlock     = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	configMapFile = regexp.MustCompile(`(?m)^  lakefeed\.yml: \|\n((?:    .*\n)+)`)
)

func TestEveryExampleInTheDocsLoads(t *testing.T) {
	var examples int
	for pattern, example := range map[string]*regexp.Regexp{
		"README.md": yamlBlock, "docs/*.md": yamlBlock, "docs/deploy/*.md": yamlBlock, "docs/deploy/*.yaml": configMapFile,
	} {
		paths, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		for _, path := range paths {
			page, err := os.ReadFile(path)
			require.NoError(t, err)
			for _, span := range example.FindAllSubmatchIndex(page, -1) {
				examples++
				// Blank lines in front make errors name the page's own line.
				text := strings.Repeat("\n", strings.Count(string(page[:span[2]]), "\n")) + string(page[span[2]:span[3]])
				setVariablesOf(t, text)
				_, err := Parse(path, []byte(text), AllSections&^(SourceSection|StorageSection))
				assert.NoError(t, err)
			}
		}
	}
	assert.GreaterOrEqual(t, examples, 8)
}

func setVariablesOf(t *testing.T, text string) {
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		switch name := match[1]; {
		case strings.HasSuffix(name, "URL") && strings.Contains(text, "mysql:"):
			t.Setenv(name, "mysql://db/app")
		case strings.HasSuffix(name, "URL"):
			t.Setenv(name, "postgresql://db/app")
		case name != "":
			t.Setenv(name, "example")
		}
	}
}

// An unknown key's error lists the keys of its section.
func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	for _, section := range sections {
		text := section.key + ": {zzzzzz: 1}"
		if section.id == SourceSection {
			text = "source: {postgres: {zzzzzz: 1}}"
		}
		_, err := Parse("f.yml", []byte(text), 0)
		require.Error(t, err)
		_, keys, found := strings.Cut(err.Error(), "Try: one of ")
		require.True(t, found)
		_, chapter, _ := strings.Cut(string(page), "\n## "+section.key+"\n")
		chapter, _, _ = strings.Cut(chapter, "\n## ")
		for key := range strings.SplitSeq(keys, ", ") {
			assert.Contains(t, chapter, "`"+key+"`", section.key)
		}
	}
}
