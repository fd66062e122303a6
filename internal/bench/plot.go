package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// The plot has no background, and its colours read on light and dark pages.
const (
	plotStyle = `text{font:12px sans-serif;fill:#768390}line{stroke:#768390}.met{fill:#2f81f7}.missed{fill:none;stroke:#db6d28;stroke-width:2}`

	plotWidth, labelWidth, plotTop, lineHeight = 1020, 530, 56, 18
	leastRatio, mostRatio                      = 0.25, 32
)

// plotLine is a line of ratios that share a target.
type plotLine struct {
	label  string
	checks []check
}

// plotLines gives each timed target a line, but only one to all the commands of a shape in one place.
func plotLines(results []result) (lines []plotLine) {
	for _, r := range results {
		for _, c := range r.Checks {
			if c.Base.Wall == 0 || c.Limit == noTarget {
				continue
			}
			label := r.name() + " ÷ " + c.What
			if isShape(r) {
				if c.What == "init" || c.What == usualSize {
					continue
				}
				r.Case, _, _ = strings.Cut(r.Case, " ")
				if label = r.name() + " commands ÷ their floors"; c.What == "ADBC" {
					label = r.name() + " commands ÷ ADBC"
				}
			}
			i := slices.IndexFunc(lines, func(l plotLine) bool { return l.label == label })
			if i < 0 {
				i, lines = len(lines), append(lines, plotLine{label: label})
			}
			lines[i].checks = append(lines[i].checks, c)
		}
	}
	return lines
}

// plotX puts ratios beyond the axis at its ends.
func plotX(ratio float64) float64 {
	share := math.Log(min(max(ratio, leastRatio), mostRatio)/leastRatio) / math.Log(mostRatio/leastRatio)
	return labelWidth + 16 + share*(plotWidth-labelWidth-48)
}

func plot(results []result) string {
	lines := plotLines(results)
	height := plotTop + len(lines)*lineHeight
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img"><style>%[3]s</style>`, plotWidth, height, plotStyle)
	add(`<title>lakefeed's wall time as a multiple of its floor's</title>`)
	add(`<text x="%d" y="16" text-anchor="end">Wall time as a multiple of the floor's; less is better. Bar: target. Dot: met. Ring: missed.</text>`, plotWidth-16)
	for ratio := leastRatio; ratio <= mostRatio; ratio *= 2 {
		label := fmt.Sprint(ratio, times)
		if ratio == mostRatio {
			label = "≥" + label
		}
		add(`<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d" opacity=".25"/>`, plotX(ratio), plotTop-12, height)
		add(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, plotX(ratio), plotTop-18, label)
	}
	for i, line := range lines {
		y := plotTop + i*lineHeight
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth, y+4, html.EscapeString(line.label))
		add(`<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d" stroke-width="2"/>`, plotX(line.checks[0].Limit), y-7, y+7)
		for _, c := range line.checks {
			class := "met"
			if c.missed() {
				class = "missed"
			}
			add(`<circle class="%s" cx="%.1f" cy="%d" r="4"/>`, class, plotX(c.Value), y)
		}
	}
	add(`</svg>`)
	return svg.String()
}
