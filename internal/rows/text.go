package rows

import (
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/lakefeed/lakefeed/manifest"
)

const secondsPerDay = 24 * 60 * 60

// AppendText appends a cell as text. Hashed columns are digests of this text, so it never changes.
func AppendText(dst []byte, t manifest.Type, cell Cell) []byte {
	value := cell.Value
	switch {
	case cell.State != Present:
		return append(dst, "NULL"...)
	case t.List:
		return appendListText(dst, t.Element(), value)
	}
	switch t.Kind {
	case manifest.Boolean:
		return strconv.AppendBool(dst, value[0] != 0)
	case manifest.Int, manifest.Bigint:
		return strconv.AppendInt(dst, Integer(value), 10)
	case manifest.Decimal:
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil)
		return append(dst, new(big.Rat).SetFrac(DecimalUnscaled(value), divisor).FloatString(int(t.Scale))...)
	case manifest.Float:
		return strconv.AppendFloat(dst, float64(math.Float32frombits(uint32(Integer(value)))), 'g', -1, 32)
	case manifest.Double:
		return strconv.AppendFloat(dst, math.Float64frombits(uint64(Integer(value))), 'g', -1, 64)
	case manifest.Date:
		return time.Unix(Integer(value)*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
	case manifest.Timestamp, manifest.Timestamptz:
		return time.UnixMicro(Integer(value)).UTC().AppendFormat(dst, "2006-01-02 15:04:05.000000")
	case manifest.Binary:
		return hex.AppendEncode(dst, value)
	default:
		return append(dst, value...)
	}
}

func appendListText(dst []byte, element manifest.Type, list Row) []byte {
	dst = append(dst, '[')
	for i, cell := range list.Cells(nil) {
		if i > 0 {
			dst = append(dst, ',')
		}
		if element.Kind == manifest.String && cell.State == Present {
			dst = strconv.AppendQuoteToASCII(dst, string(cell.Value))
		} else {
			dst = AppendText(dst, element, cell)
		}
	}
	return append(dst, ']')
}
