package oracle

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

// checkStatistics fails if an engine that prunes by a file's bounds or null counts would miss one of its rows.
func checkStatistics(file iceberg.DataFile, table Table, ids []int) error {
	for c, column := range table.Columns {
		lower, hasLower := file.LowerBoundValues()[ids[c]]
		upper, hasUpper := file.UpperBoundValues()[ids[c]]
		low, high := boundCell(column.Type, lower), boundCell(column.Type, upper)
		var nulls int64
		for _, row := range table.Rows {
			switch cell := row[c]; {
			case cell == Null:
				nulls++
			case cell == "NaN":
			case hasLower && compareCells(column.Type, cell, low) < 0, hasUpper && compareCells(column.Type, cell, high) > 0:
				return fmt.Errorf("%s has %.100s in %s, outside its bounds %s and %s", file.FilePath(), cell, column.Name, low, high)
			}
		}
		if listed, ok := file.NullValueCounts()[ids[c]]; ok && listed != nulls {
			return fmt.Errorf("%s has %d nulls in %s, but is listed with %d", file.FilePath(), nulls, column.Name, listed)
		}
	}
	return nil
}

// boundCell decodes Iceberg's single-value serialization.
func boundCell(lakeType string, bound []byte) string {
	var padded [8]byte
	copy(padded[:], bound)
	bits := binary.LittleEndian.Uint64(padded[:])
	switch lakeType {
	case "string":
		return strconv.Quote(string(bound))
	case "boolean":
		return strconv.FormatBool(bits != 0)
	case "int":
		return strconv.Itoa(int(int32(bits)))
	case "bigint":
		return strconv.FormatInt(int64(bits), 10)
	case "float":
		return floatCell(float64(math.Float32frombits(uint32(bits))), 32)
	case "double":
		return floatCell(math.Float64frombits(bits), 64)
	case "date":
		return dateCell(int64(int32(bits)))
	case "timestamp", "timestamptz":
		return timestampCell(int64(bits))
	}
	if scale, isDecimal := decimalScale(lakeType); isDecimal && len(bound) > 0 {
		return decimalCell(twosComplement(bound), scale)
	}
	return binaryCell(bound)
}

func compareCells(lakeType, a, b string) int {
	switch {
	case lakeType == "string":
		return strings.Compare(valueOf(strconv.Unquote(a)), valueOf(strconv.Unquote(b)))
	case lakeType == "int", lakeType == "bigint":
		return cmp.Compare(valueOf(strconv.ParseInt(a, 10, 64)), valueOf(strconv.ParseInt(b, 10, 64)))
	case lakeType == "float", lakeType == "double":
		return cmp.Compare(valueOf(strconv.ParseFloat(a, 64)), valueOf(strconv.ParseFloat(b, 64)))
	case strings.HasPrefix(lakeType, "decimal"):
		return valueOf(new(big.Rat).SetString(a)).Cmp(valueOf(new(big.Rat).SetString(b)))
	}
	return strings.Compare(a, b)
}

// valueOf drops the outcome of parsing a cell, which this package has itself spelled.
func valueOf[V, Outcome any](value V, _ Outcome) V { return value }
