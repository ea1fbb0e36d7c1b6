package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestFailingHookIsUndoneInReverse(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := single(t, lab.Spec{Protocol: protocol})
		s.Deployment(labtest.Workload{Name: "web", On: n1})
		s.Configure(fmt.Sprintf(`hooks:
  - {name: a, preOff: %[1]s, undo: %[1]s, postOn: ["false"]}
  - {name: b, preOff: %[2]s, postOn: %[2]s}
  - {name: broken, preOff: [sh, -c, "echo pool is degraded >&2; exit 7"], undo: %[3]s}
  - {name: later, preOff: %[4]s, undo: %[4]s}`, logStage("a"), logStage("b"), logStage("broken"), logStage("later")))
		wantAsBefore, pods := s.remember(n1), s.PodsOn(n1)

		host := wantResult(t, s.do("off", n1.Name).Want(1), n1, "failed", "on")
		wantAll(t, host.Error, "broken", "pool is degraded")
		wantEqual(t, "stages", s.stages(), []string{"a:preOff", "b:preOff", "broken:undo", "b:undo", "a:undo"})
		wantEqual(t, "pods", s.PodsOn(n1), pods)
		wantActions(t, n1)
		wantAsBefore()
		wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)
	})
}

func TestFailedUndoKeepsTheRecordForOn(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`hooks: [{name: flags, preOff: ["false"], undo: [test, -e, repaired]}]`)
	wantAsBefore := s.remember(n1)

	s.run("off", n1.Name, "--yes").Want(1, "nodepower on "+n1.Name)
	if s.Node(n1).Annotations[recordAnnotation] == "" {
		t.Fatal("the record is gone although the undo failed")
	}
	s.write("repaired", "")
	s.run("on", n1.Name, "--yes").Want(0)
	wantActions(t, n1)
	wantAsBefore()
}

func TestBudgetThatNeverYields(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := pair(t, protocol)
		s.pinned("db", n1)
		wantAsBefore, pod := s.remember(n1), s.Pods("db")[0].Name

		// --hard changes the power request, and waives nothing before it.
		host := wantResult(t, s.do("off", n1.Name, "--hard", "--drain-timeout", "3s").Want(1), n1, "failed", "on")
		wantEqual(t, "code", host.Code, "drain-timeout")
		wantEqual(t, "blockers", reasons(host), map[string]string{pod: "DisruptionBudget"})
		wantEqual(t, "pods", s.PodsOn(n1), []string{s.Namespace + "/" + pod})
		wantActions(t, n1)
		wantAsBefore()
		wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)
	})
}

var signalCodes = map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143}

// eachSignal runs test for both signals and both protocols.
func eachSignal(t *testing.T, test func(t *testing.T, protocol lab.Protocol, signal syscall.Signal)) {
	for signal := range signalCodes {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) { test(t, protocol, signal) })
		})
	}
}

func TestSignalInTheDrainUndoesAll(t *testing.T) {
	t.Parallel()
	eachSignal(t, func(t *testing.T, protocol lab.Protocol, signal syscall.Signal) {
		s, n1 := single(t, lab.Spec{Protocol: protocol})
		s.pinned("db", n1)
		s.Configure(fmt.Sprintf(`hooks: [{name: a, preOff: %[1]s, undo: %[1]s}]`, logStage("a")))
		wantAsBefore := s.remember(n1)

		off := s.begin("off", n1.Name)
		off.Until("it tries an eviction", s.evicting)
		off.Signal(signal)
		wantResult(t, s.wait(off).Want(signalCodes[signal]), n1, "failed", "on")
		wantEqual(t, "stages", s.stages(), []string{"a:preOff", "a:undo"})
		wantActions(t, n1)
		wantAsBefore()
		wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)
	})
}

func TestSignalAfterTheRequestUndoesNothing(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := single(t, lab.Spec{Protocol: protocol})
		finishShutdown := n1.HoldShutdown()

		off := s.begin("off", n1.Name)
		off.Until("the host shuts down", func() bool { return n1.Phase() == lab.ShuttingDown })
		off.Signal(syscall.SIGINT)
		wantResult(t, s.wait(off).Want(130, "its node is cordoned"), n1, "failed", "")
		s.wantHeld(n1, "offRequested")
		wantEqual(t, "open sessions", n1.BMC.Sessions(), 0)

		finishShutdown()
		s.AwaitPhase(n1, lab.Off)
		s.do("off", n1.Name).Want(0)
		s.wantHeld(n1, "off")
		wantActions(t, n1, bmc.SoftOff)
	})
}

func (s *site) evicting() bool {
	return strings.Contains(strings.Join(s.Proxy.Requests(), "\n"), "/eviction")
}

func TestSomeoneElsesCordonOutlivesOn(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.Redfish)
	s.Deployment(labtest.Workload{Name: "web", On: n1})
	s.PatchNode(n1, `{"spec":{"unschedulable":true,"taints":[{"key":"repair","value":"fan","effect":"NoSchedule"}]}}`)
	wantAsBefore := s.remember(n1)

	s.run("off", n1.Name, "--yes").Want(0)
	if request := n1.Requests()[0]; !request.Drained() {
		t.Errorf("a cordoned node was taken for a drained one: %v", request)
	}
	s.run("on", n1.Name, "--yes").Want(0, "cordon")
	wantAsBefore()
	wantResult(t, s.do("on", n1.Name).Want(0), n1, "unchanged", "on")
	wantAsBefore()
}

func TestKeepCordon(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.pinned("db", n1)
	wantAsBefore := s.remember(n1)

	s.run("off", n1.Name, "--yes", "--drain-timeout", "1s", "--keep-cordon").Want(1, "nodepower on "+n1.Name)
	s.wantHeld(n1, "draining")
	wantActions(t, n1)

	s.Kubectl("delete", "pdb", "db")
	s.run("off", n1.Name, "--yes").Want(0)
	s.run("on", n1.Name, "--yes", "--keep-cordon").Want(0)
	if !s.Node(n1).Spec.Unschedulable {
		t.Error("on --keep-cordon uncordoned the node")
	}
	s.run("status").Want(0, "cordoned")
	s.run("on", n1.Name, "--yes").Want(0)
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)
	wantAsBefore()
}

func TestFailedOffLeavesAnEarlierDrainInPlace(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.run("drain", n1.Name, "--yes", "--reason", "kernel tracing").Want(0)
	s.Configure(`hooks: [{name: ceph, preOff: ["false"]}]`)

	s.run("off", n1.Name, "--yes").Want(1)
	if !s.Node(n1).Spec.Unschedulable {
		t.Error("the failed off undid the cordon of an earlier drain")
	}
	wantActions(t, n1)
}

func TestFailedRerunAfterTheRequestKeepsTheCordon(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{Initial: lab.Settings{IgnoreSoftOff: true}})
	s.run("off", n1.Name, "--yes", "--power-timeout", "2s").Want(1)
	s.Configure(`hooks: [{name: ceph, preOff: ["false"]}]`)

	s.run("off", n1.Name, "--yes", "--power-timeout", "2s").Want(1)
	s.wantHeld(n1, "offRequested")
}

func TestNoRequestWithoutItsRecord(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantAsBefore := s.remember(n1)
	s.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("offRequested")) {
			http.Error(w, "denied by policy", http.StatusForbidden)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		api.ServeHTTP(w, r)
	})

	wantResult(t, s.do("off", n1.Name).Want(1), n1, "failed", "on")
	wantActions(t, n1)
	wantAsBefore()
}
