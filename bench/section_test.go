package bench

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A section collects the tables of one topic, and the targets that they decide.
type section struct {
	tables  []*table
	targets []target
}

type target struct {
	claim, measured string
	met             bool
}

func (t target) verdict() string {
	if t.met {
		return "met"
	}
	return "MISSED"
}

func (s *section) target(claim string, met bool, format string, figures ...any) {
	s.targets = append(s.targets, target{claim, fmt.Sprintf(format, figures...), met})
}

func (s *section) table(caption string, columns ...string) *table {
	t := &table{caption: caption, rows: [][]string{columns}}
	s.tables = append(s.tables, t)
	return t
}

func (s *section) markdown() string {
	var parts []string
	for _, t := range s.tables {
		parts = append(parts, t.markdown())
	}
	targets := table{caption: "Targets", rows: [][]string{{"Target", "Measured", "Verdict"}}}
	for _, t := range s.targets {
		targets.add(t.claim, t.measured, t.verdict())
	}
	return strings.Join(append(parts, targets.markdown()), "\n")
}

// A table has labels in its first column, and figures in the others.
type table struct {
	caption string
	rows    [][]string // the first is the heading
}

func (t *table) add(label string, cells ...string) {
	t.rows = append(t.rows, append([]string{label}, cells...))
}

// markdown pads the cells, so that the same text reads well in a terminal.
func (t *table) markdown() string {
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "**%s**\n\n", t.caption)
	for n, row := range t.rows {
		fmt.Fprintf(&text, "| %-*s |", widths[0], row[0])
		for i, cell := range row[1:] {
			fmt.Fprintf(&text, " %*s |", widths[i+1], cell)
		}
		if n == 0 {
			fmt.Fprintf(&text, "\n| %s |", strings.Repeat("-", widths[0]))
			for _, width := range widths[1:] {
				fmt.Fprintf(&text, " %s: |", strings.Repeat("-", width-1))
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// whole rounds a figure and groups its digits.
func whole[N int | int64 | float64](n N) string {
	if n < 0 {
		return "-" + whole(-n)
	}
	digits := strconv.FormatFloat(float64(n), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func bold(cell string) string { return "**" + cell + "**" }
