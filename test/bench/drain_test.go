//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

// drainOverhead is how many requests a drain may make beyond one a pod.
const drainOverhead = 50

// TestDrainAgainstKubectl gives each tool a fresh, identical pair of nodes on
// one control plane, and times its process from start to exit.
func TestDrainAgainstKubectl(t *testing.T) {
	labtest.Binary(t)
	for _, c := range []struct {
		name  string
		pods  int
		ratio float64
		fill  func(*testing.T, *labtest.Site)
	}{
		{"110 pods that stop at once", 110, 7, func(_ *testing.T, s *labtest.Site) {
			s.Deployment(labtest.Workload{Name: "web", Replicas: 110, On: s.Hosts[0]})
		}},
		{"6 replicas under maxUnavailable 1, Ready after 1s", 6, 4.5, func(_ *testing.T, s *labtest.Site) {
			s.Deployment(labtest.Workload{Name: "web", Replicas: 6, On: s.Hosts[0], Annotations: map[string]string{lab.StartTime: "1s"}})
			s.MaxUnavailable("web", 1)
		}},
		{"300 Completed pods and 10 running", 310, 12, func(t *testing.T, s *labtest.Site) {
			s.Deployment(labtest.Workload{Name: "web", Replicas: 10, On: s.Hosts[0]})
			drainCreate(t, s, 300, labtest.Workload{
				Name: "job", Annotations: map[string]string{lab.SucceedAfter: "0s"},
				Edit: func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = s.Hosts[0].Node },
			})
			testenv.Eventually(t, "the pods have completed", func() bool {
				return !slices.ContainsFunc(s.Pods("job"), func(p corev1.Pod) bool { return p.Status.Phase != corev1.PodSucceeded })
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			ours := drainMeasure(t, "nodepower", c.fill, func(_ *testing.T, s *labtest.Site) {
				s.Run("drain", s.Hosts[0].Name, "--yes").Want(0)
			})
			floor := drainMeasure(t, "bare loop", c.fill, drainBare)
			theirs := drainMeasure(t, "kubectl", c.fill, func(_ *testing.T, s *labtest.Site) {
				cmd := exec.Command(s.Lab.KubectlPath(), "--kubeconfig", s.Kubeconfig, "drain", s.Hosts[0].Node, "--ignore-daemonsets")
				cmd.Env = s.Environ()
				s.StartCommand(cmd).Wait().Want(0)
			})
			if t.Failed() || ours.took == 0 || theirs.took == 0 {
				return
			}
			ratio := theirs.took.Seconds() / ours.took.Seconds()
			t.Logf("%s: kubectl %s; bare loop %s; nodepower %s; %.1fx (at least %gx)", c.name, theirs, floor, ours, ratio, c.ratio)
			if ratio < c.ratio {
				t.Errorf("only %.1fx as fast as kubectl", ratio)
			}
			if ours.requests > c.pods+drainOverhead {
				t.Errorf("%d requests for %d pods", ours.requests, c.pods)
			}
		})
	}
}

type drainCost struct {
	took     time.Duration
	requests int
}

func (c drainCost) String() string {
	return fmt.Sprintf("%.2f s, %d requests", c.took.Seconds(), c.requests)
}

func drainMeasure(t *testing.T, tool string, fill, drain func(*testing.T, *labtest.Site)) (cost drainCost) {
	t.Run(tool, func(t *testing.T) {
		s := labtest.New(drainQuiet{t}, labtest.Workers(2)...)
		fill(t, s)
		if tool == "kubectl" {
			// It needs rights that nodepower's role lacks. Like that role, this
			// user is still subject to the server's fairness.
			s.UseToken(s.NewToken("cluster-admin"))
		}
		began := time.Now()
		drain(t, s)
		cost = drainCost{time.Since(began), len(s.Proxy.Requests())}
		t.Logf("%s: %s", tool, cost)
		if left := s.PodsOn(s.Hosts[0]); len(left) > 0 {
			t.Errorf("%d pods are left", len(left))
		}
		// The next measurement should not pay for this one's clearing up.
		s.Kubectl("delete", "deployment", "web", "--cascade=foreground")
	})
	return cost
}

// drainBare shows what the control plane allows on this machine: it evicts every
// pod at once, with no checks, and retries refusals every 50 ms.
func drainBare(t *testing.T, s *labtest.Site) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	check(err)
	cfg.QPS = -1
	client, err := kubernetes.NewForConfig(cfg)
	check(err)
	pods, here := client.CoreV1().Pods(s.Namespace), metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.Hosts[0].Node}
	s.PatchNode(s.Hosts[0], `{"spec":{"unschedulable":true}}`)
	list, err := pods.List(t.Context(), here)
	check(err)
	var group errgroup.Group
	for _, pod := range list.Items {
		group.Go(func() error {
			for retry := time.Tick(50 * time.Millisecond); ; <-retry {
				err := pods.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
				if !apierrors.IsTooManyRequests(err) {
					return err
				}
			}
		})
	}
	check(group.Wait())
	for list, err = pods.List(t.Context(), here); err == nil && len(list.Items) > 0; list, err = pods.List(t.Context(), here) {
		time.Sleep(50 * time.Millisecond)
	}
	check(err)
}

