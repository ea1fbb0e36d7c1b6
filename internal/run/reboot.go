package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// reboot takes hosts through off and on, a few at a time.
func (r *Runner) reboot(ctx context.Context, hosts []*host) error {
	r.readSites(ctx, hosts)
	r.decide(hosts, plan.Each(plan.Enrol))
	enrolled := filter(hosts, func(h *host) bool { return h.plan.Result == plan.Planned })
	first, workers, planes := plan.Batches(r.Request, factsOf(enrolled))
	number(enrolled, slices.Concat(first, workers, planes))
	if r.Request.DryRun || r.Confirm != nil {
		r.preview(ctx, enrolled)
	}
	set, err := r.approve(ctx, hosts, true)
	if err != nil || r.Request.DryRun {
		return err
	}

	roll := r.newRoll(hosts, enrolled)
	unlock, err := roll.around.lock(ctx, hosts)
	if err != nil {
		each(set, func(h *host) { h.conclude(ctx, err) })
		return nil
	}
	defer unlock()
	// Hosts that may be down come first: a gate around the run may depend on them.
	roll.batches(ctx, first[:1])
	if err = roll.begin(ctx, unfinished(set)); err == nil {
		roll.batches(ctx, slices.Concat(first[1:], workers))
		roll.tryAgain(ctx)
		roll.batches(ctx, planes)
		roll.tryAgain(ctx)
	}
	return errors.Join(err, roll.end(context.WithoutCancel(ctx)))
}

func number(hosts []*host, batches []plan.Batch) {
	stage := 0
	for _, b := range batches {
		for i, h := range pick(hosts, b.Hosts) {
			if i == 0 || b.Single {
				stage++
			}
			h.stage = stage
		}
	}
}

// preview checks each host as if its turn were now, for a plan that a person will
// read. In a real run a host that fails here still gets its turn.
func (r *Runner) preview(ctx context.Context, hosts []*host) {
	gate := r.around(nil).run(ctx, hooks.Check)
	bounded(hosts, 16, func(h *host) {
		d := h.planTurn(ctx, 0)
		h.disconnect()
		switch {
		case r.Request.DryRun && gate != nil && d.Result == plan.Planned:
			h.adopt(plan.Decision{Result: plan.Refused, Problems: []*plan.Problem{plan.ProblemOf(gate)}})
		case r.Request.DryRun || d.Result == plan.Planned:
			h.adopt(d)
		default:
			for _, p := range d.Problems {
				h.warn("as things stand it would be %s: %s", d.Result, p.Message)
			}
		}
	})
}

func (h *host) planTurn(ctx context.Context, longest time.Duration) plan.Decision {
	h.runner.observe(ctx, []*host{h})
	return plan.Reboot(*h.req, h.facts, time.Now(), longest)
}

// turn is one attempt to reboot the host. It returns how that went without
// finishing the host, which may get another.
func (h *host) turn(ctx context.Context, longest time.Duration) (plan.Result, []*plan.Problem) {
	defer h.letGo(ctx)
	h.claimed, h.committed, h.woken, h.blind = false, false, false, false
	h.detached = h.facts.Node == nil && h.req.Allows(plan.NoCluster)
	if err := h.takeLock(ctx, cluster.Try); err != nil {
		return h.turnFailed(ctx, err)
	}
	h.step("check")
	h.adopt(h.planTurn(ctx, longest))
	switch {
	case ctx.Err() != nil:
		return h.turnFailed(ctx, context.Cause(ctx))
	case h.plan.Result == plan.Deferred && plan.HalfDone(h.facts) && plan.Undoable(h.facts.Record):
		h.claimed = true
		h.begin()
		if err := h.undo(ctx, nil); err != nil {
			return plan.Failed, append(h.plan.Problems, notPutBack(err))
		}
		return h.plan.Result, h.plan.Problems
	case h.plan.Result != plan.Planned:
		return h.plan.Result, h.plan.Problems
	}

	var err error
	if h.plan.Has(plan.Cordon) {
		for _, step := range []func(*host, context.Context) error{(*host).claim, (*host).prepare, (*host).recheck} {
			if err := h.whileLocked(ctx, step); err != nil {
				return h.turnFailed(ctx, err)
			}
		}
		if err = h.goDown(ctx); err != nil && (!h.isOff() || ctx.Err() != nil || errors.Is(err, cluster.ErrLockLost)) {
			return h.turnFailed(ctx, err)
		}
	} else if err := h.detach(ctx, h.takeOver(ctx, patient)); err != nil {
		return plan.Failed, []*plan.Problem{plan.ProblemOf(cause(ctx, err))}
	}
	// A failed postOff hook is no reason to leave the host off.
	if err = errors.Join(err, h.whileLocked(ctx, (*host).comeUp)); err != nil {
		return plan.Failed, []*plan.Problem{plan.ProblemOf(cause(ctx, err))}
	}
	return plan.Done, nil
}

// turnFailed undoes what it can. A host that is back as it was is only deferred.
func (h *host) turnFailed(ctx context.Context, err error) (plan.Result, []*plan.Problem) {
	p := plan.ProblemOf(cause(ctx, err))
	if err := h.undo(ctx, err); err != nil {
		return plan.Failed, []*plan.Problem{p, notPutBack(err)}
	}
	down := h.committed || p.Code != plan.Locked && h.facts.Record != nil && h.facts.Record.Phase.PowerTouched()
	if down || p.Code == plan.LockLost || ctx.Err() != nil {
		return plan.Failed, []*plan.Problem{p}
	}
	return plan.Deferred, []*plan.Problem{p}
}
