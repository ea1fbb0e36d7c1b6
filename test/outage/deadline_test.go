package outage

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func TestDeadlineWithADeadBMCAndAPodThatNeverStops(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "control-plane", 6)
	stuck, dead := c.workers[0], c.workers[1]
	c.Deployment(labtest.Workload{Name: "web", Replicas: 6})
	c.Deployment(labtest.Workload{Name: "stubborn", On: stuck, Annotations: map[string]string{lab.StopTime: "never"}})
	dead.BMC.Silence()
	others := slices.DeleteFunc(slices.Clone(c.Hosts), func(m *lab.Machine) bool { return m == dead })

	// The pod holds its stage up for a quarter of the deadline, and the rest is margin.
	r := c.Run(down("--deadline", "48s", "--bmc-timeout", "4s")...).Want(1, c.Namespace+"/stubborn")

	wantOff(t, others...)
	wantStoppedBefore(t, slices.Concat(c.workers[:1], c.workers[2:]), c.planes)
	probe.WantActions(t, dead)
	_, list, _ := strings.Cut(strings.ToLower(r.Stderr+r.Stdout), "still on")
	list, _, _ = strings.Cut(list, "\n")
	for _, m := range c.Hosts {
		if strings.Contains(list, m.Name) != (m == dead) {
			t.Errorf("%s is %s, and the list of what is still on is %q", m.Name, m.Phase(), list)
		}
	}

	// The host that never went off is taken back with the others.
	dead.BMC.Heal()
	c.StateDir = t.TempDir()
	c.Run(up()...).Want(0)
	probe.WantActions(t, dead)
	probe.WantInService(t, c.Site, c.Hosts...)
	c.AwaitReady("web", 6)
}
