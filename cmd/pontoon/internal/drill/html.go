package drill

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
)

//go:embed report.html
var reportHTML string

// The chart's geometry, in the units of its view box.
const (
	plotLeft, plotWidth = 130.0, 940.0
	plotTop, plotHeight = 10.0, 240.0
	laneTop, laneHeight = plotTop + plotHeight + 34, 22.0
)

// chart is a Report laid out for drawing.
type chart struct {
	Left, Right, Top, Bottom, Height float64
	Accepted, Delivered              string // the points of each line
	Rates, Times, Lanes              []label
	Bands                            []band
}

type label struct {
	At   float64
	Text string
}

// band is one fault: a bar in its kind's lane, and a shadow on the plot.
type band struct {
	X, Y, Width, RecoveryWidth float64
	Title                      string
}

// WriteHTML writes one page that needs no other file and no script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Parse(reportHTML)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Report": r, "Chart": r.chart(), "Tables": r.tables()})
}

func (r *Report) chart() chart {
	peak := r.ceiling()
	span := max(r.Seconds, 1)
	x := func(t float64) float64 { return tenths(plotLeft + t/span*plotWidth) }
	y := func(rate float64) float64 { return tenths(plotTop + (1-min(rate/peak, 1))*plotHeight) }
	c := chart{Left: plotLeft, Right: x(span), Top: plotTop, Bottom: y(0), Rates: axis(peak, y, ""), Times: axis(span, x, " s")}

	var accepted, delivered strings.Builder
	for _, s := range r.Timeline {
		fmt.Fprintf(&accepted, "%g,%g ", x(s.At), y(s.Accepted))
		fmt.Fprintf(&delivered, "%g,%g ", x(s.At), y(s.Delivered))
	}
	c.Accepted, c.Delivered = accepted.String(), delivered.String()

	for _, f := range r.Faults {
		lane := slices.IndexFunc(c.Lanes, func(l label) bool { return l.Text == f.Kind })
		if lane < 0 {
			lane = len(c.Lanes)
			c.Lanes = append(c.Lanes, label{laneTop + float64(lane)*laneHeight, f.Kind})
		}
		c.Bands = append(c.Bands, band{
			X: x(f.Start), Y: c.Lanes[lane].At,
			Width: tenths(max(x(f.End)-x(f.Start), 1)), RecoveryWidth: tenths(x(f.Recovered) - x(f.Start)),
			Title: fmt.Sprintf("%s: %s, from %.1f s to %.1f s; whole at %.1f s", f.Kind, strings.Join(f.Nodes, " and "), f.Start, f.End, f.Recovered),
		})
	}
	c.Height = laneTop + float64(len(c.Lanes))*laneHeight
	return c
}

// ceiling returns the highest rate that the chart shows. The bursts that follow
// a pause are cut off, or they would flatten everything else.
func (r *Report) ceiling() float64 {
	rates := []float64{1}
	for _, s := range r.Timeline {
		rates = append(rates, max(s.Accepted, s.Delivered, 1))
	}
	slices.Sort(rates)
	return min(rates[len(rates)-1], 2*rates[len(rates)*3/4])
}

// axis returns a handful of labels at round values from zero to most.
func axis(most float64, position func(float64) float64, unit string) []label {
	step := math.Pow(10, math.Floor(math.Log10(most)))
	if most/step < 3 {
		step /= 2
	}
	var labels []label
	for v := 0.0; v <= most; v += step {
		labels = append(labels, label{position(v), fmt.Sprintf("%.10g%s", v, unit)})
	}
	return labels
}

func tenths(v float64) float64 { return math.Round(v*10) / 10 }
