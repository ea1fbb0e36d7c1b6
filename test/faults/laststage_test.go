package faults

import (
	"testing"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// A control plane that is shutting down has no API server, and still reads On.
// Whatever is run then must succeed at its first try.
func TestWhileTheControlPlaneShutsDown(t *testing.T) {
	down, up := plan.Request{Action: cluster.ActionClusterDown}, plan.Request{Action: cluster.ActionClusterUp}
	waived := plan.Request{Action: cluster.ActionClusterDown, Allow: []plan.Code{plan.NoCluster}}
	for name, next := range map[string][]plan.Request{"down": {down, up}, "down with a waiver": {waived, up}, "up": {up}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			play(t, 1, func(tr *trial) {
				tr.with(func() {
					tr.miswired, tr.rules.outage = false, true
					tr.killWhen = func() bool { return !tr.apiUp() }
					for _, m := range tr.machines {
						m.toggles = true
					}
				})
				tr.once(down, false, all...)
				tr.expect("stopped in the last stage", func(m *machine) bool { return m.power == (m.name[0] == 'c' || m.name == "stranger") })

				for _, req := range next {
					if !tr.once(req, false, all...) {
						tr.with(func() { tr.violate("%s failed", req.Action) })
					}
					tr.expect("as asked", func(m *machine) bool { return m.power == (req.Action == up.Action || m.name == "stranger") })
				}
			})
		})
	}
}

// The last stage has given up its locks by the time it repeats a request.
func TestARepeatedPressInTheLastStageGetsItsOwnTime(t *testing.T) {
	down := plan.Request{Action: cluster.ActionClusterDown}
	play(t, 1, func(tr *trial) {
		c1, c2, c3 := tr.machine("c1"), tr.machine("c2"), tr.machine("c3")
		tr.with(func() {
			tr.miswired, tr.rules.outage = false, true
			// c1 and c2 keep the API server up through two runs.
			c1.deaf, c2.deaf, c3.deaf, c3.toggles = 2, 2, 1, true
		})
		tr.once(down, false, all...)
		tr.with(func() { tr.killWhen = func() bool { return !c3.offAt.IsZero() } })
		tr.once(down, false, all...)
		tr.expect("shutting down", func(m *machine) bool { return m != c3 || m.power && !m.running() })

		tr.once(down, false, all...)
		tr.finish(down, all...)
		tr.finish(plan.Request{Action: cluster.ActionClusterUp}, all...)
	})
}

func TestAShortSilenceIsNotTakenForTheLastStage(t *testing.T) {
	play(t, 1, func(tr *trial) {
		tr.miswired = false
		tr.finish(plan.Request{Action: cluster.ActionOff}, "c3")
		tr.with(func() { tr.rules.outage, tr.apiSilentUntil = true, time.Now().Add(3*time.Second) })
		if !tr.once(plan.Request{Action: cluster.ActionClusterDown}, false, all...) {
			tr.with(func() { tr.violate("cluster down failed") })
		}
		tr.finish(plan.Request{Action: cluster.ActionClusterUp}, all...)
		tr.finish(plan.Request{Action: cluster.ActionOn}, "c3")
	})
}
