package oracle

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const (
	dateLayout      = "2006-01-02"
	timestampLayout = "2006-01-02 15:04:05.999999"
)

func floatCell(f float64, bits int) string { return strconv.FormatFloat(f, 'g', -1, bits) }
func dateCell(days int64) string           { return time.Unix(days*86400, 0).UTC().Format(dateLayout) }
func timestampCell(micros int64) string    { return time.UnixMicro(micros).UTC().Format(timestampLayout) }
func binaryCell(b []byte) string           { return "0x" + hex.EncodeToString(b) }
func listCell(elements []string) string    { return "[" + strings.Join(elements, ", ") + "]" }

func decimalCell(unscaled *big.Int, scale int) string {
	return new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
}

func decimalType(precision, scale int) string { return fmt.Sprintf("decimal(%d,%d)", precision, scale) }
func listType(element string) string          { return "list<" + element + ">" }

func decimalScale(lakeType string) (scale int, ok bool) {
	_, err := fmt.Sscanf(lakeType, "decimal(%d,%d)", new(int), &scale)
	return scale, err == nil
}

func elementType(lakeType string) (string, bool) {
	element, ok := strings.CutPrefix(lakeType, "list<")
	return strings.TrimSuffix(element, ">"), ok
}

// parseCell turns the usual SQL spelling of a value into a cell. Binary values come as their bytes.
func parseCell(lakeType, text string) (string, error) {
	switch lakeType {
	case "string":
		return strconv.Quote(text), nil
	case "binary":
		return binaryCell([]byte(text)), nil
	case "boolean":
		b, err := strconv.ParseBool(text)
		return strconv.FormatBool(b), err
	case "int", "bigint":
		n, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(n, 10), err
	case "float":
		f, err := strconv.ParseFloat(text, 64)
		return floatCell(float64(float32(f)), 32), err
	case "double":
		f, err := strconv.ParseFloat(text, 64)
		return floatCell(f, 64), err
	case "date":
		return parseTime(dateLayout, text)
	case "timestamp", "timestamptz":
		return parseTime(timestampLayout, strings.TrimSuffix(strings.TrimSuffix(text, "+00"), " UTC"))
	}
	scale, isDecimal := decimalScale(lakeType)
	if !isDecimal {
		return "", fmt.Errorf("unknown type %s", lakeType)
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return "", fmt.Errorf("%q is no %s", text, lakeType)
	}
	return number.FloatString(scale), nil
}

// parseTime gives infinities and MySQL's zero date their documented forms.
func parseTime(layout, text string) (string, error) {
	switch {
	case text == "infinity":
		return time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC).Format(layout), nil
	case text == "-infinity":
		return time.Time{}.Format(layout), nil
	case strings.Trim(text, "0-:. ") == "":
		return Null, nil
	}
	t, err := time.Parse(layout, text)
	return t.Format(layout), err
}
