// Package outage tests "cluster down", "cluster up" and --surge on the built binary.
package outage

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is a site whose API server stops with its control planes.
type cluster struct {
	*labtest.Site
	planes, workers []*lab.Machine
}

// newCluster makes three control planes, with planeRole as their inventory label
// "role" unless it is empty. They are listed after the first worker, so that
// their place tells nothing.
func newCluster(t *testing.T, planeRole string, workers int) cluster {
	t.Helper()
	planes, others := labtest.ControlPlanes(3), labtest.Workers(workers)
	for i := range planes {
		if planes[i].Name = fmt.Sprint("cp", i+1); planeRole != "" {
			planes[i].Labels = map[string]string{"role": planeRole}
		}
	}
	for i := range others {
		others[i].Name = fmt.Sprint("w", i+1)
	}
	s := labtest.NewPrivate(t, slices.Insert(others, 1, planes...)...)
	return cluster{s, s.Hosts[1:4], slices.Concat(s.Hosts[:1], s.Hosts[4:])}
}

func down(args ...string) []string {
	return append([]string{"cluster", "down", lab.Name, "--yes"}, args...)
}

func up(args ...string) []string {
	return append([]string{"cluster", "up", lab.Name, "--yes", "--stagger", "10ms"}, args...)
}

// requests counts all that the BMCs have accepted.
func (c cluster) requests() (n int) {
	for _, m := range c.Hosts {
		n += len(m.Requests())
	}
	return n
}

func wantOff(t *testing.T, hosts ...*lab.Machine) {
	t.Helper()
	for _, m := range hosts {
		if m.Power() != bmc.Off {
			t.Errorf("the BMC of %s reads %s", m.Name, m.Power())
		}
		if slices.Contains(m.Actions(), bmc.HardOff) {
			t.Errorf("%s got a hard off", m.Name)
		}
	}
}

// wantStoppedBefore checks that the first hosts were off before any of the others was asked to stop.
func wantStoppedBefore(t *testing.T, first, then []*lab.Machine) {
	t.Helper()
	for _, a := range first {
		for _, b := range then {
			if off, asked := a.WentOff(), b.Requests(); len(off) == 0 || len(asked) == 0 || asked[0].Time.Before(off[0]) {
				t.Errorf("%s went off at %v, and %s got %v", a.Name, off, b.Name, asked)
			}
		}
	}
}

// wantStartedBefore checks the order of the hosts' last requests, which must be to power on.
func wantStartedBefore(t *testing.T, first, then []*lab.Machine) {
	t.Helper()
	start := func(m *lab.Machine) lab.Request {
		all := m.Requests()
		if len(all) == 0 || all[len(all)-1].Action != bmc.PowerOn {
			t.Fatalf("the BMC of %s got %v", m.Name, all)
		}
		return all[len(all)-1]
	}
	for _, a := range first {
		for _, b := range then {
			if start(b).Time.Before(start(a).Time) {
				t.Errorf("%s was started before %s", b.Name, a.Name)
			}
		}
	}
}
