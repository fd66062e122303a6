package jsonb

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// sample is {"a": [1, "x"]}.
var sample = []byte{smallObject, 1, 0, 24, 0, 11, 0, 1, 0, smallArray, 12, 0, 'a', 2, 0, 12, 0, int16Value, 1, 0, stringValue, 10, 0, 1, 'x'}

func diff(operation byte, path string, operand ...byte) []byte {
	out := append([]byte{operation, byte(len(path))}, path...)
	if operation == remove {
		return out
	}
	return append(append(out, byte(len(operand))), operand...)
}

func TestDiffs(t *testing.T) {
	for want, diffs := range map[string][]byte{
		`{"a": [1, "x"]}`:              nil,
		`{"a": [true, "x"]}`:           diff(replace, "$.a[0]", literal, 1),
		`{"a": [1]}`:                   diff(remove, `$."a"[last]`),
		`{"a": [1, null, "x"]}`:        diff(insert, "$.a[1]", literal, 0),
		`{"B": 2, "a": [1, "x"]}`:      diff(insert, "$.B", int16Value, 2, 0),
		`{"a": [1, "x"], "A B": true}`: diff(insert, `$."A B"`, literal, 1),
	} {
		text, err := AppendPatched(nil, sample, diffs)
		require.NoError(t, err)
		require.Equal(t, want, string(text))
	}
	_, err := AppendPatched(nil, sample, diff(remove, "$.b"))
	require.ErrorIs(t, err, errPath)
}

func FuzzDocument(f *testing.F) {
	f.Add(sample, diff(replace, "$.a[0]", literal, 1))
	f.Add([]byte{opaqueValue, 246, 4, 3, 2, 0x81, 50}, []byte{})
	f.Fuzz(func(t *testing.T, document, diffs []byte) {
		text, err := AppendText(nil, document)
		require.Less(t, len(text), 4*maxGrowth*(len(document)+32))
		if patched, patchErr := AppendPatched(nil, document, diffs); len(diffs) == 0 && err == nil {
			require.NoError(t, patchErr)
			require.Equal(t, text, patched)
		}
	})
}
