package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

// Each test here is a failure that operators of bare-metal clusters have reported of other tools.

func TestPodsLeaveBeforeTheShutdownRequest(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.Redfish)
	slow := map[string]string{lab.StopTime: "1s"}
	volume := s.Volume("data")
	s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: n1, Annotations: slow})
	s.StatefulSet(labtest.Workload{Name: "db", On: n1, Annotations: slow, Claims: []string{"data"}})
	testenv.Eventually(t, "the volume is in use", func() bool { return len(s.Node(n1).Status.VolumesInUse) == 1 })
	n1.Set(func(settings *lab.Settings) { settings.DetachTime = time.Second })

	s.run("off", n1.Name, "--yes").Want(0)
	request := n1.Requests()[0]
	if !request.Drained() || len(request.Node.Status.VolumesInUse) != 0 {
		t.Errorf("the request was %v with the volumes %v in use, want no pod and no %s", request, request.Node.Status.VolumesInUse, volume)
	}
	s.AwaitReady("web", 2)
	s.AwaitReady("db", 1)
}

func TestHundredsOfFinishedPodsNeedNoFlagAndNoEndlessLine(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.barePods(200, n1, func(i int) labtest.Workload {
		w := labtest.Workload{Name: fmt.Sprint("finished-", i), Annotations: map[string]string{lab.SucceedAfter: "0s"}}
		if i%2 == 0 {
			w.Annotations, w.Edit = map[string]string{lab.FailAfter: "0s"}, withEmptyDir
		}
		return w
	})
	s.barePods(20, n1, func(i int) labtest.Workload { return labtest.Workload{Name: fmt.Sprint("live-", i)} })
	testenv.Eventually(t, "the pods have finished", func() bool {
		pods, err := s.Client.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
		return err == nil && len(pods.Items) == 20
	})

	r := s.run("off", n1.Name, "--yes").Want(3, "17 more")
	wantNone(t, r.Stdout+r.Stderr, "finished-")
	for line := range strings.Lines(r.Stdout + r.Stderr) {
		if strings.Count(line, "live-") > 3 {
			t.Errorf("a line names more than three pods: %s", line)
		}
	}
	wantEqual(t, "blockers in JSON", len(s.Run("off", n1.Name, "--yes", "-o", "json").Want(3).Host(n1.Name).Blockers), 20)

	s.Kubectl("delete", "pods", "--field-selector=status.phase!=Succeeded,status.phase!=Failed", "--wait=false")
	s.run("off", n1.Name, "--yes").Want(0)
	if request := n1.Requests()[0]; !request.Drained() {
		t.Errorf("the request was %v", request)
	}
}

