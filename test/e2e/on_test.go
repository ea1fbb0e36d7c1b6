package e2e

import (
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// down makes a site of one host that off has taken down.
func down(t *testing.T, spec lab.Spec) (s *site, m *lab.Machine, wantAsBefore func()) {
	t.Helper()
	s, m = single(t, spec)
	wantAsBefore = s.remember(m)
	s.Run("off", m.Name, "--yes").Want(0)
	return s, m, wantAsBefore
}

func TestOnNoWaitLeavesTheRestToAnyone(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{})
	finishBoot := n1.HoldBoot()

	s.run("on", n1.Name, "--yes", "--no-wait").Want(0, "nodepower on "+n1.Name)
	s.wantHeld(n1, "onRequested")
	finishBoot()
	s.StateDir = t.TempDir()
	wantResult(t, s.do("on", n1.Name).Want(0), n1, "done", "on")
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
	wantAsBefore()
}

func TestOnLeavesANodeThatDoesNotReturnCordoned(t *testing.T) {
	t.Parallel()
	s, n1, _ := down(t, lab.Spec{})
	finishBoot := n1.HoldBoot()
	s.run("on", n1.Name, "--yes", "--ready-timeout", "1s").Want(1, "boot", "cordoned")
	s.wantHeld(n1, "onRequested")

	n1.Set(func(settings *lab.Settings) { settings.NotReady = true })
	finishBoot()
	s.AwaitPhase(n1, lab.Running)
	s.run("on", n1.Name, "--yes", "--ready-timeout", "2s").Want(1, "Ready", "cordoned")
	s.wantHeld(n1, "onRequested")
}

func TestOnWaitsForDaemonSets(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.DaemonSet(labtest.Workload{Name: "cni"})
	wantAsBefore, pod := s.remember(n1), s.Pods("cni")[0].Name
	s.run("off", n1.Name, "--yes").Want(0)
	s.Kubectl("annotate", "pod", pod, lab.Health+"="+lab.CrashLoop)

	on := s.begin("on", n1.Name)
	on.Await("DaemonSet " + s.Namespace + "/cni")
	s.wantHeld(n1, "onRequested")
	s.Kubectl("annotate", "pod", pod, lab.Health+"-")
	s.wait(on).Want(0)
	wantAsBefore()
}

func TestOnWarnsOfLostHardware(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{Initial: lab.Settings{MemoryGiB: 64, CPUs: 16, GPUs: 4}})
	n1.Set(func(settings *lab.Settings) { settings.MemoryGiB, settings.CPUs, settings.GPUs = 48, 8, 3 })

	host := wantResult(t, s.do("on", n1.Name).Want(0), n1, "done", "on")
	wantAll(t, warnings(host), "memory", "48", "64", "cpu", "nvidia.com/gpu")
	wantAsBefore()
}

func TestOnKeepsTryingABMCThatIsStarting(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1, wantAsBefore := down(t, lab.Spec{Protocol: protocol})
		n1.BMC.Silence()
		on := s.begin("on", n1.Name, "--bmc-timeout", "1s")
		on.Await("BMC")
		n1.BMC.Heal()
		wantResult(t, s.wait(on).Want(0), n1, "done", "on")
		wantAsBefore()
	})
}

func TestOnAndStatusWithTheAPIServerDown(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{})
	s.Proxy.Cut()

	s.run("status").Want(0, "off", "API server")
	on := s.begin("on", n1.Name)
	on.Until("the host runs", func() bool { return n1.Phase() == lab.Running })
	on.Await("API server")
	s.Proxy.Restore()
	wantResult(t, s.wait(on).Want(0), n1, "done", "on")
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
	wantAsBefore()
}

func TestOnStartsAHostWithNoRecord(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantAsBefore, oldBoot := s.remember(n1), n1.BootID()
	n1.PullPlug()
	finishBoot := n1.HoldBoot()

	on := s.begin("on", n1.Name)
	on.Await("new boot")
	finishBoot()
	wantResult(t, s.wait(on).Want(0), n1, "done", "on")
	if s.Node(n1).Status.NodeInfo.BootID == oldBoot {
		t.Error("on ended before the node reported its new boot")
	}
	wantAsBefore()
}

func TestOnWaitsForTheNewBootOfADrainedHostThatLostPower(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.run("drain", n1.Name, "--yes").Want(0)
	n1.PullPlug()
	finishBoot := n1.HoldBoot()
	s.run("on", n1.Name, "--yes", "--no-wait").Want(0)

	on := s.begin("on", n1.Name)
	on.Await("waiting for the node")
	finishBoot()
	s.wait(on).Want(0)
}

func TestOnStartsTheHostAlthoughTheTokenIsRejected(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{})
	s.UseToken("expired")

	wantResult(t, s.do("on", n1.Name).Want(1, "credentials"), n1, "failed", "on")
	s.wantHeld(n1, "off")
	s.UseToken(s.Lab.ProductToken)
	s.run("on", n1.Name, "--yes").Want(0)
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
	wantAsBefore()
}
