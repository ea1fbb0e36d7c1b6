package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// on brings hosts back, each by itself.
func (r *Runner) on(ctx context.Context, hosts []*host) error {
	r.readSites(ctx, hosts)
	// The BMCs of hosts that the tag leaves out are not even asked.
	readBMCs(ctx, filter(hosts, func(h *host) bool { return plan.Tagged(r.Request, h.facts) }), (*host).readPower)
	r.decide(hosts, plan.Each(plan.On))
	set, err := r.approve(ctx, hosts, r.Request.KeepGoing)

	r.pacer.expect(filter(set, (*host).isOff))
	each(set, func(h *host) {
		if err := h.lockForOn(ctx, plan.On); err != nil || h.finished {
			h.concludeUnlessFinished(ctx, err)
			return
		}
		if err := h.whileLocked(ctx, (*host).comeUp); err != nil || !r.Request.NoWait {
			h.conclude(ctx, err)
			return
		}
		// What its node says is from before the outage.
		h.node.Ready = false
		h.finish(ctx, plan.Done, plan.Problemf(plan.NotWaited, "powered on; it is out of service until `nodepower on %s`", h.Host.Name))
	})
	return err
}

func (h *host) concludeUnlessFinished(ctx context.Context, err error) {
	if !h.finished {
		h.conclude(ctx, err)
	}
}

// lockForOn locks the host and takes over its record. If another command was at
// it first, it is planned again, and finished if there is then nothing to do.
func (h *host) lockForOn(ctx context.Context, planner func(plan.Request, plan.Facts) plan.Decision) error {
	err := h.lockAfterFence(ctx)
	var changed bool
	if err == nil {
		changed, err = h.refresh(ctx)
	}
	if changed {
		readBMCs(ctx, []*host{h}, (*host).readPower)
		if h.adopt(planner(*h.req, h.facts)); h.plan.Result != plan.Planned {
			h.finish(ctx, h.plan.Result, h.plan.Problems...)
			return nil
		}
	}
	if err == nil {
		err = h.takeOver(ctx, brief)
	}
	if _, held := errors.AsType[*cluster.HeldError](err); held || errors.Is(err, cluster.ErrForbidden) {
		return err
	}
	h.begin()
	return h.detach(ctx, err)
}

// lockAfterFence is takeLock, except that it waits for a fence to end: powering
// on under one would have it release the pods of a running machine.
func (h *host) lockAfterFence(ctx context.Context) error {
	err := h.takeLock(ctx, cluster.Try)
	held, ok := errors.AsType[*cluster.HeldError](err)
	if !ok || held.Holder.Action != cluster.ActionFence {
		return err
	}
	h.emit(Waiting, held.Holder.Who+" to finish its fence")
	queue, cancel := context.WithTimeout(ctx, h.Host.Power.Timeout)
	defer cancel()
	if queued := h.takeLock(queue, cluster.Queue); queue.Err() == nil || queued == nil {
		return queued
	}
	return err
}

// comeUp is the way back, from wherever the host is.
func (h *host) comeUp(ctx context.Context) error {
	if err := h.start(ctx); err != nil || !h.plan.Has(plan.AwaitNode) {
		return err
	}
	deadline := time.Now().Add(h.Host.Power.ReadyTimeout)
	if err := h.awaitNode(ctx, deadline); err != nil {
		return err
	}
	if err := h.awaitDaemons(ctx, deadline); err != nil {
		return err
	}
	if err := h.uncordon(ctx); err != nil {
		return err
	}
	return h.close(ctx)
}

// start runs the preOn hooks and turns the power on.
func (h *host) start(ctx context.Context) error {
	h.readPods(ctx)
	if h.plan.Has(plan.PreOn) {
		if err := h.runHooks(ctx, hooks.PreOn); err != nil {
			return err
		}
	}
	if !h.plan.Has(plan.PowerOn) {
		return nil
	}
	return h.powerOn(ctx)
}

// powerOn returns once the power is on, and no earlier request will turn it off.
func (h *host) powerOn(ctx context.Context) error {
	h.step("power-on")
	state, err := h.settledState(ctx, h.Host.Power.Timeout, bmc.On, bmc.Off)
	if err == nil && state == bmc.On {
		state, err = h.outwaitShutdown(ctx)
	}
	if err == nil && state == bmc.Off {
		err = h.wake(ctx)
	}
	if err != nil || h.detached || !slices.Contains(h.node.Taints, cluster.OutOfService) {
		return err
	}
	// The taint would detach the volumes of the running node.
	return h.detach(ctx, h.mark(ctx, func(n *cluster.Node) { n.RemoveTaint(cluster.OutOfService) }))
}

