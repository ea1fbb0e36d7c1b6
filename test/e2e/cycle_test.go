package e2e

import (
	"fmt"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/openipmi"
)

func TestOffThenOn(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := pair(t, protocol)
		s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: n1})
		s.MaxUnavailable("web", 1)
		s.PatchNode(n1, fmt.Sprintf(`{"metadata":{"labels":{%q:"kubeadm"}}}`, excludeBalancers))
		wantAsBefore := s.remember(n1)

		finishShutdown := n1.HoldShutdown()
		off := s.begin("off", n1.Name, "--reason", "replace DIMM")
		off.Until("the host shuts down", func() bool { return n1.Phase() == lab.ShuttingDown })
		request := n1.Requests()[0]
		if !request.Drained() || phaseOf(request.Record) != "offRequested" {
			t.Errorf("the request was %v with the record %s", request, request.Record)
		}
		for _, label := range []string{excludeBalancers, excludeRemediation} {
			if _, ok := request.Node.Labels[label]; !ok {
				t.Errorf("the node lacked %s at the request", label)
			}
		}
		s.AwaitReady("web", 2)
		s.run("status", n1.Name).Want(0, "replace DIMM")
		if !off.Running() {
			t.Fatal("off ended before the power went")
		}
		finishShutdown()
		wantResult(t, s.wait(off).Want(0), n1, "done", "off")
		s.wantHeld(n1, "off")
		wantResult(t, s.do("off", n1.Name).Want(0), n1, "unchanged", "off")
		wantActions(t, n1, bmc.SoftOff)

		// The node still reads Ready from its old boot, which must not count.
		finishBoot := n1.HoldBoot()
		on := s.begin("on", n1.Name)
		on.Await("new boot")
		s.wantHeld(n1, "onRequested")
		finishBoot()
		wantResult(t, s.wait(on).Want(0), n1, "done", "on")
		wantAsBefore()
		wantResult(t, s.do("on", n1.Name).Want(0), n1, "unchanged", "on")
		wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
		wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)
	})
}

func TestOffThenOnAgainstOpenIPMI(t *testing.T) {
	t.Parallel()
	sim := openipmi.Start(t, bmc.On)
	s, m := single(t, lab.Spec{NoNode: true, Protocol: lab.IPMI})
	s.ConfigureHost(m, fmt.Sprintf(`bmc: {address: %q}`, sim.Address()))
	s.Env = append(s.Env, lab.PasswordEnv+"="+openipmi.Password)

	s.run("off", m.Name, "--yes", "--reason", "new disks").Want(0)
	wantEqual(t, "power", sim.Power(), bmc.Off)
	s.run("status").Want(0, "new disks")
	s.run("on", m.Name, "--yes").Want(0)
	wantEqual(t, "power requests", sim.Actions(), []bmc.Action{bmc.SoftOff, bmc.PowerOn})
	wantNone(t, s.run("status").Want(0).Stdout, "new disks")
	wantEqual(t, "open sessions", sim.Sessions(), 0)
	wantEqual(t, "API requests", s.Proxy.Requests(), nil)
}
