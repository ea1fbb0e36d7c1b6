// Package unattended tests what lets the built binary run with nobody watching.
//
// Quorum, --max-unavailable and the check for room count every node of a control
// plane. The tests that depend on them do not call t.Parallel, and so have the
// shared one to themselves.
package unattended

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantRebooted checks that each host was drained, shut down and started, once.
func wantRebooted(t *testing.T, hosts ...*lab.Machine) {
	t.Helper()
	for _, m := range hosts {
		probe.WantActions(t, m, bmc.SoftOff, bmc.PowerOn)
		wantDrainedFirst(t, m)
	}
}

func wantDrainedFirst(t *testing.T, m *lab.Machine) {
	t.Helper()
	for _, r := range m.Requests() {
		if r.Action != bmc.PowerOn && (r.Action != bmc.SoftOff || !r.Drained()) {
			t.Errorf("the BMC of %s got %v", m.Name, r)
		}
	}
}

func wantUntouched(t *testing.T, hosts ...*lab.Machine) {
	t.Helper()
	for _, m := range hosts {
		probe.WantActions(t, m)
	}
}

func wantSilent(t *testing.T, r labtest.Result) {
	t.Helper()
	if r.Want(0); r.Stdout+r.Stderr != "" {
		t.Errorf("a good run with -q printed something: %s", r)
	}
}

// when returns the time at which a host's BMC first accepted an action.
func when(t *testing.T, m *lab.Machine, action bmc.Action) time.Time {
	t.Helper()
	i := slices.Index(m.Actions(), action)
	if i < 0 {
		t.Fatalf("the BMC of %s got no %v", m.Name, action)
	}
	return m.Requests()[i].Time
}

// wantInTurn checks that no host of a group was stopped before all those of the
// groups before it had been started.
func wantInTurn(t *testing.T, groups ...[]*lab.Machine) {
	t.Helper()
	for i, group := range groups {
		for _, earlier := range slices.Concat(groups[:i]...) {
			for _, m := range group {
				if when(t, m, bmc.SoftOff).Before(when(t, earlier, bmc.PowerOn)) {
					t.Errorf("%s was stopped before %s was started", m.Name, earlier.Name)
				}
			}
		}
	}
}

// hookLog is a hook command that notes each of its runs as "stage host".
type hookLog string

func newHookLog(t *testing.T) hookLog { return hookLog(filepath.Join(t.TempDir(), "log")) }

func (l hookLog) argv() string {
	return fmt.Sprintf("[sh, -c, %q, %q]", `echo $NODEPOWER_STAGE $NODEPOWER_HOST >>"$0"`, string(l))
}

func (l hookLog) lines() []string {
	text, _ := os.ReadFile(string(l))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (l hookLog) want(t *testing.T, want ...string) {
	t.Helper()
	if got := l.lines(); !slices.Equal(got, want) {
		t.Errorf("the hook ran as %q, want %q", got, want)
	}
}
