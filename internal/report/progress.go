package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/run"
)

const (
	// frame is how often a terminal is redrawn.
	frame = 200 * time.Millisecond
	// logGap keeps a drain of a hundred pods from writing a hundred lines.
	logGap = time.Second
	// logReminder is the longest that a log stays silent about a waiting host.
	logReminder = 30 * time.Second
)

// Display says how progress is shown.
type Display struct {
	Style
	// Size gives a terminal's width and height. Without it, progress is a log.
	Size func() (width, height int)
	// Quiet keeps only the warnings that need a person.
	Quiet bool
}

// Progress shows events as they come: on a terminal, a line for each host at work,
// redrawn in place; elsewhere, plain lines with the time. It is safe for concurrent use.
type Progress struct {
	out     io.Writer
	display Display
	stop    chan struct{}
	ticking sync.WaitGroup

	mu     sync.Mutex
	active []*activity
	drawn  int
}

// activity is what one host is doing.
type activity struct {
	host, step, waiting string
	podsLeft            int
	since               time.Time
	// logged is the last line in the log, and loggedAt its time.
	logged   string
	loggedAt time.Time
}

// NewProgress starts showing progress on out, until Close.
func NewProgress(out io.Writer, display Display) *Progress {
	p := &Progress{out: out, display: display, stop: make(chan struct{})}
	p.ticking.Go(func() {
		ticker := time.NewTicker(frame)
		defer ticker.Stop()
		for {
			select {
			case <-p.stop:
				return
			case <-ticker.C:
				p.tick()
			}
		}
	})
	return p
}

// Close leaves the terminal ready for the results.
func (p *Progress) Close() {
	close(p.stop)
	p.ticking.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active = nil
	p.draw("")
}

// Trace shows a line of -v.
func (p *Progress) Trace(source, line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.print(source, Line(line))
}

// Event shows one event.
func (p *Progress) Event(e run.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.display.Quiet && e.Kind != run.Alerted {
		return
	}
	switch e.Kind {
	case run.Stepped:
		a := p.activityOf(e.Host)
		*a = activity{host: e.Host, step: Line(e.Text), since: time.Now(), loggedAt: time.Now()}
		// These two take no time to speak of, unless they have to wait.
		if a.logged = a.state(); p.display.Size == nil && e.Text != "lock" && e.Text != "recheck" {
			p.print(a.host, a.step)
		}
	case run.Waiting:
		if i := p.place(e.Host); i >= 0 {
			p.active[i].waiting, p.active[i].podsLeft = Line(e.Text), e.PodsLeft
		}
	case run.Noted:
		p.print(e.Host, Line(e.Text))
	case run.Warned, run.Alerted:
		p.print(e.Host, p.display.paint(yellow, "warning: ")+Line(e.Text))
	case run.Paused, run.Finished:
		i := p.place(e.Host)
		if i < 0 {
			return
		}
		p.active = slices.Delete(p.active, i, i+1)
		if e.Kind == run.Finished {
			p.print(e.Host, p.display.paint(colourOf(e.Outcome.Result), string(e.Outcome.Result)))
		} else {
			p.draw("")
		}
	}
}

func (p *Progress) place(host string) int {
	return slices.IndexFunc(p.active, func(a *activity) bool { return a.host == host })
}

func (p *Progress) activityOf(host string) *activity {
	if i := p.place(host); i >= 0 {
		return p.active[i]
	}
	p.active = append(p.active, &activity{host: host})
	return p.active[len(p.active)-1]
}

func (a *activity) state() string {
	var parts []string
	if a.podsLeft > 0 {
		parts = append(parts, phrase.Count(a.podsLeft, "pod")+" left")
	}
	if a.waiting != "" {
		parts = append(parts, "waiting for "+a.waiting)
	}
	return strings.Join(parts, ", ")
}

func (a *activity) spent() string { return phrase.Duration(time.Since(a.since).Truncate(time.Second)) }

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.display.Size != nil {
		p.draw("")
		return
	}
	for _, a := range p.active {
		state, silence := a.state(), time.Since(a.loggedAt)
		if state != a.logged && state != "" && silence >= logGap || silence >= logReminder {
			a.logged, a.loggedAt = state, time.Now()
			p.print(a.host, strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", a.step, a.spent(), state), ": "))
		}
	}
}

// print writes a line that stays.
func (p *Progress) print(source, text string) {
	if source != "" {
		text = source + ": " + text
	}
	if p.display.Size == nil {
		fmt.Fprintln(p.out, time.Now().Format(time.RFC3339), text)
		return
	}
	p.draw(text + "\n")
}

// draw replaces the lines at the foot of a terminal, and puts lasting text above them.
func (p *Progress) draw(lasting string) {
	if p.display.Size == nil || p.drawn == 0 && len(p.active) == 0 && lasting == "" {
		return
	}
	var screen strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&screen, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	screen.WriteString(lasting)

	// A line that wraps or scrolls away could not be taken back.
	width, height := p.display.Size()
	shown := p.active[:min(len(p.active), max(height-3, 1))]
	var hostWidth, stepWidth int
	for _, a := range shown {
		hostWidth, stepWidth = max(hostWidth, len(a.host)), max(stepWidth, len(a.step))
	}
	for _, a := range shown {
		line := strings.TrimSpace(fmt.Sprintf("%-*s  %-*s %6s  %s", hostWidth, a.host, stepWidth, a.step, a.spent(), a.state()))
		screen.WriteString(fit(line, width-1) + "\n")
	}
	if p.drawn = len(shown); len(p.active) > len(shown) {
		fmt.Fprintf(&screen, "and %d more\n", len(p.active)-len(shown))
		p.drawn++
	}
	fmt.Fprint(p.out, screen.String())
}

// fit cuts a line to so many columns. No character takes more columns than bytes.
func fit(line string, columns int) string {
	if len(line) <= columns {
		return line
	}
	return strings.ToValidUTF8(line[:max(columns-1, 0)], "") + "…"
}
