package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// result is one case of a scenario.
type result struct {
	Scenario string  `json:"scenario"`
	Case     string  `json:"case"`
	Scale    float64 `json:"scale"`
	Rounds   int     `json:"rounds"`
	Usage    usage   `json:"usage,omitzero"`
	Checks   []check `json:"checks,omitempty"`
	Error    string  `json:"error,omitempty"`
}

// name tells a case from all others. Each scale has its own.
func (r result) name() string {
	name := r.Scenario + ": " + r.Case
	if r.Scale != 1 {
		name += fmt.Sprintf(" (scale %g)", r.Scale)
	}
	return name
}

func merge(results []result, r result) []result {
	if i := slices.IndexFunc(results, func(old result) bool { return old.name() == r.name() }); i >= 0 {
		results[i] = r
		return results
	}
	return append(results, r)
}

func readResults(path string) (results []result, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

func writeResults(path string, results []result) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(results, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func report(path, plotPath string) error {
	if path == "" {
		return errors.New("-report needs -out")
	}
	results, err := readResults(path)
	if err != nil {
		return err
	}
	scenarios := allScenarios(1)
	rank := func(r result) int {
		return slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == r.Scenario })
	}
	slices.SortStableFunc(results, func(a, b result) int { return rank(a) - rank(b) })
	table := markdown{to: os.Stdout}
	var ofShapes []result
	for _, r := range results {
		if isShape(r) {
			ofShapes = append(ofShapes, r)
		} else {
			table.row(r)
		}
	}
	printMatrices(os.Stdout, ofShapes)
	return os.WriteFile(plotPath, []byte(plot(results)), 0o644)
}

// markdown prints a table for each suite.
type markdown struct {
	to    io.Writer
	suite string
}

func (m *markdown) row(r result) {
	if suite := suiteOf(r.Scenario); suite != m.suite {
		m.suite = suite
		_, _ = fmt.Fprintf(m.to, "\n### %s\n\n| Case | Wall s | CPU s | Peak MiB | Output MB | Figures | Targets |\n|---|--:|--:|--:|--:|---|---|\n", suite)
	}
	var figures []string
	verdict := ""
	for _, c := range r.Checks {
		// The peak has a column of its own.
		if c.What != "peak" || c.missed() {
			figures = append(figures, c.String())
		}
		if c.Limit != noTarget {
			verdict = "met"
		}
	}
	if slices.ContainsFunc(r.Checks, check.missed) {
		verdict = "**missed**"
	}
	if r.Error != "" {
		figures, verdict = []string{fmt.Sprintf("%.200s", strings.NewReplacer("\n", " ", "|", `\|`).Replace(r.Error))}, "**failed**"
	}
	u := r.Usage
	_, _ = fmt.Fprintf(m.to, "| %s | %s | %s | %s | %s | %s | %s |\n", strings.TrimPrefix(r.name(), m.suite+"/"),
		cell(u.Wall), cell(u.CPU), cell(float64(u.Peak)/mib), cell(float64(u.Output)/1e6), strings.Join(figures, "; "), verdict)
}

func (c check) String() string {
	text := c.What + ": " + number(c.Value) + c.Unit
	if c.Unit == times {
		text = number(c.Value) + times + " " + c.What
	}
	if c.Base.Wall > 0 {
		text += " (" + number(c.Base.Wall) + " s)"
	}
	if c.Limit != noTarget {
		text += ", target " + number(c.Limit)
	}
	if c.missed() {
		return "**" + text + "**"
	}
	return text
}

// cell is empty for what was not measured.
func cell(value float64) string {
	if value == 0 {
		return ""
	}
	return number(value)
}

// number keeps three digits, and all of a whole part.
func number(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return fmt.Sprintf("%.3g", value)
}
