package screen

import (
	"fmt"
	"io"
	"time"
)

// How often progress is shown. A log gets few lines; a terminal reuses one.
const terminalInterval, logInterval = 100 * time.Millisecond, 2 * time.Second

// Progress shows how long work is going. Short work shows nothing.
type Progress struct {
	w        io.Writer
	terminal bool
	last     time.Time
	drawn    bool
}

// NewProgress returns a Progress that writes to w, usually standard error.
func NewProgress(w io.Writer) *Progress {
	return &Progress{w: w, terminal: IsTerminal(w), last: time.Now()}
}

// Update shows the state, unless one was shown a moment ago. The function is
// only called if its text is needed.
func (p *Progress) Update(state func() string) {
	switch since := time.Since(p.last); {
	case p.terminal && since >= terminalInterval:
		fmt.Fprint(p.w, "\r\x1b[K", Line(state()))
		p.drawn = true
	case since >= logInterval:
		fmt.Fprintln(p.w, Line(state()))
	default:
		return
	}
	p.last = time.Now()
}

// Clear removes the line from a terminal.
func (p *Progress) Clear() {
	if p.drawn {
		fmt.Fprint(p.w, "\r\x1b[K")
		p.drawn = false
	}
}
