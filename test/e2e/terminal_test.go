package e2e

import (
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

const (
	question = "[y/N]"
	ctrlC    = "\x03"
	ctrlD    = "\x04"
)

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

// terminal is a command on a pseudo-terminal.
type terminal struct {
	t        *testing.T
	process  *labtest.Process
	keyboard *os.File
	closed   chan struct{}

	mu   sync.Mutex
	text strings.Builder
}

func (s *site) onTerminal(args ...string) *terminal {
	s.t.Helper()
	keyboard, tty, err := pty.Open()
	must(s.t, err)
	defer tty.Close()
	must(s.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 160}))
	cmd := s.Command(args...)
	cmd.Env = append(cmd.Env, "TERM=xterm")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}

	term := &terminal{t: s.t, process: s.StartCommand(cmd), keyboard: keyboard, closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(term, keyboard)
	}()
	s.t.Cleanup(func() {
		_ = keyboard.Close()
		if s.t.Failed() || testing.Verbose() {
			s.t.Logf("the terminal of %q:\n%s", args, strings.ReplaceAll(term.shown(), "\x1b", "␛"))
		}
	})
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.text.Write(p)
}

func (term *terminal) shown() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.text.String()
}

func (term *terminal) await(text string) {
	term.t.Helper()
	testenv.Eventually(term.t, "the terminal shows "+text, func() bool { return strings.Contains(term.shown(), text) })
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	must(term.t, err)
}

// want waits for the end, checks the exit code, and returns all that was shown.
func (term *terminal) want(code int) string {
	term.t.Helper()
	term.process.Wait().Want(code)
	<-term.closed
	return term.shown()
}

func TestPlanIsShownAndYesCarriesItOut(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.Redfish)
	s.Deployment(labtest.Workload{Name: "web", On: n1})

	term := s.onTerminal("off", n1.Name)
	term.await(question)
	wantAll(t, term.shown(), n1.Name, "context "+lab.Name, "GracefulShutdown", "web-")
	s.wantOnlyReads()
	term.press("y\n")
	if shown := term.want(0); !colour.MatchString(shown) {
		t.Error("the terminal got no colour")
	}
	wantActions(t, n1, bmc.SoftOff)
}

func TestAnythingButYesChangesNothing(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	for keys, code := range map[string]int{"n\n": 3, "\n": 3, "yellow\n": 3, ctrlD: 3, ctrlC: 130} {
		term := s.onTerminal("off", n1.Name)
		term.await(question)
		term.press(keys)
		term.want(code)
	}
	s.wantOnlyReads()
	wantActions(t, n1)
	wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)
}

func TestLiveProgressWithoutColour(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.pinned("db", n1)
	s.Env = append(s.Env, "NO_COLOR=1")
	wantAsBefore := s.remember(n1)

	term := s.onTerminal("off", n1.Name, "--yes")
	term.await("allows 0")
	term.press(ctrlC)
	shown := term.want(130)
	wantAll(t, shown, "drain", "1 pod", "\x1b[")
	if colour.MatchString(shown) {
		t.Error("the terminal got colour")
	}
	wantAsBefore()
}

func TestProgressInALogIsPlainAndTimestamped(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	r := s.run("off", n1.Name, "--yes").Want(0, "the BMC reads Off")
	for line := range strings.Lines(r.Stderr) {
		stamp, _, _ := strings.Cut(line, " ")
		if _, err := time.Parse(time.RFC3339, stamp); err != nil {
			t.Errorf("no timestamp on %q", line)
		}
	}
	wantAll(t, r.Stdout, n1.Name, "done")
	wantNone(t, r.Stdout, "the BMC reads Off")
}

func TestClosedOutputDoesNotStrandAHost(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer writer.Close()
	cmd := s.Command("off", n1.Name, "--yes")
	cmd.Stderr = writer

	s.wait(s.StartCommand(cmd)).Want(0)
	s.wantHeld(n1, "off")
}

func TestLostTerminalUndoesTheDrain(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.pinned("db", n1)
	wantAsBefore := s.remember(n1)

	// If the tests run under nohup, nodepower would inherit and honour that. A
	// signal that this process handles starts at its default in a child.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	off := s.begin("off", n1.Name)
	signal.Stop(hangups)
	off.Until("it tries an eviction", s.evicting)
	off.Signal(syscall.SIGHUP)
	wantResult(t, s.wait(off), n1, "failed", "on")
	wantActions(t, n1)
	wantAsBefore()
}
