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
	for _, f := range facts {
		if passwordInside(f) {
			inside = append(inside, f.Host.Name)
		}
	}
	begun := controlPlaneStopped(req, facts)
	// Without a deadline, the control planes have been watched for their whole timeout.
	unsure := req.Deadline > 0 && LastStageMayBeUnderWay(req, facts)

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
		d.ClusterGone = begun && f.Site.down()
		d.MayBeAsked = d.ClusterGone || unsure
		decisions[i] = d.down(req, f)
	}
	return decisions
}

// controlPlaneStopped reports whether a control plane is off or on its way. Where
// nothing says which hosts those are, it takes most of the hosts to be off.
func controlPlaneStopped(req Request, facts []Facts) bool {
	planes, stopped := Planes(req, facts), 0
	for i, f := range facts {
		if (f.Power == bmc.Off || f.Power == bmc.PoweringOff) && (planes == nil || planes[i]) {
			stopped++
		}
	}
	return planes != nil && stopped > 0 || stopped > len(facts)/2
}

// LastStageMayBeUnderWay reports whether the cluster looks as an earlier run leaves
// it just after asking the control planes to stop: the workers off and the API
// server gone, but no control plane off yet to prove it.
func LastStageMayBeUnderWay(req Request, facts []Facts) bool {
	planes := Planes(req, facts)
	if planes == nil || !facts[0].Site.down() || controlPlaneStopped(req, facts) {
		return false
	}
	var on, off bool
	for i, f := range facts {
		if !planes[i] && !f.Self {
			on, off = on || f.Power == bmc.On, off || f.Power == bmc.Off
		}
	}
	return off && !on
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
		if f.Self || d.ClusterGone || checkReady(f) != nil || f.CheckErr != nil {
			return d.take(Cordon)
		}
		return d.take(Cordon, Prepare)
	}
	d.guardPowerOff(req, f)
	if steps := resume(f); steps != nil {
		return d.take(steps...)
	}
	if d.ClusterGone {
		// Hooks would need the cluster that has gone.
		return d.take(Cordon, PowerOff, PostOff)
	}
	if checkReady(f) != nil {
		d.warn("node %s is not Ready, so its pods cannot be stopped first", f.Host.Node)
		return d.take(Cordon, PowerOff, PostOff)
	}
	if req.Deadline > 0 && f.CheckErr != nil {
		d.alert("%v; going on, as there is a deadline", f.CheckErr)
		f.CheckErr = nil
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
		d.alert("it is off and stays so, as cluster down did not stop it; `nodepower on %s` starts it", f.Host.Name)
		return d.end(Skipped, Problemf(IsOff, "cluster down did not stop it"))
	}
	return On(req, f)
}

// Blackout reports whether the cluster went down without "cluster down", so that
// nothing tells which workers were off before. dark means that this run found the
// API server down; a run that did so and was killed has left records.
func Blackout(facts []Facts, dark bool) bool {
	for _, f := range facts {
		if OutageOf(f) != nil {
			return false
		}
		dark = dark || f.Record.Of(cluster.ActionClusterUp)
	}
	return dark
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

// DownWarnings says what the inventory lacks for taking a cluster down and up.
func DownWarnings(req Request, facts []Facts) (warnings []string) {
	blind, listed := make([]Facts, len(facts)), map[string]bool{}
	for i, f := range facts {
		blind[i], listed[f.Host.Node] = Facts{Host: f.Host}, true
	}
	var strangers []string
	for _, n := range facts[0].Site.Nodes {
		if !listed[n.Name] {
			strangers = append(strangers, n.Name)
		}
	}
	if len(strangers) > 0 {
		warnings = append(warnings, "the inventory has no host for node "+phrase.Some(strangers)+", which will be neither cordoned nor shut down")
	}

	known := Planes(req, blind)
	var unmarked []string
	for i, f := range facts {
		if f.ControlPlane() && (known == nil || !known[i]) {
			unmarked = append(unmarked, f.Host.Name)
		}
	}
	if len(unmarked) > 0 {
		warnings = append(warnings, "the inventory does not mark "+phrase.Some(unmarked)+" as control planes, so cluster up may have to start every host to find them; give them the label role: control-plane")
	}
	return warnings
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
