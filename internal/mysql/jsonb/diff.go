package jsonb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/lakefeed/lakefeed/internal/mysql/wire"
)

// The operations of a diff.
const (
	replace = iota
	insert
	remove
)

var errPath = errors.New("a partial JSON update does not fit its document")

// node is a value whose containers are taken apart only along the paths that change.
type node struct {
	key      []byte
	value    value
	open     bool
	children []*node
}

// AppendPatched prints a document after the diffs of a partial update, each of which is an operation, a path and,
// unless it removes, a document.
func AppendPatched(dst, document, diffs []byte) ([]byte, error) {
	top := &node{value: root(document)}
	for r := (wire.Reader{Rest: diffs}); len(r.Rest) > 0; {
		operation, path := r.Int(1), r.Counted()
		var operand []byte
		if operation != remove {
			operand = r.Counted()
		}
		path, rooted := bytes.CutPrefix(path, []byte("$"))
		if r.Err() != nil || !rooted || operation > remove {
			return dst, wire.ErrMalformed
		}
		if err := top.apply(operation, path, root(operand)); err != nil {
			return dst, err
		}
	}
	return top.appendText(dst, 0, len(dst)+maxGrowth*(len(document)+len(diffs)+1))
}

func (n *node) apply(operation int, path []byte, operand value) error {
	for len(path) > 0 {
		if err := n.expand(); err != nil {
			return err
		}
		step, err := n.locate(path)
		if err != nil {
			return err
		}
		path = path[step.length:]
		switch {
		case len(path) == 0 && operation == insert && (!step.found || !n.isObject()):
			n.children = slices.Insert(n.children, step.index, &node{key: step.key, value: operand})
			return nil
		case !step.found:
			return errPath
		case len(path) == 0 && operation == remove:
			n.children = slices.Delete(n.children, step.index, step.index+1)
			return nil
		}
		n = n.children[step.index]
	}
	*n = node{key: n.key, value: operand}
	return nil
}

func (n *node) isObject() bool { return n.value.kind <= largeObject }

func (n *node) expand() error {
	if n.open {
		return nil
	}
	c, err := n.value.container()
	for i := 0; i < c.count && err == nil; i++ {
		child := new(node)
		child.key, child.value, err = c.entry(i)
		n.children = append(n.children, child)
	}
	n.open = true
	return err
}

// step is where the first leg of a path is, or would be inserted, among a node's children.
type step struct {
	length, index int
	key           []byte
	found         bool
}

var leg = regexp.MustCompile(`^(?:\.("(?:[^"\\]|\\.)*")|\.([^.\["]+)|\[(last-?)?(\d*)\])`)

func (n *node) locate(path []byte) (step, error) {
	match := leg.FindSubmatch(path)
	if match == nil || (path[0] == '.') != n.isObject() {
		return step{}, errPath
	}
	s := step{length: len(match[0]), key: match[2]}
	if !n.isObject() {
		index, err := strconv.Atoi("0" + string(match[4]))
		if err != nil {
			return s, errPath
		}
		if match[3] != nil {
			index = len(n.children) - 1 - index
		}
		s.index, s.found = min(max(index, 0), len(n.children)), index >= 0 && index < len(n.children)
		return s, nil
	}
	if match[1] != nil {
		var key string
		if json.Unmarshal(match[1], &key) != nil {
			return s, errPath
		}
		s.key = []byte(key)
	}
	s.index, s.found = slices.BinarySearchFunc(n.children, s.key, func(child *node, key []byte) int {
		return cmp.Or(cmp.Compare(len(child.key), len(key)), bytes.Compare(child.key, key))
	})
	return s, nil
}

func (n *node) appendText(dst []byte, depth, limit int) (_ []byte, err error) {
	if !n.open {
		return n.value.appendText(dst, depth, limit)
	}
	dst = append(dst, brackets(n.isObject())[0])
	for i, child := range n.children {
		if dst, err = child.appendText(appendLead(dst, i, n.isObject(), child.key), depth+1, limit); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets(n.isObject())[1]), nil
}
