//go:build bench

package bench

import (
	"fmt"
	"testing"

	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

const (
	rollNodes     = 6
	rollWorkloads = 3
	rollReplicas  = 12
	rollBudget    = 3
)

func TestRollMovesPerPod(t *testing.T) {
	const limit = 1.5
	ours := rollMoves(t, "nodepower", func(s *labtest.Site) { s.Run("reboot", "--all", "--yes").Want(0) })
	theirs := rollMoves(t, "kubectl", func(s *labtest.Site) {
		for _, m := range s.Hosts {
			s.Kubectl("drain", m.Node)
			s.Kubectl("uncordon", m.Node)
			rollAwaitReady(s)
		}
	})
	t.Logf("a roll of %d nodes with %d pods, moves a pod: nodepower reboot %.2f (limit %.1f), kubectl drain and uncordon %.2f",
		rollNodes, rollWorkloads*rollReplicas, ours, limit, theirs)
	if ours > limit {
		t.Error("the roll moves pods too often")
	}
}

// rollMoves counts the pods that a roll makes, for each that was there. A reboot
// counts all of a cluster's nodes, so the subtest takes its own away when it ends.
func rollMoves(t *testing.T, name string, roll func(*labtest.Site)) (moves float64) {
	ok := t.Run(name, func(t *testing.T) {
		s := labtest.New(t, labtest.Workers(rollNodes)...)
		var counts []func() int
		for i := range rollWorkloads {
			s.Deployment(labtest.Workload{Name: rollApp(i), Replicas: rollReplicas})
			s.MaxUnavailable(rollApp(i), rollBudget)
			counts = append(counts, probe.Pods(t, s, rollApp(i)).Created)
		}
		roll(s)
		rollAwaitReady(s)
		for _, created := range counts {
			moves += float64(created()) / (rollWorkloads * rollReplicas)
		}
	})
	if !ok {
		t.FailNow()
	}
	return moves
}

func rollApp(i int) string { return fmt.Sprint("app", i+1) }

func rollAwaitReady(s *labtest.Site) {
	for i := range rollWorkloads {
		s.AwaitReady(rollApp(i), rollReplicas)
	}
}
