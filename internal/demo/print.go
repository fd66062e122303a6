package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/parquet-go/parquet-go"
	"github.com/shopspring/decimal"
)

// printParquet prints the small files that match a pattern as one table.
func printParquet(w io.Writer, pattern string) error {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		return fmt.Errorf("no file matches %s", pattern)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, path := range paths {
		lines, err := readLines(path)
		if err != nil {
			return err
		}
		if i > 0 {
			lines = lines[1:]
		}
		for _, cells := range lines {
			_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports errors
		}
	}
	return table.Flush()
}

// readLines returns the column names and then the rows.
func readLines(path string) ([][]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	columns := file.Metadata().Schema[1:]
	lines := make([][]string, 1)
	for _, column := range columns {
		lines[0] = append(lines[0], column.Name)
	}
	reader := parquet.NewReader(file)
	for row := make([]parquet.Row, 1); ; {
		n, err := reader.ReadRows(row)
		if n == 1 {
			lines = append(lines, formatRow(file.Schema(), row[0]))
		}
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func formatRow(schema *parquet.Schema, row parquet.Row) []string {
	cells := make([]string, len(row))
	for i, value := range row {
		cells[i] = value.String()
		var precision, scale int32
		if n, _ := fmt.Sscanf(schema.Fields()[i].Type().String(), "DECIMAL(%d,%d)", &precision, &scale); n == 2 {
			cells[i] = decimal.New(value.Int64(), -scale).StringFixed(scale)
		}
	}
	return cells
}
