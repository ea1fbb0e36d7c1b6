package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// decide has the hosts planned from what has been read of them.
func (r *Runner) decide(hosts []*host, planner func(plan.Request, []plan.Facts, time.Time) []plan.Decision) {
	for i, d := range planner(r.Request, factsOf(hosts), time.Now()) {
		hosts[i].adopt(d)
	}
}

// adopt makes d the host's plan.
func (h *host) adopt(d plan.Decision) {
	h.plan, h.blockers = d, nil
	if d.Has(plan.Prepare) || h.facts.CheckErr != nil && d.Result != plan.Planned {
		h.blockers = h.facts.Checked.Blockers
	}
	h.warnAll(d.Warnings)
	for _, text := range d.Alerts {
		h.tell(Alerted, text)
	}
}

// approve finishes the hosts that have nothing to do or may not do it, and
// returns the others once the user has agreed. Unless each host stands alone, one
// that is held back holds back all. A dry run ends here.
func (r *Runner) approve(ctx context.Context, hosts []*host, standAlone bool) ([]*host, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	bounded(hosts, readers, func(h *host) { h.peekAtLock(ctx) })
	planned := filter(hosts, func(h *host) bool { return h.plan.Result == plan.Planned })
	heldBack := slices.ContainsFunc(hosts, func(h *host) bool {
		return h.plan.Result == plan.Refused || h.plan.Result == plan.Deferred
	})

	var err error
	if heldBack && !standAlone || r.Request.DryRun {
		planned = nil
	} else if len(planned) > 0 && r.Confirm != nil {
		if err = r.Confirm(ctx, outcomes(hosts)); err != nil {
			planned = nil
		}
	}
	bounded(hosts, readers, func(h *host) {
		switch {
		case h.plan.Result == plan.Planned && r.Request.DryRun && len(h.plan.Problems) > 0:
			h.finish(ctx, plan.Failed, h.plan.Problems...)
		case h.plan.Result != plan.Planned || r.Request.DryRun:
			h.finish(ctx, h.plan.Result, h.plan.Problems...)
		}
	})
	return planned, err
}

// peekAtLock looks at the lock of a host that this run will not lock itself. A
// live holder is about to make the plan untrue, and a dead one's lock is litter.
func (h *host) peekAtLock(ctx context.Context) {
	idle := h.plan.Result == plan.Unchanged || h.plan.Result == plan.Skipped || h.plan.Result == plan.Deferred
	mode := cluster.Sweep
	if h.req.DryRun {
		mode = cluster.Probe
	}
	if h.detached || !idle && (!h.req.DryRun || h.plan.Result != plan.Planned || h.req.Action == cluster.ActionFence) {
		return
	}
	_, err := h.Site.Locks.Lock(ctx, h.key(), h.holder(), mode)
	if _, held := errors.AsType[*cluster.HeldError](err); held && h.plan.Result != plan.Skipped {
		h.plan.Result, h.plan.Steps, h.plan.Problems = plan.Deferred, nil, []*plan.Problem{plan.ProblemOf(err)}
	}
}
