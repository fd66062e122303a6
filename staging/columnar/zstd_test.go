package columnar

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

func TestLiteralFramesDecodeWhateverTheirBlocksHold(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	r := rand.New(rand.NewPCG(1, 9))
	for _, size := range []int{minSampledBytes, 128<<10 - 1, 128 << 10, 128<<10 + 1, 256 << 10, 300_007, maxSampledBytes} {
		for range 6 {
			// Each stretch has one symbol, a few or all, which makes blocks of every kind.
			var content []byte
			for len(content) < size {
				symbols := []int{1, 2, 16, 250, 256}[r.IntN(5)]
				for range min(size-len(content), 1+r.IntN(size)) {
					content = append(content, byte(r.IntN(symbols)))
				}
			}
			frame, err := appendLiteralFrame(nil, content)
			require.NoError(t, err)
			decoded, err := decoder.DecodeAll(frame, nil)
			require.NoError(t, err)
			require.True(t, bytes.Equal(content, decoded))
		}
	}
}

func TestOnlyPagesWithoutRepeatsSkipTheSearch(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 9))
	for name, c := range map[string]struct {
		value    func(i int) string
		literals bool
	}{
		"hashes":          {func(int) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }, true},
		"repeated hashes": {func(i int) string { return fmt.Sprintf("%032x", rand.NewPCG(uint64(i/3), 1).Uint64()) }, false},
		"sentences":       {func(i int) string { return fmt.Sprint("The parcel was left at door ", i) }, false},
		"noise":           {func(int) string { return string([]byte{byte(r.Uint32())}) }, false},
	} {
		var page []byte
		for i := 0; len(page) < pageBytes; i++ {
			page = append(page, c.value(i)...)
		}
		literals, err := appendLiteralFrame(nil, page)
		require.NoError(t, err)
		encoded, err := codecs["zstd"].Encode(nil, page)
		require.NoError(t, err)
		require.Equal(t, c.literals, bytes.Equal(literals, encoded), name)
	}
}
