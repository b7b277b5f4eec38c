package bench

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"time"
)

// A timeline is a trace second by second, around its fault.
type timeline struct {
	success []float64 // percent of the calls begun in that second
	load    []float64 // requests that arrived in it
}

const secondsBefore = 10

func (tr trace) timeline(seconds int) timeline {
	line, calls := timeline{make([]float64, seconds), make([]float64, seconds)}, make([]float64, seconds)
	count := func(series []float64, at time.Duration) {
		if i := int(math.Floor(at.Seconds())) + secondsBefore; i >= 0 && i < seconds {
			series[i]++
		}
	}
	for _, c := range tr.calls {
		count(calls, c.at)
		if c.ok {
			count(line.success, c.at)
		}
	}
	for _, r := range tr.requests {
		count(line.load, r.at)
	}
	for i := range calls {
		line.success[i] *= 100 / max(1, calls[i])
	}
	return line
}

const (
	chartWidth, chartTop     = 900, 80
	panelWidth, panelHeight  = 320, 56
	rowHeight                = 74
	successLeft, loadLeft    = 185, 560
	ourColour, peerColour    = "#1565c0", "#78848f"
	faultColour, guideColour = "#fbdcc4", "#b8bec4"
)

type canvas struct {
	bytes.Buffer
	seconds int // across a panel
	fault   time.Duration
}

// chart draws a row for each subject, with its success rate and the server's load on shared scales.
func chart(names []string, traces []trace) []byte {
	sc := traces[0].scenario
	c := &canvas{seconds: secondsBefore + int((sc.length + min(80*time.Second, 20*time.Second+3*sc.length)).Seconds()), fault: sc.length}
	var lines []timeline
	var peak float64
	for _, tr := range traces {
		line := tr.timeline(c.seconds)
		lines, peak = append(lines, line), max(peak, slices.Max(line.load))
	}
	peak = 50 * math.Ceil(peak/50)

	bottom := chartTop + len(lines)*rowHeight
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="11" fill="#24292f">`+"\n", chartWidth, bottom+30)
	fmt.Fprintf(c, "<title>%s</title>\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", html.EscapeString(sc.name))
	c.text(14, 26, `font-size="17" font-weight="bold"`, sc.name)
	c.text(14, 44, "", fmt.Sprintf("%.0f calls a second%s. The shaded band is the fault.", sc.rate, sc.aside))
	c.text(successLeft, chartTop-12, `font-size="12" font-weight="bold"`, "Calls that succeeded, by when they began")
	c.text(loadLeft, chartTop-12, `font-size="12" font-weight="bold"`, "Requests a second at the faulty server")
	for i, line := range lines {
		top, colour := chartTop+i*rowHeight, peerColour
		if i == 0 {
			colour = ourColour
		}
		library, variant, _ := strings.Cut(names[i], " ")
		c.text(14, top+16, `font-size="13" font-weight="bold"`, strings.TrimSuffix(library, ","))
		if variant != "" {
			top += 14
			c.text(14, top+16, "", variant)
		}
		c.text(14, top+31, `fill="#57606a"`, whole(traces[i].tally().failed)+" calls failed")
		c.panel(successLeft, chartTop+i*rowHeight, line.success, 100, "%", colour)
		c.panel(loadLeft, chartTop+i*rowHeight, line.load, peak, "", colour)
	}
	c.axis(successLeft, bottom)
	c.axis(loadLeft, bottom)
	c.WriteString("</svg>\n")
	return c.Bytes()
}

func (c *canvas) text(x, y int, attributes, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) across(seconds float64) float64 { return seconds * panelWidth / float64(c.seconds) }

func (c *canvas) panel(left, top int, series []float64, most float64, unit, colour string) {
	fmt.Fprintf(c, `<g transform="translate(%d %d)">`+"\n", left, top)
	fmt.Fprintf(c, `<rect x="%.1f" y="-4" width="%.1f" height="%d" fill="%s"/>`+"\n", c.across(secondsBefore), c.across(c.fault.Seconds()), panelHeight+8, faultColour)
	fmt.Fprintf(c, `<path d="M0 0H%d M0 %dH%[1]d" stroke="%[3]s" stroke-width="0.6"/>`+"\n", panelWidth, panelHeight, guideColour)
	fmt.Fprintf(c, `<path fill="%s" fill-opacity="0.75" d="M0 %d`, colour, panelHeight)
	for i, value := range series {
		fmt.Fprintf(c, "V%.1fH%.1f", panelHeight*(1-value/most), c.across(float64(i+1)))
	}
	fmt.Fprintf(c, `V%dZ"/>`+"\n", panelHeight)
	c.text(-5, 7, `text-anchor="end" font-size="10"`, whole(most)+unit)
	c.text(-5, panelHeight, `text-anchor="end" font-size="10"`, "0")
	c.WriteString("</g>\n")
}

func (c *canvas) axis(left, top int) {
	step := 20
	if c.seconds < 60 {
		step = 5
	}
	for second := 0; second+secondsBefore <= c.seconds; second += step {
		x := left + int(c.across(float64(second+secondsBefore)))
		fmt.Fprintf(c, `<path d="M%d %dv5" stroke="#24292f"/>`+"\n", x, top-rowHeight+panelHeight)
		c.text(x, top, `text-anchor="middle"`, fmt.Sprint(second))
	}
	c.text(left+panelWidth/2, top+17, `text-anchor="middle"`, "seconds since the fault began")
}
