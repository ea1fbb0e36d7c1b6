package run

import (
	"context"
	"errors"
	"time"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// off takes a set of hosts down. Each step is done for the whole set before the
// next begins: no pod lands on a host that is about to go, and no power request
// is sent unless every drain succeeded. A plan for drain has no power step.
func (r *Runner) off(ctx context.Context, hosts []*host) error {
	r.observe(ctx, hosts)
	r.decide(hosts, plan.Off)
	set, err := r.approve(ctx, hosts, r.Request.KeepGoing)

	set = r.together(ctx, set, (*host).lockAsPlanned)
	set = r.together(ctx, set, (*host).claim)
	set = r.together(ctx, set, (*host).prepare)
	set = r.together(ctx, set, (*host).recheck)

	// The machine that we run on goes last, as it takes us with it.
	for _, self := range []bool{false, true} {
		each(filter(set, func(h *host) bool { return h.facts.Self == self }), func(h *host) {
			if err := h.goDown(ctx); err != nil {
				h.giveUp(ctx, err)
				return
			}
			h.finishDown(ctx)
		})
	}
	return err
}

// together takes the set through one step, and returns the hosts that go on. A
// host that fails is undone, and so are all the others unless --keep-going.
func (r *Runner) together(ctx context.Context, set []*host, step func(*host, context.Context) error) []*host {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	each(set, func(h *host) {
		err := cause(ctx, h.whileLocked(ctx, step))
		if err == nil {
			if h.current != "" && len(set) > 1 {
				h.emit(Waiting, "the other hosts")
			}
			h.step("")
			return
		}
		if !r.Request.KeepGoing {
			abort(h.holdsBack())
		}
		h.giveUp(ctx, err)
	})
	if ctx.Err() != nil {
		each(unfinished(set), func(h *host) { h.giveUp(ctx, context.Cause(ctx)) })
	}
	return unfinished(set)
}

// prepare runs the preOff hooks, the drain among them.
func (h *host) prepare(ctx context.Context) error {
	if !h.plan.Has(plan.Prepare) {
		return nil
	}
	h.announce(ctx, "Draining", "Cordoned")
	if err := h.runHooks(ctx, hooks.PreOff); err != nil {
		return err
	}
	err := h.save(ctx, patient, func(_ *cluster.Node, r *cluster.Record) {
		if r.Phase == cluster.Draining {
			r.Phase = cluster.Drained
		}
		r.Kept = r.Kept || h.req.Action == cluster.ActionDrain
	})
	if err == nil {
		h.announce(ctx, "Drained", "Ready to go down")
	}
	return err
}

// recheck reads once more all that may have changed during a long drain.
func (h *host) recheck(ctx context.Context) error {
	if !h.plan.Has(plan.Recheck) {
		return nil
	}
	h.step("recheck")
	if err := h.runHooks(ctx, hooks.Recheck); err != nil {
		return err
	}
	if !h.detached && plan.NeedsCount(*h.req, h.facts) {
		if err := h.count(ctx); err != nil {
			return err
		}
	}
	if err := h.stillCordoned(ctx); err != nil {
		return err
	}
	// A reboot that an earlier run began is finished whatever the time.
	if h.plan.Has(plan.PowerOff) && (h.req.Action != cluster.ActionReboot || !plan.HalfDone(h.facts)) {
		if p := plan.CheckWindow(h.req.Window, time.Now(), 0); p != nil {
			return p
		}
	}
	return h.confirmLock(ctx)
}

// goDown shuts the host down, waits until its BMC reads Off, and runs the postOff hooks.
func (h *host) goDown(ctx context.Context) error {
	if h.plan.Has(plan.PowerOff) {
		if err := h.powerOff(ctx); err != nil || h.facts.Self {
			return err
		}
	}
	if !h.plan.Has(plan.PostOff) || !h.isOff() {
		return nil
	}
	h.committed = true
	return h.postOff(ctx)
}

func (h *host) postOff(ctx context.Context) error {
	if err := h.runHooks(ctx, hooks.PostOff); err != nil {
		return err
	}
	return h.detach(ctx, h.save(ctx, brief, func(_ *cluster.Node, r *cluster.Record) { r.PostOffDue = false }))
}

// finishDown reports a host that has been through its plan.
func (h *host) finishDown(ctx context.Context) {
	switch {
	case h.facts.Self && h.plan.Has(plan.PowerOff):
		h.finish(ctx, plan.Done, plan.Problemf(plan.Requested, "shutdown requested, not confirmed: nodepower is running on this host"))
	case h.standalone() && len(h.plan.Steps) == 1:
		// It was off, and has no node to cordon.
		h.finish(ctx, plan.Unchanged)
	default:
		h.finish(ctx, plan.Done)
	}
}

// giveUp ends a host's way down, and undoes what may be undone.
func (h *host) giveUp(ctx context.Context, err error) {
	p := plan.ProblemOf(cause(ctx, err))
	result := resultOf(p)
	if p.Code == plan.Quorum && !h.claimed {
		result = plan.Refused
	}
	if err := h.undo(ctx, err); err != nil {
		h.finish(ctx, plan.Failed, p, notPutBack(err))
		return
	}
	h.finish(ctx, result, p)
}

func notPutBack(err error) *plan.Problem {
	return plan.Problemf(plan.ProblemOf(err).Code, "it could not be put back: %v", err)
}

// undo puts back a host that is not going down after all. It does nothing once a
// power request may have been sent, or the lock is another command's.
func (h *host) undo(ctx context.Context, why error) error {
	if !h.claimed || h.committed || errors.Is(why, cluster.ErrLockLost) {
		return nil
	}
	h.step("undo")
	// Each hook and write has a timeout of its own, and a second signal ends the process.
	ctx = context.WithoutCancel(ctx)
	found := h.facts.Record
	if !plan.Undoable(found) {
		return h.save(ctx, patient, func(_ *cluster.Node, r *cluster.Record) {
			started, before := r.Hooks, r.Before
			*r = *found
			r.Hooks, r.Before = started, before
		})
	}

	// The hooks are undone even if the node cannot be: they may hold far more.
	var neverWritten bool
	nodeErr := h.edit(ctx, patient, func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		if neverWritten = r == nil; neverWritten {
			return nil, nil
		}
		if !h.asFound(r) {
			return nil, cluster.ErrLockLost
		}
		r.Phase, r.Kept = cluster.Draining, false
		if !h.req.KeepCordon {
			n.Restore(r)
		}
		return r, nil
	})
	if neverWritten && nodeErr == nil || errors.Is(nodeErr, cluster.ErrLockLost) {
		return nodeErr
	}
	if err := errors.Join(nodeErr, h.runHooks(ctx, hooks.Undo)); err != nil {
		return err
	}
	if h.req.KeepCordon {
		return h.save(ctx, patient, func(_ *cluster.Node, r *cluster.Record) { r.Hooks = nil })
	}
	if err := h.drop(ctx, func(*cluster.Node, *cluster.Record) {}); err != nil {
		return err
	}
	h.announce(ctx, "Restored", "Put back without a shutdown")
	return nil
}
