package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

var (
	down = plan.Request{Action: cluster.ActionClusterDown}
	up   = plan.Request{Action: cluster.ActionClusterUp}
)

func waived(deadline time.Duration) plan.Request {
	return plan.Request{Action: cluster.ActionClusterDown, Allow: []plan.Code{plan.NoCluster}, Deadline: deadline}
}

// must runs a command once on the whole cluster, with no faults.
func (tr *trial) must(req plan.Request) {
	if !tr.once(req, false, all...) {
		tr.with(func() { tr.violate("%s failed", req.Action) })
	}
}

// killInLastStage leaves the control planes shutting down: they have no API server,
// and still read On. Every machine has only a button.
func (tr *trial) killInLastStage() {
	tr.with(func() {
		tr.miswired, tr.rules.outage = false, true
		tr.killWhen = func() bool { return !tr.apiUp() }
		for _, m := range tr.machines {
			m.toggles = true
		}
	})
	tr.once(down, false, all...)
	tr.expect("stopped in the last stage", func(m *machine) bool { return m.power == (m.name[0] == 'c' || m.name == "stranger") })
}

func TestDownWhileTheControlPlaneShutsDown(t *testing.T) {
	for name, req := range map[string]plan.Request{"plain": down, "waived": waived(0), "waived with a deadline": waived(2 * time.Minute)} {
		t.Run(name, func(t *testing.T) {
			play(t, 1, func(tr *trial) {
				tr.killInLastStage()
				tr.must(req)
				tr.expect("down", func(m *machine) bool { return m.power == (m.name == "stranger") })
				tr.must(up)
			})
		})
	}
}

func TestUpWhileTheControlPlaneShutsDown(t *testing.T) {
	play(t, 1, func(tr *trial) {
		tr.killInLastStage()
		tr.must(up)
		tr.expect("started after its hooks", func(m *machine) bool {
			hook := slices.IndexFunc(tr.trace, func(line string) bool { return strings.HasSuffix(line, "hook preOn "+m.name) })
			power := slices.IndexFunc(tr.trace, func(line string) bool { return strings.HasSuffix(line, m.name+": power on") })
			return m.boots == 0 || hook >= 0 && hook < power
		})
	})
}

func TestADeadBMCDoesNotHoldUpALateStart(t *testing.T) {
	play(t, 1, func(tr *trial) {
		tr.miswired = false
		tr.with(func() {
			tr.rules.outage = true
			tr.machine("c1").offAt, tr.machine("c2").offAt = time.Now().Add(shutdownTime), time.Now().Add(shutdownTime)
			tr.machine("c3").bmcDead = true
		})
		time.AfterFunc(2*shutdownTime, func() {
			tr.expect("started again", func(m *machine) bool { return m.power })
			tr.with(func() { tr.machine("c3").bmcDead = false })
		})
		tr.finish(up, all...)
	})
}

// The last stage has given up its locks by the time it repeats a request.
func TestARepeatedPressInTheLastStageGetsItsOwnTime(t *testing.T) {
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
		tr.must(up)
	})
}

func TestAShortSilenceIsNotTakenForTheLastStage(t *testing.T) {
	play(t, 1, func(tr *trial) {
		tr.miswired = false
		tr.finish(plan.Request{Action: cluster.ActionOff}, "c3")
		tr.with(func() { tr.rules.outage, tr.apiSilentUntil = true, time.Now().Add(3*time.Second) })
		tr.must(down)
		tr.must(up)
		tr.finish(plan.Request{Action: cluster.ActionOn}, "c3")
	})
}

func TestAHangingAPIServerLeavesTimeForTheShutdowns(t *testing.T) {
	play(t, 1, func(tr *trial) {
		tr.miswired = false
		tr.with(func() {
			tr.rules.outage, tr.apiHang = true, 15*time.Second
			tr.machine("c1").power, tr.machine("c2").power = false, false
			for _, m := range tr.machines {
				m.toggles = false
			}
		})
		tr.once(waived(30*time.Second), false, all...)
		tr.expect("asked to shut down", func(m *machine) bool { return m.running() == (m.name == "stranger") })

		time.Sleep(2 * shutdownTime)
		tr.with(func() { tr.apiHang = 0 })
		tr.must(up)
	})
}
