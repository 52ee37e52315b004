// Chart draws rove beside kubeadm as SVG, from the output of "make bench" on its standard input.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
)

var rows = []struct{ metric, title, format string }{
	{"pod-s", "empty disk to a running pod", "%.1f s"},
	{"memory-MiB", "memory (PSS)", "%.0f MiB"},
	{"idle-%", "idle CPU, of one core", "%.1f%%"},
	{"50-pods-s", "starting 50 pods", "%.1f s"},
	{"writes/s", "API writes (more is better)", "%.0f/s"},
}

var sides = []struct{ name, colour string }{{"rove", "#1f6feb"}, {"kubeadm", "#8c959f"}}

// The layout, in pixels.
const (
	width, margin        = 640, 12
	barsAt, longestBar   = 200, 300
	barHeight, rowHeight = 16, 46
)

func main() {
	output, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	svg, err := draw(parse(string(output)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(svg)
}

// parse returns a benchmark's figures by unit. Each stands before its unit.
func parse(output string) map[string]float64 {
	figures, words := map[string]float64{}, strings.Fields(output)
	for i := 1; i < len(words); i++ {
		if value, err := strconv.ParseFloat(words[i-1], 64); err == nil {
			figures[words[i]] = value
		}
	}
	return figures
}

// draw scales each pair of bars to its longer one.
func draw(figures map[string]float64) (string, error) {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n", width, margin+len(rows)*rowHeight)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, row := range rows {
		top, longest := margin+i*rowHeight, max(figures["rove-"+row.metric], figures["kubeadm-"+row.metric])
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text>`+"\n", margin, top+barHeight+5, row.title)
		for j, side := range sides {
			value := figures[side.name+"-"+row.metric]
			if value <= 0 {
				return "", fmt.Errorf("the input has no figure %s-%s; run make bench RUN=BesideKubeadm", side.name, row.metric)
			}
			y, length := top+j*(barHeight+2), int(longestBar*value/longest)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, barsAt, y, length, barHeight, side.colour)
			fmt.Fprintf(&svg, `<text x="%d" y="%d">%s %s</text>`+"\n", barsAt+length+6, y+barHeight-3, side.name, fmt.Sprintf(row.format, value))
		}
	}
	return svg.String() + "</svg>\n", nil
}