// barePods binds n pods with no owner to m, and does not wait for them.
func (s *site) barePods(n int, m *lab.Machine, describe func(i int) labtest.Workload) {
	s.t.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		w := describe(i)
		template := s.Template(w)
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Spec.NodeName = w.Name, m.Node
		group.Go(func() error {
			_, err := s.Client.CoreV1().Pods(s.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	must(s.t, group.Wait())
}

func TestDeadNodeIsRefusedAndFenceReleasesItsPods(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := pair(t, protocol)
		s.StatefulSet(labtest.Workload{Name: "db", On: n1})
		s.pinned("web", n1)
		wantAsBefore := s.remember(n1)
		s.MarkDead(n1)

		wantRefused(t, s.do("off", n1.Name), n1, "fence", "--skip-drain")
		s.wantOnlyReads()

		s.run("fence", n1.Name, "--yes").Want(0)
		if request := n1.Requests()[0]; outOfService(request.Node) || len(request.Pods) != 2 || phaseOf(request.Record) != "fencing" {
			t.Errorf("the request was %v, with the taints %v and the record %s", request, request.Node.Spec.Taints, request.Record)
		}
		if !outOfService(s.Node(n1)) {
			t.Error("the node has no out-of-service taint")
		}
		wantEqual(t, "pods on the fenced node", s.PodsOn(n1), nil)
		s.AwaitReady("db", 1)
		s.AwaitReady("web", 1)
		wantResult(t, s.do("fence", n1.Name).Want(0), n1, "unchanged", "off")

		s.run("on", n1.Name, "--yes").Want(0)
		wantActions(t, n1, bmc.HardOff, bmc.PowerOn)
		wantAsBefore()
		s.Deployment(labtest.Workload{Name: "after", On: n1})
	})
}

// Not parallel: quorum is counted over the whole cluster.
func TestStuckPodOnACompactClusterIsNamedAndTheNodeRestored(t *testing.T) {
	s := newSite(t, labtest.ControlPlanes(3)...)
	n1 := s.Hosts[0]
	shortGrace := func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) }
	s.Deployment(labtest.Workload{Name: "pending", On: n1, NoWait: true, Annotations: map[string]string{lab.StartTime: "never"}})
	s.pinned("budget", n1)
	s.Deployment(labtest.Workload{Name: "silent", On: n1, Edit: shortGrace, Annotations: map[string]string{lab.StopTime: "never"}})
	s.Deployment(labtest.Workload{Name: "held", On: n1, Edit: func(pod *corev1.PodTemplateSpec) {
		shortGrace(pod)
		pod.Finalizers = []string{"example.net/backup"}
	}})
	testenv.Eventually(t, "the Pending pod is bound", func() bool { return len(s.PodsOn(n1)) == 4 })
	held := s.Pods("held")[0].Name
	want := map[string]string{s.Pods("budget")[0].Name: "DisruptionBudget", s.Pods("silent")[0].Name: "KubeletSilent", held: "Finalizer"}
	wantAsBefore := s.remember(n1)

	off := s.begin("off", n1.Name)
	for pod := range want {
		off.Await(pod)
	}
	for _, cause := range []string{"allows 0", "example.net/backup", "kubelet"} {
		off.Await(cause)
	}
	off.Signal(os.Interrupt)
	wantEqual(t, "blockers", reasons(s.wait(off).Want(130).Host(n1.Name)), want)
	wantAsBefore()

	// A second drain finds the held pod finished, which is only a warning.
	delete(want, held)
	host := wantResult(t, s.do("off", n1.Name, "--drain-timeout", "2s").Want(1), n1, "failed", "on")
	wantEqual(t, "blockers", reasons(host), want)
	wantAll(t, warnings(host), held)
	wantActions(t, n1)
	wantAsBefore()
}

func TestOperatorsPodsAreEvictedAndFenced(t *testing.T) {
	t.Parallel()
	s := newSite(t, labtest.Workers(2)...)
	drained, fenced := s.Hosts[0], s.Hosts[1]
	// The kind is not served, so the garbage collector leaves its pods alone.
	operatorPod := func(name string, m *lab.Machine, controller bool, tolerations ...corev1.Toleration) {
		s.Pod(labtest.Workload{Name: name, On: m, Edit: func(pod *corev1.PodTemplateSpec) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.net/v1", Kind: "Database", Name: name, UID: "5e0c1d9a", Controller: &controller}}
			pod.Spec.Tolerations = tolerations
		}})
	}
	operatorPod("controlled", drained, true)
	operatorPod("merely-owned", drained, false)
	operatorPod("tolerant", fenced, true, corev1.Toleration{Operator: corev1.TolerationOpExists})

	host := wantResult(t, s.do("off", drained.Name).Want(0), drained, "done", "off")
	wantAll(t, warnings(host), "merely-owned")
	wantNone(t, warnings(host), "/controlled")
	wantAll(t, strings.Join(s.Proxy.Requests(), "\n"), "/pods/controlled/eviction", "/pods/merely-owned/eviction")
	if request := drained.Requests()[0]; !request.Drained() {
		t.Errorf("the request was %v", request)
	}

	s.MarkDead(fenced)
	s.run("fence", fenced.Name, "--yes").Want(0)
	wantEqual(t, "pods on the fenced node", s.PodsOn(fenced), nil)
}
