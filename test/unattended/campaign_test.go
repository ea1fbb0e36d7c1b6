package unattended

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func setWindow(s *labtest.Site, start, end time.Time) {
	s.Configure(fmt.Sprintf("windows: {nightly: {start: %q, end: %q, timezone: UTC}}", start.UTC().Format("15:04"), end.UTC().Format("15:04")))
}

// A window ends on the minute. So that the wait costs nothing, this test is the
// package's first, has its own control plane, and lets the serial tests run meanwhile.
func TestCampaignCutShortByItsWindow(t *testing.T) {
	s := labtest.NewPrivate(t, labtest.Workers(3)...)
	first, rest := s.Hosts[0], s.Hosts[1:]
	labtest.Binary(t)
	end := time.Now().Add(90 * time.Second).Truncate(time.Minute)
	setWindow(s, end.Add(-time.Hour), end)
	args := []string{"reboot", "--all", "--campaign", "kernel-7", "--window", "nightly", "--ready-timeout", "1h", "--yes"}
	boot := first.HoldBoot()
	p := s.Start(append(args, "-o", "json")...)
	p.Until("the first host boots", func() bool { return first.Phase() == lab.Booting })

	t.Parallel()
	<-time.After(time.Until(end))
	boot()

	r := p.Wait().Want(4)
	probe.WantResult(t, r, first, "done", "")
	for _, m := range rest {
		probe.WantResult(t, r, m, "deferred", "window")
	}
	wantUntouched(t, rest...)
	probe.WantInService(t, s, s.Hosts...)

	s.StateDir = t.TempDir()
	s.Run("status").Want(0, "kernel-7", "1 of 3")
	var status struct {
		Campaigns []struct {
			Name string
			Done int
			Left []string
		}
	}
	s.Run("status", "-o", "json").Want(0).Decode(&status)
	if c := status.Campaigns; len(c) != 1 || c[0].Name != "kernel-7" || c[0].Done != 1 || !slices.Equal(c[0].Left, []string{rest[0].Name, rest[1].Name}) {
		t.Errorf("status has the campaigns %+v", c)
	}

	setWindow(s, end.Add(-time.Hour), end.Add(3*time.Hour))
	wantSilent(t, s.Run(append(args, "-q")...))
	wantRebooted(t, s.Hosts...)
	probe.WantInService(t, s, s.Hosts...)
	s.Run("status").Want(0, "kernel-7", "3 of 3")

	// The cron line stays in place, and has nothing to do or say, whatever the time.
	wantSilent(t, s.Run(append(args, "-q")...))
	setWindow(s, end.Add(-time.Hour), end)
	wantSilent(t, s.Run(append(args, "-q")...))
	wantRebooted(t, s.Hosts...)
}

func TestClosedWindowSaysWhenItOpens(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, labtest.Workers(1)...)
	m, opens := s.Hosts[0], time.Now().UTC().Add(3*time.Hour)
	setWindow(s, opens, opens.Add(time.Hour))

	for _, command := range []string{"reboot", "off", "drain"} {
		r := s.Run(command, m.Name, "--window", "nightly", "--yes", "-o", "json").Want(4, opens.Format("15:04"))
		probe.WantResult(t, r, m, "deferred", "window")
	}
	s.Run("reboot", m.Name, "--window", "nightly", "--yes").Want(4, "nightly", opens.Format("15:04"))
	s.Run("reboot", m.Name, "--window", "nightlx", "--yes").Want(2, "nightlx", "nightly")
	wantUntouched(t, m)
	probe.WantInService(t, s, m)
}

func TestHalfDoneHostIsFinishedOutsideTheWindow(t *testing.T) {
	s := labtest.New(t, labtest.Workers(2)...)
	n1, n2 := s.Hosts[0], s.Hosts[1]
	p, gate := startHeld(t, s, "postOff", "reboot", "--all", "--campaign", "c", "--yes")
	p.Kill()
	gate.Open()
	setWindow(s, time.Now().Add(3*time.Hour), time.Now().Add(4*time.Hour))

	r := s.Run("reboot", "--all", "--campaign", "c", "--window", "nightly", "--yes", "-o", "json").Want(4)

	probe.WantResult(t, r, n1, "done", "")
	probe.WantResult(t, r, n2, "deferred", "window")
	wantRebooted(t, n1)
	wantUntouched(t, n2)
	probe.WantInService(t, s, s.Hosts...)
	if got := s.Node(n1).Annotations[probe.Campaign]; got != "c" {
		t.Errorf("the finished host's campaign is %q", got)
	}
}

// A failed reboot advises "on", which must count for the campaign.
func TestHostFinishedByOnIsNotRebootedAgain(t *testing.T) {
	s := labtest.New(t, labtest.Workers(2)...)
	n1 := s.Hosts[0]
	args := []string{"reboot", "--all", "--campaign", "c", "--yes"}
	boot := n1.HoldBoot()
	s.Run(append(args, "--ready-timeout", "300ms")...).Want(1, "nodepower on "+n1.Name)
	boot()

	s.Run("on", n1.Name, "--yes").Want(0)
	s.Run(args...).Want(0)

	wantRebooted(t, s.Hosts...)
	probe.WantInService(t, s, s.Hosts...)
}

func TestBadWindowIsAnInventoryError(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, lab.Spec{NoNode: true})
	for cause, window := range map[string]string{
		"Mars/Olympus": `{start: "22:00", end: "04:00", timezone: Mars/Olympus}`,
		"nightly":      `{start: "22:00", end: "22:00", timezone: UTC}`,
	} {
		s.Configure("windows: {nightly: " + window + "}")
		r := s.Run("reboot", "--all", "--window", "nightly", "--yes").Want(2, cause)
		if !regexp.MustCompile(`inventory\.yaml:\d+`).MatchString(r.Stderr) {
			t.Errorf("the error names no line: %s", r)
		}
	}
	wantUntouched(t, s.Hosts...)
}
