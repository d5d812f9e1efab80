package manual

import (
	"flag"
	"fmt"
	"html"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "draw the chart of docs/performance.md again")

const (
	chartFile                          = "docs/images/rivals.svg"
	panelWidth, panelHeight, rowHeight = 470, 200, 22
	labelWidth, barWidthMax            = 170, 220
)

// panel is one table of rates.
type panel struct {
	title string
	bars  []bar
}

type bar struct {
	broker, figure          string
	median, lowest, highest float64
}

var rateRow = regexp.MustCompile(`^\| ([^|]+) \|[^|]*\| ([\d,]+) \(([\d,]+)–([\d,]+)\) \|`)

// readPanels finds the tables that set Varve's rate against others', each under a heading of its own.
func readPanels(text string) (panels []panel) {
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64) // rateRow has checked it
		return n
	}
	title, inside := "", false
	for line := range strings.SplitSeq(text, "\n") {
		switch named, row := heading.FindStringSubmatch(line), rateRow.FindStringSubmatch(line); {
		case named != nil:
			title, inside = named[1], false
		case strings.HasPrefix(line, "| Broker | Varve's rate / this | Messages/s |"):
			panels, inside = append(panels, panel{title: title}), true
		case inside && row != nil:
			p := &panels[len(panels)-1]
			p.bars = append(p.bars, bar{row[1], row[2], number(row[2]), number(row[3]), number(row[4])})
		}
	}
	return panels
}

func drawChart(panels []panel) string {
	height := 30 + (len(panels)+1)/2*panelHeight
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="10" y="20">Messages a second: the median, and a line from the lowest round to the highest. Each panel has its own scale.</text>
`, 2*panelWidth, height)
	for i, p := range panels {
		svg += fmt.Sprintf("<g transform=\"translate(%d %d)\">\n%s</g>\n", i%2*panelWidth, 30+i/2*panelHeight, drawPanel(p))
	}
	return svg + "</svg>\n"
}

func drawPanel(p panel) string {
	svg, most := fmt.Sprintf("<text x=\"10\" y=\"22\" font-weight=\"bold\">%s</text>\n", html.EscapeString(p.title)), 0.0
	for _, b := range p.bars {
		most = max(most, b.highest)
	}
	x := func(rate float64) int { return labelWidth + int(rate*barWidthMax/most) }
	for i, b := range p.bars {
		y, colour := 44+i*rowHeight, "#b8bec6"
		if b.broker == "Varve" {
			colour = "#2f81c8"
		}
		svg += fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-6, y+4, html.EscapeString(b.broker))
		svg += fmt.Sprintf(`<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`, labelWidth, y-8, x(b.median)-labelWidth, colour)
		svg += fmt.Sprintf(`<path d="M%d %dH%d" stroke="#222"/>`, x(b.lowest), y, x(b.highest))
		svg += fmt.Sprintf("<text x=\"%d\" y=\"%d\">%s</text>\n", x(b.highest)+6, y+4, b.figure)
	}
	return svg
}

func TestTheChartShowsTheTablesOfThePerformancePage(t *testing.T) {
	text, err := fs.ReadFile(repository, "docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	panels := readPanels(string(text))
	if len(panels) == 0 {
		t.Fatal("found no tables of rates")
	}
	want := drawChart(panels)
	if *update {
		if err := os.WriteFile("../../"+chartFile, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := fs.ReadFile(repository, chartFile); err != nil || string(got) != want {
		t.Errorf("%s is not what the tables say (%v); run go test ./test/manual -run Chart -update", chartFile, err)
	}
}
