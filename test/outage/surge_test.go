package outage

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
	"github.com/nodepower/nodepower/internal/testenv"
)

// single is a Deployment of one replica under minAvailable: 1, on the first of
// two hosts. Its pods start only when the test says so.
type single struct {
	*labtest.Site
	t      *testing.T
	host   *lab.Machine
	before *appsv1.Deployment
	pods   *probe.History[*corev1.Pod]
}

func newSingle(t *testing.T) single {
	s := single{Site: labtest.New(t, labtest.Workers(2)...), t: t}
	s.host = s.Hosts[0]
	s.Deployment(labtest.Workload{Name: "web", On: s.host, Annotations: map[string]string{lab.StartTime: "never"}, NoWait: true})
	s.startPods()
	s.AwaitReady("web", 1)
	s.MinAvailable("web", 1)
	s.before, s.pods = s.deployment(), probe.Pods(t, s.Site, "web")
	return s
}

func (s single) deployment() *appsv1.Deployment {
	d, err := s.Client.AppsV1().Deployments(s.Namespace).Get(s.t.Context(), "web", metav1.GetOptions{})
	must(s.t, err)
	return d
}

func (s single) startPods() {
	s.Kubectl("annotate", "pods", "--all", "--overwrite", lab.StartTime+"=0s")
}

// surge starts "off --surge", and returns once a second pod has a node.
func (s single) surge() *labtest.Process {
	p := s.Start("off", s.host.Name, "--surge", "--yes")
	p.Until("a second pod has a node", func() bool { return len(s.PodsOn(s.Hosts[1])) > 0 })
	return p
}

// wantAsItsOwnerHadIt also checks that there never was a moment without a Ready pod.
func (s single) wantAsItsOwnerHadIt(on *lab.Machine) {
	t := s.t
	t.Helper()
	testenv.Eventually(t, "one pod is left", func() bool { return len(s.Pods("web")) == 1 })
	if fewest, _ := s.pods.Range(probe.Serving); fewest == 0 {
		t.Error("at one time no pod was Ready")
	}
	after := s.deployment()
	if diff := cmp.Diff([]any{s.before.Spec, s.before.Labels, s.before.Annotations}, []any{after.Spec, after.Labels, after.Annotations}); diff != "" {
		t.Errorf("the Deployment changed:\n%s", diff)
	}
	pod := s.Pods("web")[0]
	if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind != "ReplicaSet" || pod.Spec.NodeName != on.Node {
		t.Errorf("the pod is on %s and belongs to %v, want %s and a ReplicaSet", pod.Spec.NodeName, owner, on.Node)
	}
	for key := range pod.Annotations {
		if strings.HasPrefix(key, "nodepower/") || key == corev1.PodDeletionCost {
			t.Errorf("the pod is left with the annotation %s", key)
		}
	}
}

func (s single) wantMovedAndOff() {
	s.t.Helper()
	s.wantAsItsOwnerHadIt(s.Hosts[1])
	if got := s.host.Requests(); len(got) != 1 || got[0].Action != bmc.SoftOff || !got[0].Drained() {
		s.t.Errorf("the BMC got %v", got)
	}
}

func (s single) wantUndone() {
	s.t.Helper()
	s.wantAsItsOwnerHadIt(s.host)
	probe.WantActions(s.t, s.host)
	probe.WantInService(s.t, s.Site, s.Hosts...)
}

func TestSurge(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(single){
		"to the end": func(s single) {
			p := s.surge()
			s.startPods()
			p.Wait().Want(0)
			s.wantMovedAndOff()
		},
		"Ctrl-C": func(s single) {
			p := s.surge()
			p.Signal(os.Interrupt)
			p.Wait().Want(130)
			s.wantUndone()
		},
		"Ctrl-C after its owner's change": func(s single) {
			p := s.surge()
			s.Kubectl("patch", "deployment", "web", "--patch", `{"metadata":{"labels":{"team":"shop"}},"spec":{"revisionHistoryLimit":3}}`)
			s.before = s.deployment()
			p.Signal(os.Interrupt)
			p.Wait().Want(130)
			s.wantUndone()
		},
		"kill and on": func(s single) {
			s.surge().Kill()
			s.StateDir = s.t.TempDir()
			s.Run("on", s.host.Name, "--yes").Want(0)
			s.wantUndone()
		},
		"kill and rerun": func(s single) {
			s.surge().Kill()
			s.startPods()
			s.AwaitReady("web", 2)
			s.StateDir = s.t.TempDir()
			p := s.Start("off", s.host.Name, "--surge", "--yes")
			// The rerun may keep the second pod, or make another.
			p.Until("it ends", func() bool {
				_, _ = s.Lab.Kubectl(s.t.Context(), "", "-n", s.Namespace, "annotate", "pods", "--all", "--overwrite", lab.StartTime+"=0s")
				return !p.Running()
			})
			p.Wait().Want(0)
			s.wantMovedAndOff()
		},
		"without the flag": func(s single) {
			s.Run("off", s.host.Name, "--drain-timeout", "1s", "--yes").Want(1, "--surge")
			s.wantUndone()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSingle(t))
		})
	}
}
