package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func outOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}

// guard starts a pod on m, and returns a check that a fence has not released it.
func (s *site) guard(m *lab.Machine) (wantNotReleased func()) {
	s.t.Helper()
	s.StatefulSet(labtest.Workload{Name: "db", On: m})
	uid := s.Pods("db")[0].UID
	return func() {
		s.t.Helper()
		if outOfService(s.Node(m)) {
			s.t.Error("the node has the out-of-service taint")
		}
		if pods := s.Pods("db"); len(pods) != 1 || pods[0].UID != uid || pods[0].DeletionTimestamp != nil {
			s.t.Error("the pod was deleted")
		}
	}
}

func TestFenceWithAnUnreachableBMC(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := single(t, lab.Spec{Protocol: protocol})
		wantNotReleased := s.guard(n1)
		s.MarkDead(n1)
		n1.BMC.Silence()

		s.run("fence", n1.Name, "--yes", "--allow", "unverified", "--bmc-timeout", "500ms").Want(3)
		wantNotReleased()
		s.wantOnlyReads()
	})
}

func TestFenceWithAnotherMachinesUUID(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, named, wired := crossed(t, lab.Spec{Protocol: protocol})
		wantNotReleased := s.guard(named)
		s.MarkDead(named)

		wantRefused(t, s.do("fence", named.Name, "--allow", "unverified"), named, wired.Node)
		wantNotReleased()
		s.wantOnlyReads()
		wantActions(t, wired)
	})
}

func TestFenceStopsWhenTheNodeOutlivesThePower(t *testing.T) {
	t.Parallel()
	s, named, wired := crossed(t, lab.Spec{Initial: lab.Settings{ReportedUUID: new(placeholderUUID), LeaseSeconds: 12}})
	wantNotReleased := s.guard(named)
	wantAsBefore := s.remember(named)

	wantAll(t, wantResult(t, s.do("fence", named.Name, "--allow", "unverified").Want(1), named, "failed", "").Error, "another machine")
	wantNotReleased()
	wantActions(t, wired, bmc.HardOff)

	// The node's record must not let a second try skip the test.
	s.run("fence", named.Name, "--yes", "--allow", "unverified").Want(1, "nodepower on "+named.Name)
	wantNotReleased()

	s.run("on", named.Name, "--yes", "--ready-timeout", "1m").Want(0)
	wantActions(t, wired, bmc.HardOff, bmc.PowerOn)
	wantAsBefore()
}

func TestUnverifiedFenceReleasesASilentNode(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{Initial: lab.Settings{ReportedUUID: new(placeholderUUID)}})
	s.StatefulSet(labtest.Workload{Name: "db", On: n1})
	s.run("fence", n1.Name, "--yes", "--allow", "unverified").Want(0)
	wantEqual(t, "pods on the fenced node", s.PodsOn(n1), nil)
}

func TestFenceWhenTheBMCDoesNotReadOff(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantNotReleased := s.guard(n1)
	wantAsBefore := s.remember(n1)
	s.MarkDead(n1)
	s.fakeBMC(n1, deaf{n1}, nil)

	wantResult(t, s.do("fence", n1.Name, "--power-timeout", "1s").Want(1), n1, "failed", "on")
	wantNotReleased()

	n1.Thaw()
	s.run("on", n1.Name, "--yes", "--ready-timeout", "1m").Want(0)
	wantAsBefore()
}

// deaf is a machine whose power no request changes.
type deaf struct{ *lab.Machine }

func (deaf) Act(bmc.Action) {}

func TestFenceWhenThePowerComesBack(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Pod(labtest.Workload{Name: "tolerant", On: n1, Edit: func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}})
	s.MarkDead(n1)
	n1.HoldBoot()
	// The first change to the node after the power went is the taint.
	s.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/nodes/") && n1.Phase() == lab.Off {
			n1.PressOn()
		}
		api.ServeHTTP(w, r)
	})

	wantResult(t, s.do("fence", n1.Name).Want(1), n1, "failed", "")
	if outOfService(s.Node(n1)) {
		t.Error("a running node has the out-of-service taint")
	}
	wantEqual(t, "pods", s.PodsOn(n1), []string{s.Namespace + "/tolerant"})
}

func TestFenceWithTheAPIServerDown(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantNotReleased := s.guard(n1)
	s.ConfigureHost(n1, `bmc: {uuid: `+n1.SystemUUID+`}`)
	s.Proxy.Cut()

	wantAll(t, wantResult(t, s.do("fence", n1.Name).Want(1), n1, "failed", "off").Error, "not released")
	wantNotReleased()

	s.Proxy.Restore()
	wantResult(t, s.do("fence", n1.Name).Want(0), n1, "done", "off")
	wantEqual(t, "pods on the fenced node", s.PodsOn(n1), nil)
	wantActions(t, n1, bmc.HardOff)
}

func TestFenceOutlivesAFailingHook(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`hooks: [{name: ceph, check: ["false"], preOff: ["false"]}]`)
	wantAll(t, warnings(wantResult(t, s.do("fence", n1.Name).Want(0), n1, "done", "off")), "ceph")
}
