package unattended

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func TestEveningAndMorning(t *testing.T) {
	s := labtest.New(t, labtest.Workers(6)...)
	sleepers, repaired, opened, awake := s.Hosts[:3], s.Hosts[3], s.Hosts[4], s.Hosts[5]
	s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: sleepers[0]})
	s.Run("off", repaired.Name, "--yes").Want(0)

	wantSilent(t, s.Run("off", "--all", "-x", awake.Name, "--tag", "night", "--yes", "-q"))
	// A technician takes a sleeping host in hand.
	s.Run("off", opened.Name, "--reason", "new fan", "--yes").Want(0)
	s.Run("status").Want(0, "night", "new fan")

	s.StateDir = t.TempDir()
	wantSilent(t, s.Run("on", "--tag", "weekend", "--yes", "-q"))
	probe.WantActions(t, sleepers[0], bmc.SoftOff)
	wantSilent(t, s.Run("on", "--tag", "night", "--stagger", "200ms", "--yes", "-q"))

	wantRebooted(t, sleepers...)
	probe.WantInService(t, s, sleepers...)
	probe.WantActions(t, repaired, bmc.SoftOff)
	probe.WantActions(t, opened, bmc.SoftOff)
	wantUntouched(t, awake)
}

func TestStaggerStartsOneHostAtATimeInOrder(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, labtest.Workers(4)...)
	s.Run("off", "--all", "--yes").Want(0)

	// Each run gets as far as its first power on, as the next is an hour away.
	for i := range 2 {
		p := s.Start("on", "--all", "--stagger", "1h", "--yes")
		p.Until("a host is back", func() bool {
			return slices.ContainsFunc(s.Hosts[i:], func(m *lab.Machine) bool { return !probe.Down(s.Node(m)) })
		})
		p.Kill()
		for _, later := range s.Hosts[i+1:] {
			probe.WantActions(t, later, bmc.SoftOff)
		}
		if t.Failed() {
			return
		}
	}
	s.Run("on", "--all", "--stagger", "10ms", "--yes").Want(0)
	wantRebooted(t, s.Hosts...)
	probe.WantInService(t, s, s.Hosts...)
}

func TestTaggedOffRefusesWithoutRoom(t *testing.T) {
	s := labtest.New(t, lab.Spec{}, lab.Spec{Initial: lab.Settings{CPUs: 4}})
	big := s.Hosts[0]
	s.Deployment(labtest.Workload{Name: "batch", Replicas: 3, On: big, Edit: func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
	}})

	r := s.Run("off", big.Name, "--tag", "night", "--yes", "-o", "json").Want(3, "--allow capacity")
	probe.WantResult(t, r, big, "refused", "capacity")
	wantUntouched(t, big)
	probe.WantInService(t, s, big)

	// Someone who is watching only gets a warning.
	s.Run("off", big.Name, "--dry-run").Want(0, "warning", "cpu")

	s.Run("off", big.Name, "--tag", "night", "--allow", "capacity", "--yes").Want(0)
	probe.WantActions(t, big, bmc.SoftOff)
}

func TestSleepingHostsDoNotHoldUpAReboot(t *testing.T) {
	s := labtest.New(t, labtest.Workers(3)...)
	sleepers, awake := s.Hosts[:2], s.Hosts[2]
	s.Run("off", "--all", "-x", awake.Name, "--tag", "night", "--yes").Want(0)
	s.MarkDead(sleepers[0])

	r := s.Run("reboot", "--all", "--yes", "-o", "json").Want(0)

	wantRebooted(t, awake)
	for _, m := range sleepers {
		probe.WantResult(t, r, m, "skipped", "off")
		probe.WantActions(t, m, bmc.SoftOff)
	}

	// Without its tag, a host that is off counts as unavailable.
	s.Run("off", sleepers[0].Name, "--yes").Want(0)
	probe.WantResult(t, s.Run("reboot", awake.Name, "--yes", "-o", "json").Want(4), awake, "deferred", "max-unavailable")
}
