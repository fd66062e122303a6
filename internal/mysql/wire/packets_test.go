package wire

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func packet(size int) []byte {
	return append([]byte{byte(size), byte(size >> 8), byte(size >> 16), 0}, bytes.Repeat([]byte{7}, size)...)
}

func TestPayloadsAcrossPacketsAndPastTheLimit(t *testing.T) {
	full := packet(fullPayload)
	packets := NewPackets(bytes.NewReader(bytes.Join([][]byte{full, packet(0), full, full, packet(5), packet(3)}, nil)))
	for _, want := range []struct {
		size int
		cut  bool
	}{{fullPayload, false}, {fullPayload, true}, {3, false}} {
		payload, cut, err := packets.Next(fullPayload + 10)
		require.NoError(t, err)
		require.Equal(t, want.size, bytes.Count(payload, []byte{7}))
		require.Equal(t, want.cut, cut)
	}
}

func FuzzPackets(f *testing.F) {
	f.Add(append(packet(3), packet(1)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		for packets := NewPackets(bytes.NewReader(data)); ; {
			payload, _, err := packets.Next(1 << 20)
			if err != nil {
				return
			}
			require.NotEmpty(t, payload)
			require.True(t, bytes.Contains(data, payload))
		}
	})
}
