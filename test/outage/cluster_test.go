package outage

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

// addWorkloads adds one of each kind, with a budget that allows no eviction.
func (c cluster) addWorkloads() (awaitReady func()) {
	c.DaemonSet(labtest.Workload{Name: "agent"})
	c.Deployment(labtest.Workload{Name: "web", Replicas: 6})
	c.MinAvailable("web", 6)
	c.Volume("data")
	c.StatefulSet(labtest.Workload{Name: "db", Claims: []string{"data"}, On: c.workers[0], Annotations: map[string]string{lab.StopTime: "300ms"}})
	return func() {
		c.AwaitReady("web", 6)
		c.AwaitReady("db", 1)
	}
}

func (c cluster) addPendingCSR(t *testing.T, name string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, key)
	must(t, err)
	_, err = c.Client.CertificatesV1().CertificateSigningRequests().Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
			SignerName: certificatesv1.KubeletServingSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	must(t, err)
}

func TestDownAndUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "control-plane", 6)
	working, cordoned, repaired, unplugged := c.workers[:3], c.workers[3], c.workers[4], c.workers[5]
	awaitWorkloads := c.addWorkloads()
	c.addPendingCSR(t, "csr-waiting")
	c.PatchNode(cordoned, `{"spec":{"unschedulable":true}}`)
	c.Run("off", repaired.Name, "--skip-drain", "--reason", "new DIMM", "--yes").Want(0)
	unplugged.PullPlug()
	c.MarkDead(unplugged)
	running := slices.Concat(working, []*lab.Machine{cordoned})

	c.Run("cluster", "down", lab.Name, "--dry-run").Want(0, "tage 1", "tage 2")
	var dry struct {
		Hosts []struct {
			Name  string
			Stage int
		}
	}
	c.Run("cluster", "down", lab.Name, "--dry-run", "-o", "json").Want(0).Decode(&dry)
	stages := map[string]int{}
	for _, h := range dry.Hosts {
		stages[h.Name] = h.Stage
	}
	for i, hosts := range [][]*lab.Machine{running, c.planes} {
		for _, m := range hosts {
			if stages[m.Name] != i+1 {
				t.Errorf("the dry run has %s in stage %d, want %d", m.Name, stages[m.Name], i+1)
			}
		}
	}
	if c.requests() != 1 || probe.Down(c.Node(working[0])) {
		t.Fatal("the dry run changed something")
	}

	c.Run(down("--reason", "building work")...).Want(0)

	wantOff(t, c.Hosts...)
	wantStoppedBefore(t, running, c.planes)
	for _, m := range running {
		if r := m.Requests(); len(r) != 1 || !r[0].Drained() || len(r[0].Node.Status.VolumesInUse) > 0 {
			t.Errorf("the BMC of %s got %v", m.Name, r)
		}
	}
	if c.Lab.APIReady(t.Context()) {
		t.Fatal("the API server outlived its control planes")
	}
	c.wantNoChange(t, down("-o", "json"))

	c.StateDir = t.TempDir()
	c.Run(up()...).Want(0, "csr-waiting")

	wantStartedBefore(t, c.planes, running)
	asItWas := func() {
		t.Helper()
		probe.WantInService(t, c.Site, slices.Concat(c.planes, working)...)
		if traces := probe.Traces(c.Node(cordoned)); cordoned.Phase() != lab.Running || !slices.Equal(traces, []string{"a cordon"}) {
			t.Errorf("the node that was cordoned is %s, with %q", cordoned.Phase(), traces)
		}
		if traces := probe.Traces(c.Node(unplugged)); len(traces) > 0 {
			t.Errorf("the node that was unplugged is left with %q", traces)
		}
		probe.WantActions(t, unplugged)
		probe.WantActions(t, repaired, bmc.SoftOff)
		c.Run("status", repaired.Name).Want(0, "new DIMM")
	}
	asItWas()
	for _, m := range slices.Concat(c.planes, running) {
		probe.WantActions(t, m, bmc.SoftOff, bmc.PowerOn)
	}
	c.wantNoChange(t, up("-o", "json"))
	asItWas()

	c.Run("on", repaired.Name, unplugged.Name, "--yes").Want(0)
	probe.WantInService(t, c.Site, repaired, unplugged)
	awaitWorkloads()
	c.AwaitReady("agent", len(c.Hosts))
}

func (c cluster) wantNoChange(t *testing.T, args []string) {
	t.Helper()
	before := c.requests()
	for _, h := range c.Run(args...).Want(0).JSON().Hosts {
		if h.Result != "unchanged" && h.Result != "skipped" {
			t.Errorf("in a second %q, %s is %s", args, h.Name, h.Result)
		}
	}
	if n := c.requests() - before; n > 0 {
		t.Errorf("a second %q sent %d power requests", args, n)
	}
}

// With no mark in the inventory, up cannot know the control planes, nor which
// worker was off, until the API server answers.
func TestUpWithUnmarkedControlPlanes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", 2)
	worker, wasOff := c.workers[0], c.workers[1]
	c.Run("off", wasOff.Name, "--yes").Want(0)
	c.Deployment(labtest.Workload{Name: "web", Replicas: 2})

	c.Run(down()...).Want(0, "role: control-plane")
	wantOff(t, c.Hosts...)
	wantStoppedBefore(t, c.workers, c.planes)

	c.StateDir = t.TempDir()
	c.Run(up()...).Want(0)
	probe.WantInService(t, c.Site, append(slices.Clone(c.planes), worker)...)
	c.AwaitReady("web", 2)
	wantOff(t, wasOff)
	if phase := probe.Phase(c.Site, wasOff); phase != "off" {
		t.Errorf("the worker that was off has the phase %q", phase)
	}
	c.Run("on", wasOff.Name, "--yes").Want(0)
	probe.WantInService(t, c.Site, wasOff)
}

func TestDownRefusesAPasswordKeptInTheCluster(t *testing.T) {
	s := labtest.New(t, lab.Spec{ControlPlane: true, Labels: map[string]string{"role": "control-plane"}}, lab.Spec{})
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: bmc, namespace: %s}, stringData: {password: %q}}", s.Namespace, s.Lab.Password))
	s.UseToken(s.Lab.AdminToken)
	s.Configure(fmt.Sprintf("credentials: {inside: {username: %s, password: {secret: %s/bmc}}}", lab.Username, s.Namespace))
	s.ConfigureHost(s.Hosts[1], "bmc: {credentials: inside}")

	for _, flags := range [][]string{nil, {"--keep-going", "--deadline", "1m", "--allow", "no-cluster,quorum,self,unverified"}} {
		r := s.Run(down(append(flags, "-o", "json")...)...).Want(3)
		for _, m := range s.Hosts {
			probe.WantResult(t, r, m, "refused", "password-in-cluster")
			probe.WantActions(t, m)
		}
		probe.WantInService(t, s, s.Hosts...)
	}
}
