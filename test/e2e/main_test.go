// Package e2e runs the built nodepower against a real control plane and simulated machines.
// "go test -v" shows every command with its output.
package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

const (
	recordAnnotation   = "nodepower/maintenance"
	excludeBalancers   = "node.kubernetes.io/exclude-from-external-load-balancers"
	excludeRemediation = "remediation.medik8s.io/exclude-from-remediation"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores. -parallel overrides this.
	_ = flag.Set("test.parallel", "6")
	labtest.Main(m)
}

// site adds this package's checks to a labtest.Site.
type site struct {
	*labtest.Site
	t *testing.T
}

func newSite(t *testing.T, hosts ...lab.Spec) *site {
	t.Helper()
	return &site{labtest.New(t, hosts...), t}
}

// pair makes a host that speaks protocol, and another for its pods to move to.
func pair(t *testing.T, protocol lab.Protocol) (*site, *lab.Machine) {
	t.Helper()
	s := newSite(t, lab.Spec{Protocol: protocol}, lab.Spec{})
	return s, s.Hosts[0]
}

// single makes a site of one host.
func single(t *testing.T, spec lab.Spec) (*site, *lab.Machine) {
	t.Helper()
	s := newSite(t, spec)
	return s, s.Hosts[0]
}

func (s *site) run(args ...string) labtest.Result {
	s.t.Helper()
	return s.wait(s.Start(args...))
}

// do runs a command that changes something, as a script would.
func (s *site) do(args ...string) labtest.Result {
	s.t.Helper()
	return s.wait(s.begin(args...))
}

// begin is do without the wait.
func (s *site) begin(args ...string) *labtest.Process {
	s.t.Helper()
	return s.Start(slices.Concat(args, []string{"--yes", "-o", "json"})...)
}

// wait waits for a command, and checks what holds for all of them.
func (s *site) wait(p *labtest.Process) labtest.Result {
	s.t.Helper()
	r := p.Wait()
	if testing.Verbose() {
		s.t.Log(r)
	}
	wantNone(s.t, r.Stdout+r.Stderr, s.Lab.Password, "goroutine ", "%!", "\x1b")
	return r
}

func (s *site) write(name, content string) string {
	s.t.Helper()
	file := filepath.Join(s.Dir, name)
	must(s.t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// read returns a file in the site's folder, or nothing if there is none.
func (s *site) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.Dir, name))
	if !os.IsNotExist(err) {
		must(s.t, err)
	}
	return string(content)
}

// pinned starts one pod on m under a budget that never lets it go.
func (s *site) pinned(app string, m *lab.Machine) {
	s.t.Helper()
	s.Deployment(labtest.Workload{Name: app, On: m})
	s.MinAvailable(app, 1)
}

// marks is all that nodepower may change on a node.
type marks struct {
	Cordoned            bool
	Labels, Annotations map[string]string
	Taints              []string
}

func (s *site) marks(m *lab.Machine) marks {
	s.t.Helper()
	node := s.Node(m)
	found := marks{Cordoned: node.Spec.Unschedulable, Labels: node.Labels, Annotations: node.Annotations}
	// The control plane sets these by itself, in its own time.
	delete(found.Annotations, "node.alpha.kubernetes.io/ttl")
	delete(found.Labels, "beta.kubernetes.io/os")
	delete(found.Labels, "beta.kubernetes.io/arch")
	automatic := []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}
	for _, taint := range node.Spec.Taints {
		if !slices.Contains(automatic, taint.Key) {
			found.Taints = append(found.Taints, taint.ToString())
		}
	}
	return found
}

// remember notes how nodes stand, and returns a check that they stand so again.
func (s *site) remember(hosts ...*lab.Machine) (wantAsBefore func()) {
	s.t.Helper()
	var before []marks
	for _, m := range hosts {
		before = append(before, s.marks(m))
	}
	return func() {
		s.t.Helper()
		for i, m := range hosts {
			wantEqual(s.t, "node "+m.Node, s.marks(m), before[i])
		}
	}
}

// wantHeld checks that a node is cordoned and has a record in this phase.
func (s *site) wantHeld(m *lab.Machine, phase string) {
	s.t.Helper()
	node := s.Node(m)
	if got := phaseOf(node.Annotations[recordAnnotation]); !node.Spec.Unschedulable || got != phase {
		s.t.Errorf("%s: cordoned is %v and the phase %q, want it cordoned in %q", m.Node, node.Spec.Unschedulable, got, phase)
	}
}

// wantOnlyReads checks that no command so far changed anything in the cluster.
func (s *site) wantOnlyReads() {
	s.t.Helper()
	for _, request := range s.Proxy.Requests() {
		// Asking about one's own rights or name is a POST that stores nothing.
		if !strings.HasPrefix(request, "GET ") && !strings.Contains(request, "/selfsubject") {
			s.t.Errorf("the API server got %s", request)
		}
	}
}

func phaseOf(record string) string {
	var fields struct{ Phase string }
	_ = json.Unmarshal([]byte(record), &fields)
	return fields.Phase
}

// wantActions checks all that a host's BMC has been asked to do.
func wantActions(t *testing.T, m *lab.Machine, want ...bmc.Action) {
	t.Helper()
	wantEqual(t, "power requests to "+m.Name, m.Actions(), want)
}

// wantResult checks a host's result, and its power unless that is empty.
func wantResult(t *testing.T, r labtest.Result, m *lab.Machine, result, power string) labtest.HostReport {
	t.Helper()
	host := r.Host(m.Name)
	if host.Result != result || power != "" && host.Power != power {
		t.Errorf("%s is %q with power %q, want %q and %q", m.Name, host.Result, host.Power, result, power)
	}
	if (result == "failed" || result == "refused") && (host.Code == "" || host.Error == "") {
		t.Errorf("%s is %s with the code %q and the error %q, want both", m.Name, result, host.Code, host.Error)
	}
	wantEqual(t, "exitCode in the document", r.JSON().ExitCode, r.Code)
	return host
}

// wantRefused checks for exit 3, and that the host's error or blockers have each text.
func wantRefused(t *testing.T, r labtest.Result, m *lab.Machine, texts ...string) {
	t.Helper()
	host := wantResult(t, r.Want(3), m, "refused", "")
	wantAll(t, fmt.Sprint(host.Error, host.Blockers), texts...)
}

// reasons maps each pod that blocks to its reason.
func reasons(host labtest.HostReport) map[string]string {
	found := map[string]string{}
	for _, blocker := range host.Blockers {
		found[path.Base(blocker.Pod)] = blocker.Reason
	}
	return found
}

func warnings(host labtest.HostReport) string { return strings.Join(host.Warnings, "\n") }

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%q", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
