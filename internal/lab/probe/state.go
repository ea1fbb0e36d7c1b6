package probe

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// Where nodepower keeps things.
const (
	Record        = "nodepower/maintenance"
	Campaign      = "nodepower/campaign"
	LockNamespace = "kube-system"
)

// Traces lists what nodepower may have put on a node, but for the marks of
// campaigns, which are meant to stay.
func Traces(node *corev1.Node) []string {
	var traces []string
	if node.Spec.Unschedulable {
		traces = append(traces, "a cordon")
	}
	for key, value := range node.Annotations {
		if strings.HasPrefix(key, "nodepower/") && !strings.Contains(key, "campaign") {
			traces = append(traces, "annotation "+key+"="+value)
		}
	}
	for key := range node.Labels {
		if strings.HasPrefix(key, "nodepower/") || strings.Contains(key, "/exclude-from-") {
			traces = append(traces, "label "+key)
		}
	}
	for _, taint := range node.Spec.Taints {
		if strings.HasPrefix(taint.Key, "nodepower/") || taint.Key == corev1.TaintNodeOutOfService {
			traces = append(traces, "taint "+taint.Key)
		}
	}
	return traces
}

// WantInService fails the test unless the hosts run with nothing of nodepower's
// on their nodes, and the site holds no lock.
func WantInService(t testing.TB, s *labtest.Site, hosts ...*lab.Machine) {
	t.Helper()
	for _, m := range hosts {
		if m.Phase() != lab.Running {
			t.Errorf("%s is %s", m.Name, m.Phase())
		}
		if traces := Traces(s.Node(m)); len(traces) > 0 {
			t.Errorf("%s is left with %q", m.Name, traces)
		}
	}
	WantNoLocks(t, s)
}

// WantNoLocks fails the test if the counting Lease, or that of one of the site's nodes, exists.
func WantNoLocks(t testing.TB, s *labtest.Site) {
	t.Helper()
	leases, err := s.Client.CoordinationV1().Leases(LockNamespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, lease := range leases.Items {
		if lease.Name == "nodepower" || strings.HasPrefix(lease.Name, "nodepower-"+s.Name+"-") {
			t.Errorf("the Lease %s is left: %v", lease.Name, lease.Annotations)
		}
	}
}

// WantActions fails the test unless a host's BMC accepted just these.
func WantActions(t testing.TB, m *lab.Machine, want ...bmc.Action) {
	t.Helper()
	if got := m.Actions(); !slices.Equal(got, want) {
		t.Errorf("the BMC of %s got %v, want %v", m.Name, got, want)
	}
}

// WantResult fails the test unless the JSON gives a host this result and code.
func WantResult(t testing.TB, r labtest.Result, m *lab.Machine, result, code string) {
	t.Helper()
	if got := r.Host(m.Name); got.Result != result || got.Code != code {
		t.Errorf("%s is %s with code %q (%s), want %s with code %q", m.Name, got.Result, got.Code, got.Error, result, code)
	}
}
