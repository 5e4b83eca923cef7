package screen

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLineEscapesWhatSteersATerminal(t *testing.T) {
	for in, want := range map[string]string{
		`plain "ü" 日本 \`: `plain "ü" 日本 \`,
		"\x1b]0;title\a": `\x1b]0;title\a`,
		"a\r\n\tb":       `a\r\n\tb`,
		"\u009b2J":       `\u009b2J`,
		"\x9b2J\xff":     `\x9b2J\xff`,
		"\u202egpj":      `\u202egpj`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %s, want %s", in, got, want)
		}
	}
	if got, want := Text("a\n\tb\r"), "a\n\tb\\r"; got != want {
		t.Errorf("Text = %q, want %q", got, want)
	}
}

func TestJSONIsHarmlessAndMeansTheSame(t *testing.T) {
	const name = "<a>\x1b\x7f\u009b\u202e\n"
	var out strings.Builder
	if err := JSON(&out, name); err != nil {
		t.Fatal(err)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != name {
		t.Errorf("read back %q, %v", back, err)
	}
	if Text(out.String()) != out.String() {
		t.Errorf("%q holds control characters", out.String())
	}
}

func TestCellsCannotBreakATable(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "NAME", "SIZE")
	table.Row("a\tb\nc", Size(1536))
	table.Row("", Size(7))
	want := "NAME     SIZE\na\\tb\\nc  1.5 KiB\n-        7 B\n"
	if err := table.Flush(); err != nil || out.String() != want {
		t.Errorf("got\n%s%v, want\n%s", &out, err, want)
	}
}