// drainQuiet drops the lab's line for each pod, which would bury the figures.
type drainQuiet struct{ *testing.T }

func (q drainQuiet) Log(args ...any) {
	if q.Failed() {
		q.T.Log(args...)
	}
}

// drainCreate makes n pods without an owner.
func drainCreate(t *testing.T, s *labtest.Site, n int, w labtest.Workload) {
	t.Helper()
	template := s.Template(w)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			pod.Name = fmt.Sprint(w.Name, "-", i)
			_, err := s.Client.CoreV1().Pods(s.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestDrainInABigCluster(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("peak memory is read from /proc")
	}
	const total, here, limitMiB = 10_000, 110, 100
	s := labtest.NewPrivate(drainQuiet{t}, labtest.Workers(2)...)
	s.Deployment(labtest.Workload{Name: "web", Replicas: here, On: s.Hosts[0]})
	// No scheduler takes these, so they cost the lab nothing but their size.
	drainCreate(t, s, total-here, labtest.Workload{Name: "other", Edit: func(p *corev1.PodTemplateSpec) { p.Spec.SchedulerName = "none" }})

	p := s.Start("drain", s.Hosts[0].Name, "--yes")
	peak := drainPeakMiB(p)
	p.Wait().Want(0)
	requests := s.Proxy.Requests()
	t.Logf("%d pods of %d: peak memory %.1f MiB (under %d), %d requests", here, total, peak, limitMiB, len(requests))
	if peak == 0 || peak >= limitMiB {
		t.Errorf("peak memory %.1f MiB", peak)
	}
	for _, request := range requests {
		path, query, _ := strings.Cut(request, "?")
		if strings.HasPrefix(path, "GET ") && strings.HasSuffix(path, "/pods") && !strings.Contains(query, "spec.nodeName%3D") {
			t.Errorf("it read pods without naming a node: %s", request)
		}
	}
}

// drainPeakMiB follows a process's high-water mark until it ends. The figure in
// its rusage would start from this test's own.
func drainPeakMiB(p *labtest.Process) (peak float64) {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for ; p.Running(); <-tick.C {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, err := fmt.Sscan(rest, &kib); err == nil {
			peak = kib / 1024
		}
	}
	return peak
}

func TestDrainOfADeadNodeByFence(t *testing.T) {
	const limit = 2 * time.Second
	for _, protocol := range []lab.Protocol{lab.Redfish, lab.IPMI} {
		t.Run(string(protocol), func(t *testing.T) {
			s := labtest.New(drainQuiet{t}, lab.Spec{Protocol: protocol}, lab.Spec{})
			dead := s.Hosts[0]
			s.StatefulSet(labtest.Workload{Name: "db", On: dead})
			s.MarkDead(dead)
			labtest.Binary(t)
			pods, err := s.Client.CoreV1().Pods(s.Namespace).Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(60))})
			if err != nil {
				t.Fatal(err)
			}
			defer pods.Stop()

			p := s.Start("fence", dead.Name, "--yes")
			var back time.Time
			for event := range pods.ResultChan() {
				if pod, ok := event.Object.(*corev1.Pod); ok && event.Type != watch.Deleted && pod.Spec.NodeName != dead.Node && lab.PodReady(pod) {
					back = time.Now()
					break
				}
			}
			p.Wait().Want(0)
			if back.IsZero() || len(dead.WentOff()) != 1 {
				t.Fatalf("the machine went off at %v, and the replacement was Ready at %v", dead.WentOff(), back)
			}
			took := back.Sub(dead.WentOff()[0])
			t.Logf("fence over %s: the replacement is Ready %.2f s after the power went (at most %s)", protocol, took.Seconds(), limit)
			if took > limit {
				t.Errorf("it took %s", took)
			}
		})
	}
}
