package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestUnreachableBMCIsFoundBeforeAnyCordon(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, silent := pair(t, protocol)
		silent.BMC.Silence()

		wantRefused(t, s.do("off", "--all", "--bmc-timeout", "2s"), silent, "127.0.0.1")
		s.wantOnlyReads()
		wantActions(t, s.Hosts[1])
	})
}

func TestUnreachableAPIServerNeedsAWaiver(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantAsBefore := s.remember(n1)
	s.Proxy.Cut()

	wantRefused(t, s.do("off", n1.Name), n1, "--allow no-cluster")
	wantActions(t, n1)
	s.run("off", n1.Name, "--yes", "--allow", "no-cluster").Want(0)
	wantActions(t, n1, bmc.SoftOff)

	s.Proxy.Restore()
	s.run("on", n1.Name, "--yes").Want(0)
	wantAsBefore()
}

func TestMissingNodeIsRefused(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.ConfigureHost(n1, `node: never-joined`)
	wantRefused(t, s.do("off", n1.Name), n1, "never-joined")
	s.run("check").Want(1, "never-joined")
	s.run("status").Want(0)
	wantActions(t, n1)
}

func withEmptyDir(pod *corev1.PodTemplateSpec) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func TestPodsThatWouldBeLostEachNeedTheirFlag(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Pod(labtest.Workload{Name: "debug", On: n1})
	s.Deployment(labtest.Workload{Name: "cache", On: n1, Edit: withEmptyDir})

	s.run("off", n1.Name, "--yes").Want(3, "--allow unmanaged", "--delete-emptydir-data", "debug", "cache")
	wantRefused(t, s.do("off", n1.Name, "--allow", "unmanaged"), n1, "--delete-emptydir-data")
	wantRefused(t, s.do("off", n1.Name, "--delete-emptydir-data"), n1, "--allow unmanaged")
	s.wantOnlyReads()

	s.ConfigureHost(n1, `drain: {deleteEmptyDirData: true}`)
	wantRefused(t, s.do("off", n1.Name, "--allow", "unmanaged", "--delete-emptydir-data=false"), n1, "--delete-emptydir-data")
	s.run("off", n1.Name, "--yes", "--allow", "unmanaged").Want(0)
	if request := n1.Requests()[0]; !request.Drained() {
		t.Errorf("the request was %v", request)
	}
}

func TestRecordOfANewerReleaseIsRefused(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.PatchNode(n1, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, recordAnnotation, `{"version":99,"phase":"hibernating"}`))
	wantRefused(t, s.do("off", n1.Name), n1, "upgrade")
	s.run("status").Want(0)
	s.wantOnlyReads()
	wantActions(t, n1)
}

// Not parallel: any node with this machine's boot ID is "self" to every command.
func TestOwnHostNeedsAWaiverAndGoesLast(t *testing.T) {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		t.Skip("only Linux has a boot ID")
	}
	s := newSite(t, lab.Spec{Initial: lab.Settings{BootID: strings.TrimSpace(string(bootID))}}, lab.Spec{})
	own, other := s.Hosts[0], s.Hosts[1]

	wantRefused(t, s.do("off", "--all"), own, "--allow self")
	s.wantOnlyReads()

	own.HoldShutdown()
	host := s.do("off", "--all", "--allow", "self").Want(0).Host(own.Name)
	if host.Power == "off" {
		t.Error("the host is reported as off, which nobody has seen")
	}
	wantActions(t, own, bmc.SoftOff)
	if own.Requests()[0].Time.Before(other.WentOff()[0]) {
		t.Error("the own host was asked before the other one was off")
	}
}

const bareMetalHostCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baremetalhosts.metal3.io}
spec:
  group: metal3.io
  scope: Namespaced
  names: {plural: baremetalhosts, kind: BareMetalHost}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// Not parallel: every command in the cluster sees these BareMetalHosts.
func TestHostThatMetal3HoldsOn(t *testing.T) {
	s := newSite(t, labtest.Workers(2)...)
	s.Apply(bareMetalHostCRD)
	defer s.Kubectl("delete", "crd/baremetalhosts.metal3.io")
	s.Kubectl("wait", "--for=condition=Established", "crd/baremetalhosts.metal3.io", "--timeout=2m")
	for _, m := range s.Hosts {
		s.Apply(fmt.Sprintf(`{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: bmh-%s, namespace: %s},
  spec: {online: true, bmc: {address: %q}}}`, m.Name, s.Namespace, m.BMC.Address()))
		wantRefused(t, s.do("off", m.Name), m, "bmh-"+m.Name, "baremetalhost.metal3.io/detached", "--allow metal3")
	}
	detached, waived := s.Hosts[0], s.Hosts[1]
	wantRefused(t, s.do("fence", waived.Name), waived, "--allow metal3")
	s.wantOnlyReads()

	s.Kubectl("annotate", "baremetalhost", "bmh-"+detached.Name, "baremetalhost.metal3.io/detached=")
	s.run("off", detached.Name, "--yes").Want(0)
	s.run("off", waived.Name, "--yes", "--allow", "metal3").Want(0)
	wantActions(t, detached, bmc.SoftOff)
	wantActions(t, waived, bmc.SoftOff)
}
