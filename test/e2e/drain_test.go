package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestDrainThenOn(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.Redfish)
	s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: n1})
	wantAsBefore := s.remember(n1)

	wantResult(t, s.do("drain", n1.Name).Want(0), n1, "done", "on")
	s.wantHeld(n1, "drained")
	wantEqual(t, "pods", s.PodsOn(n1), nil)
	wantResult(t, s.do("drain", n1.Name).Want(0), n1, "unchanged", "on")
	s.run("status").Want(0, "drain")

	wantResult(t, s.do("on", n1.Name).Want(0), n1, "done", "on")
	wantActions(t, n1)
	wantAsBefore()
}

func TestOffGoesOnFromADrain(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	wantAsBefore := s.remember(n1)
	s.run("drain", n1.Name, "--yes").Want(0)
	s.Pod(labtest.Workload{Name: "late", On: n1})

	wantRefused(t, s.do("off", n1.Name), n1, "late")
	s.wantHeld(n1, "drained")
	s.run("off", n1.Name, "--yes", "--allow", "unmanaged").Want(0)
	if request := n1.Requests()[0]; !request.Drained() {
		t.Errorf("the request was %v", request)
	}
	s.run("on", n1.Name, "--yes").Want(0)
	wantAsBefore()
}

func TestUncordonDuringTheDrainStopsTheShutdown(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`hooks: [{builtin: drain}, {name: gate, preOff: [test, -e, open], retry: 50ms}]`)
	wantAsBefore := s.remember(n1)

	off := s.begin("off", n1.Name)
	off.Await("gate")
	s.PatchNode(n1, `{"spec":{"unschedulable":null}}`)
	s.write("open", "")
	wantAll(t, wantResult(t, s.wait(off).Want(1), n1, "failed", "on").Error, "cordon")
	wantActions(t, n1)
	wantAsBefore()
}

func TestDrainKeysAndFlagsReachTheDrain(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Deployment(labtest.Workload{Name: "agent", On: n1})
	s.Pod(labtest.Workload{Name: "training", On: n1})
	s.Deployment(labtest.Workload{Name: "hung", On: n1, Annotations: map[string]string{lab.StopTime: "never"},
		Edit: func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }})
	s.Configure(`defaults: {drain: {skip: [app=agent], waitFor: [app=training], timeout: 1ms}}`)
	agent, hung := s.Pods("agent")[0].Name, s.Pods("hung")[0].Name

	off := s.begin("off", n1.Name, "--drain-timeout", "5m", "--grace-period", "1s", "--skip-stuck-after", "100ms")
	off.Await("training")
	s.Kubectl("annotate", "pod", "training", lab.SucceedAfter+"=0s")
	wantAll(t, warnings(s.wait(off).Want(0).Host(n1.Name)), hung)
	wantEqual(t, "pods at the request", n1.Requests()[0].Pods, []string{s.Namespace + "/" + agent, s.Namespace + "/" + hung})
	wantNone(t, strings.Join(s.Proxy.Requests(), "\n"), "/training/eviction")
}

func TestDrainOutlastsARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	s := &site{labtest.NewPrivate(t, labtest.Workers(2)...), t}
	n1 := s.Hosts[0]
	s.pinned("db", n1)

	off := s.begin("off", n1.Name)
	off.Until("it tries an eviction", s.evicting)
	s.Lab.StopAPI()
	must(t, s.Lab.StartAPI(t.Context()))
	s.Kubectl("delete", "pdb", "db")
	wantResult(t, s.wait(off).Want(0), n1, "done", "off")
	wantActions(t, n1, bmc.SoftOff)
	if request := n1.Requests()[0]; !request.Drained() {
		t.Errorf("the request was %v", request)
	}
}

func TestDryRunForecastsFromReadsAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Spec{MirrorPods: []string{"haproxy"}}, lab.Spec{Protocol: lab.IPMI})
	n1 := s.Hosts[0]
	s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: n1})
	s.pinned("db", n1)
	s.DaemonSet(labtest.Workload{Name: "cni"})
	s.Configure(`hooks: [` + everyStage("a", logStage("a")) + `]`)

	s.run("off", n1.Name, "--dry-run").Want(0, "GracefulShutdown", "web-", "cni-", "haproxy", s.Namespace+"/db allows 0")
	wantEqual(t, "stages", s.stages(), []string{"a:check"})
	r := s.run("off", "--all", "--dry-run", "-o", "json").Want(0)
	wantResult(t, r, n1, "planned", "on")
	wantResult(t, r, s.Hosts[1], "planned", "on")
	for _, command := range []string{"drain", "fence", "on"} {
		s.run(command, "--all", "--dry-run").Want(0)
	}
	s.Pod(labtest.Workload{Name: "debug", On: n1})
	s.run("off", n1.Name, "--dry-run", "--yes").Want(3, "--allow unmanaged")

	s.wantOnlyReads()
	for _, m := range s.Hosts {
		wantActions(t, m)
	}
}
