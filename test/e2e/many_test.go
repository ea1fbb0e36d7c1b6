package e2e

import (
	"slices"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestSeveralHostsGoDownTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t, labtest.Workers(3)...)
	n1, n2, spare := s.Hosts[0], s.Hosts[1], s.Hosts[2]
	s.Deployment(labtest.Workload{Name: "slow", Replicas: 2, On: n2, Annotations: map[string]string{lab.StopTime: "1s"}})
	wantAsBefore := s.remember(s.Hosts...)
	finish1, finish2 := n1.HoldShutdown(), n2.HoldShutdown()

	off := s.begin("off", s.Name+"-n[1-2]")
	off.Until("the empty host shuts down", func() bool { return n1.Phase() == lab.ShuttingDown })
	wantEqual(t, "pods on the other host at the first request", s.PodsOn(n2), nil)
	off.Until("both shut down at once", func() bool { return n2.Phase() == lab.ShuttingDown })
	finish1()
	finish2()
	r := s.wait(off).Want(0)
	wantResult(t, r, n1, "done", "off")
	wantResult(t, r, n2, "done", "off")
	s.AwaitReady("slow", 2)
	wantEqual(t, "pods on the spare host", len(s.PodsOn(spare)), 2)

	r = s.do("on", "--all").Want(0)
	wantResult(t, r, n1, "done", "on")
	wantResult(t, r, spare, "unchanged", "on")
	wantActions(t, n2, bmc.SoftOff, bmc.PowerOn)
	wantActions(t, spare)
	wantAsBefore()
}

func TestOneFailedDrainStopsAllUnlessKeepGoing(t *testing.T) {
	t.Parallel()
	s := newSite(t, labtest.Workers(2)...)
	stuck, free := s.Hosts[0], s.Hosts[1]
	s.pinned("db", stuck)
	s.ConfigureHost(stuck, `drain: {timeout: 1s}`)
	wantStuckAsBefore, wantFreeAsBefore := s.remember(stuck), s.remember(free)

	s.run("off", "--all", "--yes").Want(1, "--keep-going")
	wantActions(t, free)
	wantFreeAsBefore()
	wantStuckAsBefore()

	r := s.do("off", "--all", "--keep-going").Want(1)
	wantResult(t, r, stuck, "failed", "on")
	wantResult(t, r, free, "done", "off")
	wantActions(t, stuck)
	wantStuckAsBefore()
}

func TestOneRefusalStopsAllUnlessKeepGoing(t *testing.T) {
	t.Parallel()
	s := newSite(t, labtest.Workers(2)...)
	refused, free := s.Hosts[0], s.Hosts[1]
	s.Pod(labtest.Workload{Name: "debug", On: refused})

	wantRefused(t, s.do("off", "--all"), refused, "debug")
	s.wantOnlyReads()

	r := s.do("off", "--all", "--keep-going").Want(1)
	wantResult(t, r, refused, "refused", "on")
	wantResult(t, r, free, "done", "off")

	// This time no host is changed.
	s.run("off", "--all", "--keep-going", "--yes").Want(3)
	wantActions(t, refused)
	wantActions(t, free, bmc.SoftOff)
}

func TestSelectingHosts(t *testing.T) {
	t.Parallel()
	rack := func(name string) lab.Spec { return lab.Spec{NoNode: true, Labels: map[string]string{"rack": name}} }
	s := newSite(t, rack("r1"), rack("r1"), rack("r2"))
	n1, n2, n3 := s.Hosts[0].Name, s.Hosts[1].Name, s.Hosts[2].Name

	for _, c := range []struct{ args, want []string }{
		{[]string{n3, n3}, []string{n3}},
		{[]string{s.Name + "-n[1,3]"}, []string{n1, n3}},
		{[]string{"-l", "rack=r1"}, []string{n1, n2}},
		{[]string{"-l", "rack in (r1,r2)", "-x", n2}, []string{n1, n3}},
		{[]string{"--all", "-x", s.Name + "-n[1-2]"}, []string{n3}},
	} {
		var got []string
		for _, host := range s.Run(slices.Concat([]string{"off", "--dry-run", "-o", "json"}, c.args)...).Want(0).JSON().Hosts {
			got = append(got, host.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q selected %v, want %v", c.args, got, c.want)
		}
	}
}
