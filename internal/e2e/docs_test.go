package e2e

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/internal/config"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	// commandLine ends where the shell would take over.
	commandLine   = regexp.MustCompile(`(?m)^ *(?:\$ )?(?:\S*bin/)?lakefeed ([^|>#&;\n]*)`)
	configSection = regexp.MustCompile(`(?m)^(source|storage|replication|flush|state|tables|profiles|catalog|changes|monitor):`)
	variable      = regexp.MustCompile(`\$\{(\w+)\}`)
	makeTarget    = regexp.MustCompile("(?m)(?:^|`|\\$ )make ([a-z-]+)(?:$|`| +#)")
)

// manual has the text of each page.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, path := range append(must(filepath.Glob(moduleRoot+"/docs/*.md"))(t), moduleRoot+"/README.md") {
		pages[filepath.Base(path)] = readText(t, path)
	}
	return pages
}

// examples has the page of each code block in one of the languages.
func examples(t *testing.T, languages ...string) map[string]string {
	found := map[string]string{}
	for page, text := range manual(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			if slices.Contains(languages, block[1]) {
				found[block[2]] = page
			}
		}
	}
	return found
}

// The examples name servers that do not exist, so they are read and not run.
func TestTheDocsConfigurationsAreValid(t *testing.T) {
	t.Parallel()
	count := 0
	for text, page := range examples(t, "yaml", "yml") {
		if !configSection.MatchString(text) {
			continue
		}
		count++
		text = variable.ReplaceAllStringFunc(text, func(name string) string {
			if strings.Contains(name, "URL") {
				return map[bool]string{true: "mysql", false: "postgresql"}[strings.Contains(text, "mysql:")] + "://cdc@db/app"
			}
			return hashKey
		})
		_, err := config.Parse(page, []byte(text), 0)
		assert.NoError(t, err, text)
	}
	require.NotZero(t, count)
}

func TestTheDocsMakeTargetsExist(t *testing.T) {
	t.Parallel()
	makefile := readText(t, moduleRoot+"/Makefile")
	for page, text := range manual(t) {
		for _, match := range makeTarget.FindAllStringSubmatch(text, -1) {
			assert.Contains(t, makefile, "\n"+match[1]+":", "%s has: make %s", page, match[1])
		}
	}
}

// localised is a documented command without the places that it names, and on the shop's table.
func localised(line string) string {
	var args []string
	for words := strings.Fields(line); len(words) > 0; words = words[1:] {
		switch word := words[0]; {
		case slices.Contains([]string{"--config", "-c", "--source", "--to", "--glue"}, word):
			words = words[min(1, len(words)-1):]
		case word == "--config-out":
			args, words = append(args, word, "written.yml"), words[1:]
		case word == "--from":
			// No position of an example exists here, so only the flag is checked.
			args, words = append(args, word, "0/0", "--help"), words[1:]
		case len(args) > 0 && (args[0] == "resync" || args[0] == "verify") && !strings.HasPrefix(word, "-"):
			args = append(args, "public.orders")
		default:
			args = append(args, word)
		}
	}
	return strings.Join(slices.Compact(args), " ")
}

func TestTheDocsCommandsRun(t *testing.T) {
	t.Parallel()
	commands := map[string]bool{}
	for text := range examples(t, "sh", "bash", "shell", "console") {
		for _, match := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
			commands[localised(match[1])] = true
		}
	}
	require.NotEmpty(t, commands)
	for _, command := range slices.Sorted(maps.Keys(commands)) {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			args := strings.Fields(command)
			require.NotContains(t, command, "://", "the command would leave this machine")
			l := newLake(newPostgres(t).createShop()).onAWS()
			if !slices.Contains([]string{"init", "start", "snapshot", "discover", "preflight"}, args[0]) {
				l.run("init")
			}
			if args[0] != "start" || slices.Contains(args, "--once") || slices.Contains(args, "--help") {
				l.run(args...)
				return
			}
			writer := l.spawn(args...)
			l.awaitExact()
			writer.stop()
		})
	}
}
