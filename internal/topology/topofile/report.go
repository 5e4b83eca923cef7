package topofile

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Verdict says what became of a part of an XML file.
type Verdict string

// The verdicts.
const (
	CarriedOver  Verdict = "carried over"
	NotNeeded    Verdict = "not needed"
	NotSupported Verdict = "not supported"
)

// Note accounts for one element or attribute, with all that is inside it.
type Note struct {
	Position
	Verdict Verdict `json:"verdict"`
	What    string  `json:"what"`
	Detail  string  `json:"detail,omitempty"`
}

// Report returns the notes as a table, grouped by verdict. It is empty for YAML.
func (f *File) Report() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, verdict := range []Verdict{CarriedOver, NotNeeded, NotSupported} {
		heading := strings.ToUpper(string(verdict[:1])) + string(verdict[1:]) + ":\n"
		for _, n := range f.Notes {
			if n.Verdict == verdict {
				fmt.Fprintf(table, "%s  %s\t%s\t%s\n", heading, n.Position, n.What, n.Detail)
				heading = ""
			}
		}
	}
	table.Flush()
	return out.String()
}