// outwaitShutdown watches a host that reads On after a request to go off, until
// it has gone off, has booted since, or is seen to have ignored the request.
func (h *host) outwaitShutdown(ctx context.Context) (state bmc.State, err error) {
	if !h.record.In(cluster.OffRequested, cluster.Fencing) {
		return bmc.On, nil
	}
	var beats pulse
	limit := max(h.Host.Power.Timeout, h.Host.Power.ReadyTimeout)
	waiting := "it to go off, or to outlive the shutdown request's deadline of " + h.record.Deadline.Local().Format(time.TimeOnly)
	if h.record.Deadline.Before(time.Now()) {
		waiting = "it to go off, or for its heartbeat to show that it stays on"
	}
	err = h.until(ctx, limit, plan.ReadyTimeout, func(ctx context.Context) (string, error) {
		var err error
		if state, err = h.read(ctx); err != nil || state != bmc.On {
			return unless(err == nil && state == bmc.Off, waiting), err
		}
		life, err := h.life(ctx, &beats)
		return unless(err == nil && plan.StaysOn(h.record, life, time.Now()), waiting), err
	})
	return state, err
}

func (h *host) wake(ctx context.Context) error {
	done, err := h.runner.pacer.await(ctx, h)
	if err != nil {
		return err
	}
	limit := brief
	if h.req.Action == cluster.ActionReboot && !h.facts.ControlPlane() {
		limit = patient
	}
	if err := h.detach(ctx, h.markOnRequested(ctx, limit)); err != nil {
		done()
		return err
	}
	h.woken, h.blind = true, h.detached
	if h.blind {
		// The hooks still need a record, if only in memory. That write cannot fail.
		_ = h.markOnRequested(ctx, limit)
	}
	h.announce(ctx, "PowerOnRequested", "Powering on")
	if err := h.force(ctx, bmc.PowerOn, bmc.On, done); err != nil {
		return err
	}
	h.note("the BMC reads On")
	return nil
}

// markOnRequested notes which boot has ended. A host that someone else turned off
// gets its record here.
func (h *host) markOnRequested(ctx context.Context, limit time.Duration) error {
	return h.edit(ctx, limit, func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		if r == nil {
			r = plan.Begin(*h.req, h.facts, *n, h.runner.Caller.By, time.Now())
			r.Campaign = h.req.Campaign
			if h.blind {
				r.BootID = ""
			}
		} else if err := h.owns(r); err != nil {
			return nil, err
		}
		// Written after the power came back, the node's boot ID may be the new one.
		if !h.blind {
			r.StoppedBootID = n.BootID
		}
		r.Phase, r.PostOffDue = cluster.OnRequested, false
		return r, nil
	})
}

// attach waits for the site of a host that was started without it, and catches up
// with what its record says.
func (h *host) attach(ctx context.Context, deadline time.Time) error {
	if !h.detached || h.standalone() {
		return nil
	}
	h.step("wait-cluster")
	silentAt := time.Now()
	err := h.until(ctx, time.Until(deadline), plan.ReadyTimeout, func(ctx context.Context) (string, error) {
		node, err := h.Site.Nodes.Get(ctx, h.Host.Node)
		switch {
		case errors.Is(err, cluster.ErrNotFound):
			return "node " + h.Host.Node + " to register", nil
		case errors.Is(err, cluster.ErrForbidden) && time.Since(silentAt) < brief:
			// An API server that has just started does not know its accounts yet.
			return "the API server", nil
		case err != nil:
			silentAt = time.Now()
			return "the API server", err
		}
		h.setNode(&node)
		if h.facts.RecordErr != nil {
			return "", h.facts.RecordErr
		}
		if err := h.lockAfterFence(ctx); err != nil {
			return "its lock", err
		}
		_, err = h.refresh(ctx)
		return unless(err == nil, "the API server"), err
	})
	if err != nil {
		return err
	}
	if err := h.takeOver(ctx, patient); err != nil {
		return err
	}
	if h.blind {
		if err := h.markOnRequested(ctx, patient); err != nil {
			return err
		}
	}
	if !h.plan.Has(plan.PowerOn) {
		return nil
	}
	// Only now can it be known whether a shutdown is under way, or a taint to be removed.
	return h.powerOn(ctx)
}
