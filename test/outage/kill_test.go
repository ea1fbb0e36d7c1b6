package outage

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

// Each command is killed three times, further on each time, and every run has a
// new state folder. The control planes are known only as the last of the stages.
func TestDownAndUpGoOnAfterKills(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "brain", 6)
	compute, storage := c.workers[:4], c.workers[4:]
	for _, m := range compute {
		c.ConfigureHost(m, "labels: {role: compute}")
	}
	for _, m := range storage {
		c.ConfigureHost(m, "labels: {role: storage}")
	}
	preOff, postOn := probe.NewGate(t), probe.NewGate(t)
	c.Configure("clusters: {lab: {stages: [role=compute, role=storage, role=brain]}}")
	c.Configure(fmt.Sprintf("hooks: [{name: gate, selector: role=compute, preOff: %s, postOn: %s}]", preOff.Argv(), postOn.Argv()))
	awaitWorkloads := c.addWorkloads()
	cordoned := compute[3]
	c.PatchNode(cordoned, `{"spec":{"unschedulable":true}}`)

	killAt := func(args []string, what string, reached func() bool, release func()) {
		t.Helper()
		c.StateDir = t.TempDir()
		p := c.Start(args...)
		p.Until(what, reached)
		p.Kill()
		release()
	}
	in := func(m *lab.Machine, phase lab.Phase) func() bool { return func() bool { return m.Phase() == phase } }

	killAt(down(), "a preOff hook runs", preOff.Reached, preOff.Open)
	killAt(down(), "the second stage shuts down", in(storage[0], lab.ShuttingDown), storage[0].HoldShutdown())
	// One control plane takes no notice of its request, so the rerun has work left and no API server.
	last := c.planes[0]
	last.Set(func(s *lab.Settings) { s.IgnoreSoftOff = true })
	killAt(down(), "the API server has gone", func() bool {
		return len(last.Requests()) > 0 && c.planes[1].Phase() == lab.Off && c.planes[2].Phase() == lab.Off && !c.Lab.APIReady(t.Context())
	}, func() { last.Set(func(s *lab.Settings) { s.IgnoreSoftOff = false }) })
	c.Run(down()...).Want(0)

	wantOff(t, c.Hosts...)
	wantStoppedBefore(t, compute, storage)
	wantStoppedBefore(t, c.workers, c.planes)

	var boots []func()
	for _, m := range c.planes {
		boots = append(boots, m.HoldBoot())
	}
	killAt(up(), "every control plane has power before any has booted", func() bool {
		return !slices.ContainsFunc(c.planes, func(m *lab.Machine) bool { return m.Phase() != lab.Booting })
	}, func() {
		wantOff(t, c.workers...)
		for _, release := range boots {
			release()
		}
	})
	killAt(up(), "the second stage boots", in(storage[1], lab.Booting), storage[1].HoldBoot())
	killAt(up(), "a postOn hook runs", postOn.Reached, postOn.Open)
	c.StateDir = t.TempDir()
	c.Run(up()...).Want(0)

	wantStartedBefore(t, c.planes, storage)
	wantStartedBefore(t, storage, compute)
	for _, m := range c.Hosts {
		if got := slices.Compact(m.Actions()); !slices.Equal(got, []bmc.Action{bmc.SoftOff, bmc.PowerOn}) {
			t.Errorf("the BMC of %s got %v", m.Name, m.Actions())
		}
	}
	probe.WantInService(t, c.Site, slices.Concat(c.planes, storage, compute[:3])...)
	if traces := probe.Traces(c.Node(cordoned)); !slices.Equal(traces, []string{"a cordon"}) {
		t.Errorf("the node that was cordoned is left with %q", traces)
	}
	awaitWorkloads()
	c.AwaitReady("agent", len(c.Hosts))
}
