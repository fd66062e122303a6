package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
)

// printer writes results. Whatever it is given as an argument or a cell cannot control a terminal.
type printer struct {
	destination io.Writer
	// buffer keeps the first write error for flush.
	buffer *bufio.Writer
}

func newPrinter(w io.Writer) *printer { return &printer{destination: w, buffer: bufio.NewWriter(w)} }

func (p *printer) flush() error { return p.buffer.Flush() }

func (p *printer) line(format string, args ...any) {
	_, _ = fmt.Fprintln(p.buffer, safe(fmt.Sprintf(format, args...)))
}

func (p *printer) blank() { p.line("") }

// advice prints a statement of any number of lines, unless it is empty.
func (p *printer) advice(indent, try string) {
	label := "Try: "
	for line := range strings.Lines(try) {
		p.line("%s%s%s", indent, label, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
		label = "     "
	}
}

func (p *printer) json(v any) error {
	encoder := json.NewEncoder(p.buffer)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// table aligns rows, leaving out any column that has nothing below its first row. Those in right align right.
func (p *printer) table(rows [][]string, right ...int) {
	// One very long name must not push every other row off the screen.
	const maxWidth = 48
	widths, used := make([]int, len(rows[0])), make([]bool, len(rows[0]))
	for r, row := range rows {
		for i := range row {
			row[i] = safe(row[i])
			widths[i] = min(max(widths[i], runewidth.StringWidth(row[i])), maxWidth)
			used[i] = used[i] || r > 0 && row[i] != ""
		}
	}
	for _, row := range rows {
		for _, i := range right {
			row[i] = runewidth.FillLeft(row[i], widths[i])
		}
		var cells []string
		for i, cell := range row {
			if used[i] {
				cells = append(cells, runewidth.FillRight(cell, widths[i]))
			}
		}
		p.line("%s", strings.TrimRight(strings.Join(cells, "  "), " "))
	}
}

// safe spells out control and formatting characters, which a name from the source may hold.
func safe(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// safeLines is safe for text that has line breaks of its own.
func safeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i := range lines {
		lines[i] = safe(lines[i])
	}
	return strings.Join(lines, "\n")
}

// counted gives "1 table" or "1,200 tables".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
