package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

var shapeCommands = []string{"init", "snapshot", "start", "verify", "compact"}

func isShape(r result) bool {
	return suiteOf(r.Scenario) == usualShapes || suiteOf(r.Scenario) == tenfoldShapes
}

// printMatrices prints a table for each size and database, with a row for each shape and place.
func printMatrices(to io.Writer, results []result) {
	var heading string
	for len(results) > 0 {
		scenario := results[0].Scenario
		end := slices.IndexFunc(results, func(r result) bool { return r.Scenario != scenario })
		if end < 0 {
			end = len(results)
		}
		slash := strings.LastIndex(scenario, "/")
		if scenario[:slash] != heading {
			heading = scenario[:slash]
			_, _ = fmt.Fprintf(to, "\n### %s\n\n| Shape | Floors s | `%s` | MB |\n|---|--:|%s--:|\n",
				heading, strings.Join(shapeCommands, "` | `"), strings.Repeat("---|", len(shapeCommands)))
		}
		for _, place := range []string{localPlace, farPlace} {
			if row := matrixRow(results[:end], place); row != "" {
				_, _ = fmt.Fprintf(to, "| %s, %s | %s |\n", scenario[slash+1:], place, row)
			}
		}
		results = results[end:]
	}
}

// matrixRow is empty if the place was not measured.
func matrixRow(results []result, place string) string {
	var floors, cells []string
	var output int64
	for _, command := range shapeCommands {
		i := slices.IndexFunc(results, func(r result) bool { return r.Case == place+" "+command })
		if i < 0 {
			return ""
		}
		r := results[i]
		if r.Error != "" {
			cells = append(cells, "**failed**")
			continue
		}
		cells = append(cells, matrixCell(r))
		if command == "init" || command == "start" || command == "verify" {
			floors = append(floors, number(r.Checks[0].Base.Wall))
		}
		if command == "init" {
			output = r.Usage.Output
		}
	}
	return strings.Join(slices.Concat([]string{strings.Join(floors, ", ")}, cells, []string{cell(float64(output) / 1e6)}), " | ")
}

// matrixCell has the ratio to the floor, any other figure that is a target or misses one, and the usage.
func matrixCell(r result) string {
	var figures []string
	for i, c := range r.Checks {
		text := number(c.Value) + c.Unit
		switch {
		case i == 0:
		case c.What == usualSize, c.What == "ADBC", c.missed():
			text += " " + c.What
		default:
			continue
		}
		if c.missed() {
			text = "**" + text + "**"
		}
		figures = append(figures, text)
	}
	u := r.Usage
	return fmt.Sprintf("%s<br>%s / %s + %.2f / %.0f", strings.Join(figures, ", "), number(u.Wall), number(u.CPU), u.Others, float64(u.Peak)/mib)
}
