package plan

import (
	"slices"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/inventory"
)

// Down plans "cluster down" for all the hosts of one cluster.
func Down(req Request, facts []Facts, _ time.Time) []Decision {
	var inside []string
	begun := false
	planes := Planes(req, facts)
	for i, f := range facts {
		if passwordInside(f) {
			inside = append(inside, f.Host.Name)
		}
		begun = begun || (f.Power == bmc.Off || f.Power == bmc.PoweringOff) && (planes == nil || planes[i])
	}

	decisions := make([]Decision, len(facts))
	for i, f := range facts {
		var d Decision
		// With a control plane off already, a missing API server is this command's own doing.
		if !begun || !f.Site.down() {
			d.requireNode(req, f)
		}
		if len(inside) > 0 {
			d.refuse(lockedOut(inside))
		}
		d.MayBeStopping = begun && f.Site.down()
		decisions[i] = d.down(req, f)
	}
	return decisions
}

func (d Decision) down(req Request, f Facts) Decision {
	d.identify(f)
	switch {
	case d.Result == Refused:
		return d
	case f.Power == bmc.Off && f.Node == nil:
		return d.end(Unchanged, nil)
	case f.Power == bmc.Off && (f.Record.In(cluster.OffRequested) || f.Record != nil && f.Record.PostOffDue):
		return d.take(Cordon, PostOff)
	case f.Power == bmc.Off && f.Record.In(cluster.Off) && f.Record.Outage != nil:
		return d.end(Unchanged, nil)
	case f.Power == bmc.Off:
		return d.take(Cordon)
	}

	// One dead BMC must not keep a cluster up. Its pods are stopped like the
	// rest, and it fails where its shutdown would be.
	if p := checkBMC(f); p != nil {
		d.Problems = append(d.Problems, p)
		if f.Self || checkReady(f) != nil || f.CheckErr != nil {
			return d.take(Cordon)
		}
		return d.take(Cordon, Prepare)
	}
	d.guardPowerOff(req, f)
	if steps := resume(f); steps != nil {
		return d.take(steps...)
	}
	if checkReady(f) != nil {
		d.warn("node %s is not Ready, so its pods cannot be stopped first", f.Host.Node)
		return d.take(Cordon, PowerOff, PostOff)
	}
	d.heedHooks(f)
	return d.take(Cordon, Prepare, PowerOff, PostOff)
}

// Up plans "cluster up" for one host, once its node can be read.
func Up(req Request, f Facts, blackout bool) Decision {
	var d Decision
	outage := OutageOf(f)
	switch {
	case f.Node == nil || f.RecordErr != nil || f.ControlPlane() && f.Record == nil:
	case outage != nil && outage.WasOff && !f.ControlPlane():
		d.warn("it was off before the outage, and stays off")
		return d.take(Restore)
	case outage == nil && f.Record != nil && !f.Record.Of(cluster.ActionClusterUp):
		return d.end(Skipped, Problemf(InMaintenance, "%s ran %q on it, apart from any outage; `nodepower on %s` ends that", f.Record.By, f.Record.Action, f.Host.Name))
	case f.Record == nil && f.Power == bmc.Off && !blackout:
		return d.end(Skipped, Problemf(IsOff, "cluster down did not stop it; `nodepower on %s` starts it", f.Host.Name))
	}
	return On(req, f)
}

// OutageOf returns what "cluster down" noted of the host, or nil.
func OutageOf(f Facts) *cluster.Outage {
	if f.Record == nil {
		return nil
	}
	return f.Record.Outage
}

// Planes says of each host whether it is a control plane: by its node if that
// could be read, else by the inventory. It returns nil if neither can tell.
func Planes(req Request, facts []Facts) []bool {
	last := func(f Facts) bool {
		return len(req.Stages) > 0 && stageOf(req.Stages, f.Host) == len(req.Stages)
	}
	for _, is := range []func(Facts) bool{Facts.ControlPlane, labelledControlPlane, last} {
		if slices.ContainsFunc(facts, is) {
			planes := make([]bool, len(facts))
			for i, f := range facts {
				planes[i] = is(f)
			}
			return planes
		}
	}
	return nil
}

func labelledControlPlane(f Facts) bool {
	role := f.Host.Labels["role"]
	return role == "control-plane" || role == "master" || cluster.Node{Labels: f.Host.Labels}.ControlPlane()
}

// UpWarning says what "cluster up" would get wrong with only the inventory to go
// by. It is empty if nothing.
func UpWarning(req Request, facts []Facts) string {
	blind := make([]Facts, len(facts))
	for i, f := range facts {
		blind[i] = Facts{Host: f.Host}
	}
	known := Planes(req, blind)
	var unmarked []string
	for i, f := range facts {
		if f.ControlPlane() && (known == nil || !known[i]) {
			unmarked = append(unmarked, f.Host.Name)
		}
	}
	if len(unmarked) == 0 {
		return ""
	}
	return "the inventory does not mark " + phrase.Some(unmarked) + " as control planes, so cluster up may have to start every host to find them; give them the label role: control-plane"
}

// stageOf counts from 1. A host that no selector matches is in stage 0.
func stageOf(stages []inventory.Selector, h inventory.Host) int {
	return 1 + slices.IndexFunc(stages, func(s inventory.Selector) bool { return s.Matches(h.Labels) })
}

// Stages returns the hosts, by their place in the facts, in the order in which
// they go down. The control planes are last, whatever the selectors say.
func Stages(req Request, facts []Facts) [][]int {
	planes := Planes(req, facts)
	stages := make([][]int, len(req.Stages)+2)
	for i, f := range facts {
		stage := stageOf(req.Stages, f.Host)
		if planes != nil && planes[i] {
			stage = len(stages) - 1
		}
		stages[stage] = append(stages[stage], i)
	}
	return slices.DeleteFunc(stages, func(stage []int) bool { return len(stage) == 0 })
}

// Share divides the time left evenly among the stages left, so that what one
// does not use goes to the later ones. Half of a share is for stopping pods.
func Share(left time.Duration, stages int) (prepare, whole time.Duration) {
	whole = left / time.Duration(stages)
	return whole / 2, whole
}
