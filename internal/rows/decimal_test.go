package rows

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakefeed/lakefeed/manifest"
)

func TestADecimalIsHeldExactlyOrRefused(t *testing.T) {
	power := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
	for seed := range uint64(10_000) {
		random := rand.New(rand.NewPCG(seed, 0))
		digits := func(n int) string {
			alphabet, text := []string{"0", "9", "0123456789"}[random.IntN(3)], make([]byte, n)
			for i := range text {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			return string(text)
		}
		precision := 1 + random.IntN(manifest.MaxPrecision)
		scale := random.IntN(precision + 1)
		text := []string{"0", "-0"}[random.IntN(2)] + digits(random.IntN(precision-scale+3))
		if fraction := digits(random.IntN(scale + 3)); fraction != "" {
			text += "." + fraction
		}
		value, _ := new(big.Rat).SetString(text)
		unscaled := new(big.Rat).Mul(value, new(big.Rat).SetInt(power(scale)))

		decimal := manifest.DecimalType(precision, scale)
		row, ok := AppendDecimalText(nil, decimal, text)
		require.Equal(t, unscaled.IsInt() && unscaled.Num().CmpAbs(power(precision)) < 0, ok, "%s as %s", text, decimal)
		if !ok {
			require.Empty(t, row)
			continue
		}
		cell, _ := row.Next()
		require.Len(t, cell.Value, decimal.Width())
		require.Equal(t, unscaled.Num().String(), DecimalUnscaled(cell.Value).String(), "%s as %s", text, decimal)
		require.Equal(t, value.FloatString(scale), string(AppendText(nil, decimal, cell)))
	}
}

func TestOtherTextIsNoDecimal(t *testing.T) {
	const twoToThe128 = "340282366920938463463374607431768211456"
	for _, text := range []string{"", "-", "NaN", "1e3", "+1", "--1", " 1", "1.0.0", twoToThe128, strings.Repeat("9", 80)} {
		_, ok := AppendDecimalText(nil, manifest.DecimalType(38, 0), text)
		assert.False(t, ok, text)
	}
}
