package unattended

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

// killPoint is a place at which a command can be held, and the phase that its record then has.
type killPoint struct {
	name, phase string
	hold        hold
}

type hold func(*testing.T, *labtest.Site, *lab.Machine) (reached func() bool, release func())

var (
	goingDown = []killPoint{
		{"in a preOff hook", "draining", inHook("preOff")},
		{"drained", "drained", afterWriting("drained")},
		{"before the shutdown request", "offRequested", afterWriting("offRequested")},
		{"shutting down", "offRequested", inMachine(lab.ShuttingDown, (*lab.Machine).HoldShutdown)},
		{"in a postOff hook", "off", inHook("postOff")},
	}
	comingUp = []killPoint{
		{"before the power on request", "onRequested", afterWriting("onRequested")},
		{"booting", "onRequested", inMachine(lab.Booting, (*lab.Machine).HoldBoot)},
		{"restoring", "onRequested", inHook("postOn")},
	}
)

func inHook(stage string) hold {
	return func(t *testing.T, s *labtest.Site, _ *lab.Machine) (func() bool, func()) {
		gate := probe.NewGate(t)
		s.Configure(fmt.Sprintf("hooks: [{name: gate, %s: %s}, %s]", stage, gate.Argv(), loggingHooks(s)))
		return gate.Reached, gate.Open
	}
}

func afterWriting(phase string) hold {
	return func(_ *testing.T, s *labtest.Site, m *lab.Machine) (func() bool, func()) {
		return probe.HoldAfterWrite(s, m, phase), func() {}
	}
}

func inMachine(phase lab.Phase, hold func(*lab.Machine) func()) hold {
	return func(_ *testing.T, _ *labtest.Site, m *lab.Machine) (func() bool, func()) {
		return func() bool { return m.Phase() == phase }, hold(m)
	}
}

func siteLog(s *labtest.Site) hookLog { return hookLog(s.Dir + "/hooks.log") }

func loggingHooks(s *labtest.Site) string {
	return fmt.Sprintf("{name: log, preOff: %s, postOff: %[1]s, preOn: %[1]s, postOn: %[1]s}, {name: around, scope: run, preOff: %s, postOn: %[2]s}",
		siteLog(s).argv(), hookLog(s.Dir+"/around.log").argv())
}

// killSite has two hosts, with pods on the first. Odd and even points swap the protocols.
func killSite(t *testing.T, i int) (*labtest.Site, *lab.Machine) {
	s := labtest.New(t, labtest.Workers(3)[i%2:][:2]...)
	s.Configure("hooks: [" + loggingHooks(s) + "]")
	s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: s.Hosts[0]})
	return s, s.Hosts[0]
}

// killAndRerun runs the command again from a new state folder at two points in
// three, and from the same one at the third.
func (k killPoint) killAndRerun(t *testing.T, i int, s *labtest.Site, m *lab.Machine, args ...string) {
	t.Helper()
	reached, release := k.hold(t, s, m)
	p := s.Start(args...)
	p.Until("it is held", reached)
	p.Kill()
	if phase := probe.Phase(s, m); phase != k.phase {
		t.Errorf("the record's phase is %q, want %q", phase, k.phase)
	}
	release()
	if i%3 != 1 {
		s.StateDir = t.TempDir()
	}
	s.Run(args...).Want(0)
}

// wantOneCycle allows for a soft off to be sent again, and for a hook to run again.
func wantOneCycle(t *testing.T, s *labtest.Site, m *lab.Machine) {
	t.Helper()
	if got := slices.Compact(m.Actions()); !slices.Equal(got, []bmc.Action{bmc.SoftOff, bmc.PowerOn}) || len(m.WentOff()) != 1 {
		t.Errorf("the BMC of %s got %v, and the power went %d times", m.Name, m.Actions(), len(m.WentOff()))
	}
	wantDrainedFirst(t, m)
	var stages []string
	for _, line := range siteLog(s).lines() {
		if stage, ok := strings.CutSuffix(line, " "+m.Name); ok {
			stages = append(stages, stage)
		}
	}
	// A rerun may start the way up again from its first stage.
	if !regexp.MustCompile(`^(preOff)+(postOff)+(preOn)+postOn((preOn)?postOn)?$`).MatchString(strings.Join(stages, "")) {
		t.Errorf("the hook of %s ran as %q", m.Name, stages)
	}
}

func TestOffGoesOnAfterAKill(t *testing.T) {
	t.Parallel()
	for i, k := range goingDown {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s, m := killSite(t, i)

			k.killAndRerun(t, i, s, m, "off", m.Name, "--yes")

			if m.Power() != bmc.Off || probe.Phase(s, m) != "off" {
				t.Errorf("the BMC reads %s, and the record says %q", m.Power(), probe.Phase(s, m))
			}
			probe.WantNoLocks(t, s)
			s.Run("on", m.Name, "--yes").Want(0)
			wantOneCycle(t, s, m)
			probe.WantInService(t, s, s.Hosts...)
		})
	}
}

func TestOnGoesOnAfterAKill(t *testing.T) {
	t.Parallel()
	for i, k := range append([]killPoint{{"in a preOn hook", "off", inHook("preOn")}}, comingUp...) {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s, m := killSite(t, i)
			s.Run("off", m.Name, "--yes").Want(0)

			k.killAndRerun(t, i, s, m, "on", m.Name, "--yes")

			wantOneCycle(t, s, m)
			probe.WantInService(t, s, s.Hosts...)
		})
	}
}

func TestRebootGoesOnAfterAKill(t *testing.T) {
	for i, k := range slices.Concat(goingDown, comingUp) {
		t.Run(k.name, func(t *testing.T) {
			s, m := killSite(t, i)

			k.killAndRerun(t, i, s, m, "reboot", "--all", "--yes")

			for _, m := range s.Hosts {
				wantOneCycle(t, s, m)
			}
			wantInTurn(t, s.Hosts[:1], s.Hosts[1:])
			probe.WantInService(t, s, s.Hosts...)
			if got := hookLog(s.Dir + "/around.log").lines(); !slices.Equal(slices.Compact(got), []string{"preOff", "postOn"}) {
				t.Errorf("the hook around the run ran as %q", got)
			}
		})
	}
}

func TestRerunClosesTheHooksAroundAFinishedCampaign(t *testing.T) {
	s := labtest.New(t, labtest.Workers(1)...)
	gate, log := probe.NewGate(t), newHookLog(t)
	s.Configure(fmt.Sprintf("hooks: [{name: log, scope: run, preOff: %s, postOn: %[1]s}, {name: gate, scope: run, postOn: %s}]", log.argv(), gate.Argv()))
	args := []string{"reboot", "--all", "--campaign", "c", "--yes"}
	p := s.Start(args...)
	p.Until("every host is done", gate.Reached)
	p.Kill()
	gate.Open()

	s.StateDir = t.TempDir()
	s.Run(args...).Want(0)

	log.want(t, "preOff", "postOn")
	wantRebooted(t, s.Hosts...)
	probe.WantInService(t, s, s.Hosts...)
}
