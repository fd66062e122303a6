package oracle

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/lakefeed/lakefeed/internal/testserver"
)

var trinoTypes = map[string]string{
	"integer": "int", "real": "float", "varchar": "string", "varbinary": "binary",
	"timestamp(6)": "timestamp", "timestamp(6) with time zone": "timestamptz",
}

// QueryTrino returns the answer to a query.
func QueryTrino(trino *testserver.Trino, sql string) (Table, error) {
	result, err := trino.Query(sql)
	if err != nil {
		return Table{}, err
	}
	var table Table
	for _, column := range result.Columns {
		table.Columns = append(table.Columns, Column{column.Name, trinoType(column.Type)})
	}
	for _, values := range result.Data {
		row := make([]string, len(values))
		for i, value := range values {
			if row[i], err = trinoCell(table.Columns[i].Type, value); err != nil {
				return Table{}, err
			}
		}
		table.Rows = append(table.Rows, row)
	}
	return table, nil
}

func trinoType(name string) string {
	if element, ok := strings.CutPrefix(name, "array("); ok {
		return listType(trinoType(strings.TrimSuffix(element, ")")))
	}
	return cmp.Or(trinoTypes[name], strings.ReplaceAll(name, ", ", ","))
}

func trinoCell(lakeType string, value json.RawMessage) (string, error) {
	element, isList := elementType(lakeType)
	switch {
	case string(value) == "null":
		return Null, nil
	case isList:
		var values []json.RawMessage
		err := json.Unmarshal(value, &values)
		cells := make([]string, len(values))
		for i := 0; i < len(values) && err == nil; i++ {
			cells[i], err = trinoCell(element, values[i])
		}
		return listCell(cells), err
	case lakeType == "binary":
		var b []byte
		err := json.Unmarshal(value, &b)
		return binaryCell(b), err
	}
	text := string(value)
	if value[0] == '"' {
		if err := json.Unmarshal(value, &text); err != nil {
			return "", err
		}
	}
	return parseCell(lakeType, text)
}
