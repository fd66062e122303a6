package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/lakefeed/lakefeed/internal/problem"
)

// document is a file that is being read. It keeps its first error, so that readers need not check each step.
type document struct {
	// name is empty when flags stand for the file.
	name string
	root *yaml.Node
	err  error
}

// value is a place in a document. If the document has nothing there, node is nil and line is that of the parent.
type value struct {
	file *document
	path string
	line int
	node *yaml.Node
}

// quotedInYAMLError matches the only part of a syntax error that repeats the file's text, which may be a secret.
var quotedInYAMLError = regexp.MustCompile(`anchor '.*' `)

func parseYAML(name string, text []byte) (value, error) {
	root := value{file: &document{name: name}, line: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var parsed yaml.Node
		err := decoder.Decode(&parsed)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			cause := quotedInYAMLError.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "anchor ")
			return value{}, problem.Usage("%s is not valid YAML: %s", name, cause).
				WithTry(`indent with spaces, and put quotes around values that hold *, ${...}, ": " or " #"`)
		}
		node := resolve(parsed.Content[0])
		if node != nil && root.node != nil {
			return value{}, problem.Usage("%s:%d: a second YAML document begins", name, parsed.Line).
				WithTry("remove the --- line")
		}
		if node != nil {
			root.node, root.file.root = node, node
		}
	}
}

// resolve follows an alias, and gives nil for null.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func mappingNode(keysAndValues ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: keysAndValues}
}

func textMapping(keysAndValues ...string) *yaml.Node {
	mapping := mappingNode()
	for _, text := range keysAndValues {
		mapping.Content = append(mapping.Content, textNode(text))
	}
	return mapping
}

func (v value) set(key string, node *yaml.Node) {
	v.node.Content = append(v.node.Content, textNode(key), node)
}

func (v value) present() bool { return v.node != nil }

// top is the whole document.
func (v value) top() value { return value{file: v.file, line: 1, node: v.file.root} }

// fail records an error at v unless there is an earlier one. The message follows v's path.
func (v value) fail(format string, args ...any) *problem.Error {
	place := fmt.Sprintf("%s:%d: %s", v.file.name, v.line, v.path)
	if v.path == "" {
		place += "the file"
	}
	if v.file.name == "" {
		section, _, _ := strings.Cut(v.path, ".")
		place = fmt.Sprintf("%s (%s)", flagOfSection[section], v.path)
	}
	err := problem.Usage("%s %w", place, fmt.Errorf(format, args...))
	if v.file.err == nil {
		v.file.err = err
	}
	return err
}

// reject is fail with the way out.
func (v value) reject(cause, try string) { v.fail("%s", cause).Try = try }

func (v value) check(err error) {
	if err != nil {
		v.reject("is not usable: "+err.Error(), "")
	}
}

// entry is a key of a mapping with its value.
type entry struct {
	key string
	value
}

func (v value) child(key string, line int, node *yaml.Node) value {
	if maySpillSecret(key) {
		key = "…"
	}
	return value{file: v.file, path: strings.TrimPrefix(v.path+"."+key, "."), line: line, node: node}
}

// entries lists a mapping in the file's order, followed by what it merges with <<.
func (v value) entries() []entry {
	if !v.present() {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		v.reject("must hold keys with values", "key: value, with a space after the colon")
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := pair[0]
		child := v.child(key.Value, key.Line, resolve(pair[1]))
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			child.reject("has a key that is not a name", "quotes around it")
		case repeated:
			child.reject(fmt.Sprintf("is set twice, first on line %d", first), "keep one of the two")
		case key.ShortTag() == "!!merge":
			merged = v.merged(child)
		default:
			own = append(own, entry{key.Value, child})
		}
		lines[key.Value] = key.Line
	}
	for _, e := range merged {
		if _, overridden := lines[e.key]; !overridden {
			lines[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

func (v value) merged(from value) (merged []entry) {
	for _, source := range from.items() {
		// An anchor comes before its aliases, so only a mapping that encloses v could lead back to it.
		if source.present() && encloses(source.node, v.node) {
			from.reject("merges a mapping into itself", "")
			return nil
		}
		source.path = v.path
		merged = append(merged, source.entries()...)
	}
	return merged
}

func encloses(outer, inner *yaml.Node) bool {
	return outer == inner || slices.ContainsFunc(outer.Content, func(n *yaml.Node) bool { return encloses(n, inner) })
}

// items lists a sequence. Anything else counts as a list of one.
func (v value) items() []value {
	if !v.present() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = value{file: v.file, path: v.path, line: node.Line, node: resolve(node)}
	}
	return items
}

func (v value) get(key string) value {
	for _, e := range v.entries() {
		if e.key == key {
			return e.value
		}
	}
	return v.child(key, v.line, nil)
}

// allow rejects any other key of the mapping.
func (v value) allow(keys ...string) {
	for _, e := range v.entries() {
		if !slices.Contains(keys, e.key) {
			e.reject("is an unknown key"+didYouMean(e.key, keys), "one of "+strings.Join(keys, ", "))
		}
	}
}

func didYouMean(word string, known []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", len(word)/3+2
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if len(word) > 3 && (strings.HasPrefix(candidate, word) || strings.HasPrefix(word, candidate)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(word) {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// maySpillSecret reports whether text could be a part of a URL, or of a "key:value" that lacks its space.
func maySpillSecret(text string) bool { return strings.ContainsAny(text, "@:=") }

// shown is the value as the file spells it, and never what a variable holds.
func (v value) shown() string {
	if !v.present() || maySpillSecret(v.node.Value) {
		return "this value"
	}
	return strconv.Quote(v.node.Value)
}
