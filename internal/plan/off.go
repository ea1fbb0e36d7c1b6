package plan

import (
	"maps"
	"strings"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
)

// Off plans off and drain for a set of hosts that go down together.
func Off(req Request, facts []Facts, now time.Time) []Decision {
	gone := map[*Site]*leavers{}
	decisions := make([]Decision, len(facts))
	for i, f := range facts {
		if gone[f.Site] == nil {
			gone[f.Site] = &leavers{demand: cluster.Resources{}}
		}
		d := off(req, f, gone[f.Site])
		if d.Result == Planned && f.Power != bmc.Off {
			if p := CheckWindow(req.Window, now, 0); p != nil {
				d = d.end(Deferred, p)
			}
			gone[f.Site].add(f)
		}
		decisions[i] = d
	}
	return decisions
}

// leavers are the hosts of one cluster that the plan has accepted so far.
type leavers struct {
	nodes []string
	// inside are the control planes among them whose password is in the cluster.
	inside []string
	demand cluster.Resources
}

func (l *leavers) add(f Facts) {
	l.nodes = append(l.nodes, f.Host.Node)
	if f.ControlPlane() && passwordInside(f) {
		l.inside = append(l.inside, f.Host.Name)
	}
	Add(l.demand, Demand(f))
}

// with returns the leavers as they would be with one more host.
func (l *leavers) with(f Facts) *leavers {
	more := &leavers{l.nodes[:len(l.nodes):len(l.nodes)], l.inside[:len(l.inside):len(l.inside)], cluster.Resources{}}
	maps.Copy(more.demand, l.demand)
	more.add(f)
	return more
}

func off(req Request, f Facts, gone *leavers) Decision {
	var d Decision
	d.requireNode(req, f)
	d.refuse(ProblemOf(f.PodsErr))
	d.refuse(checkBMC(f))
	d.identify(f)
	switch {
	case d.Result == Refused:
		return d
	case f.Power == bmc.Off:
		return d.foundOff(req, f)
	}

	if !req.SkipDrain && !f.Record.In(cluster.OffRequested) {
		d.refuse(checkReady(f))
	}
	d.guardPowerOff(req, f)
	d.guardCluster(req, f, gone.with(f))
	if req.Tag != "" && f.Record != nil && f.Record.Tag != req.Tag {
		d.alert("it was in maintenance already, so `on --tag %s` will not wake it", req.Tag)
	}
	if steps := resume(f); steps != nil && req.Action != cluster.ActionDrain {
		return d.take(steps...)
	}
	d.heedHooks(f)

	if req.Action != cluster.ActionDrain {
		return d.take(Cordon, Prepare, Recheck, PowerOff, PostOff)
	}
	if d.Result != Refused && f.Record.In(cluster.Drained) && f.Record.Kept && f.cordoned() && f.emptied() {
		return d.end(Unchanged, nil)
	}
	return d.take(Cordon, Prepare, Recheck)
}

// resume returns what is left for a host that was prepared and asked to shut
// down by an earlier run, or nil if it has to be prepared. Hooks are not run
// again, as they may need the very host that is going down.
func resume(f Facts) []Step {
	switch {
	case !f.Pending() || !f.cordoned():
		return nil
	case f.Power == bmc.PoweringOff || !f.Node.Ready || f.emptied():
		return []Step{Cordon, PowerOff, PostOff}
	}
	return nil
}

func (d Decision) foundOff(req Request, f Facts) Decision {
	if guests := Releasable(f.Pods); len(guests) > 0 {
		d.warn("it is off with %s still bound to it (%s); `nodepower fence %s` releases them",
			phrase.Count(len(guests), "pod"), phrase.Some(Names(guests)), f.Host.Name)
	}
	r := f.Record
	switch {
	case f.Node == nil:
		return d.end(Unchanged, nil)
	case r.In(cluster.OffRequested) || r != nil && r.PostOffDue:
		return d.take(Cordon, PostOff)
	case r.In(cluster.Off) && f.cordoned() && (req.Tag != "" || r.Tag == "" && !wakesByItself(r)):
		if req.Reason != "" && req.Reason != r.Reason {
			d.warn("it is off already, and its record keeps the reason that %s gave: %q", r.By, r.Reason)
		}
		return d.end(Unchanged, nil)
	}
	return d.take(Cordon)
}

// wakesByItself reports whether a later run would start the host without being
// told to, which an untagged off must put an end to.
func wakesByItself(r *cluster.Record) bool {
	return r.Of(cluster.ActionReboot) || r.Outage != nil
}

// guardPowerOff holds the checks that concern the host alone.
func (d *Decision) guardPowerOff(req Request, f Facts) {
	d.refuseUnlessAllowed(req, checkSelf(f))
	if req.Action == cluster.ActionDrain {
		return
	}
	if !req.Hard {
		d.refuse(checkSoftOff(f))
	}
	d.guardHardOff(req, f)
	d.refuseUnlessAllowed(req, checkMetal3(f))
}

// guardCluster holds the checks on what is left once these hosts have gone.
func (d *Decision) guardCluster(req Request, f Facts, gone *leavers) {
	if f.ControlPlane() {
		planes := countControlPlanes(f.Site.Nodes, gone.nodes)
		d.refuseUnlessAllowed(req, planes.problem())
		if req.Action != cluster.ActionDrain && planes.lost() {
			if len(gone.inside) > 0 {
				d.refuse(lockedOut(gone.inside))
			} else if planes.total == 1 {
				d.warn("it is the only control plane: the API server stops with it")
			}
		}
	}

	short := Shortfall(gone.demand, f.Site.Room)
	if len(short) == 0 || len(Demand(f)) == 0 {
		return
	}
	where := "the nodes that stay"
	if f.Site.RoomPartial {
		where = "the nodes that were looked at"
	}
	p := Problemf(Capacity, "the pods that must move request more than is free on %s (%s)", where, strings.Join(short, "; "))
	if req.Tag != "" {
		d.refuseUnlessAllowed(req, p)
	} else {
		d.warn("%s", p.Message)
	}
}

func (d *Decision) heedHooks(f Facts) {
	d.Warnings = append(d.Warnings, f.Checked.Warnings...)
	d.refuse(ProblemOf(f.CheckErr))
}
