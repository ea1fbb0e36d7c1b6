package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// fence cuts the power of hung or dead hosts, and releases their pods.
func (r *Runner) fence(ctx context.Context, hosts []*host) error {
	r.observe(ctx, hosts)
	r.decide(hosts, plan.Each(plan.Fence))
	set, err := r.approve(ctx, hosts, r.Request.KeepGoing)
	each(set, func(h *host) { h.conclude(ctx, h.fence(ctx)) })
	return err
}

func (h *host) fence(ctx context.Context) error {
	if err := h.detach(ctx, h.seize(ctx)); err != nil {
		return err
	}
	if h.detached {
		// A record in memory, for the hooks.
		if err := h.claim(ctx); err != nil {
			return err
		}
	}
	if err := h.runHooks(ctx, hooks.PreOff); err != nil {
		h.warn("%v", err)
	}
	if err := h.hardOff(ctx); err != nil {
		return err
	}
	h.note("the BMC reads Off")

	if h.plan.Has(plan.Release) {
		if err := h.release(ctx); err != nil {
			return err
		}
		h.announce(ctx, "Fenced", "Powered off, and its pods released")
	}
	if err := h.markOff(ctx); err != nil {
		return err
	}
	if err := h.postOff(ctx); err != nil {
		h.warn("%v", err)
	}
	return nil
}

// seize takes the host from whoever has it.
func (h *host) seize(ctx context.Context) error {
	if err := h.takeLock(ctx, cluster.Steal); err != nil {
		return err
	}
	return h.claim(ctx)
}

// release lets Kubernetes start the pods of a machine that is off somewhere else.
func (h *host) release(ctx context.Context) error {
	if err := h.reattach(ctx); err != nil {
		return plan.Problemf(plan.NotReleased, "the power is off, but its pods were not released: %v", err)
	}
	if h.plan.Identity.Verdict != plan.Verified {
		if err := h.outwaitHeartbeat(ctx); err != nil && plan.ProblemOf(err).Code == plan.WrongMachine {
			return errors.Join(err, h.save(ctx, patient, func(_ *cluster.Node, r *cluster.Record) { r.Survived = true }))
		} else if err != nil {
			return err
		}
	}

	h.step("release")
	if err := h.save(ctx, patient, func(n *cluster.Node, _ *cluster.Record) { n.AddTaint(cluster.OutOfService) }); err != nil {
		return errors.Join(plan.Problemf(plan.NotReleased, "the power is off, but its pods were not released"), err)
	}
	// Something may have turned it on again, and then the taint must not stay.
	state, err := h.settledState(ctx, min(patient, h.Host.Power.Timeout), bmc.Off, bmc.On, bmc.PoweringOn, bmc.PoweringOff)
	if err == nil && state != bmc.Off {
		err = fmt.Errorf("it reads %s again", state)
	}
	if err != nil {
		err = plan.Problemf(plan.NotReleased, "the BMC no longer reads off, so its pods were not released: %v", err)
		return errors.Join(err, h.save(context.WithoutCancel(ctx), patient, func(n *cluster.Node, _ *cluster.Record) {
			n.RemoveTaint(cluster.OutOfService)
		}))
	}
	return h.killPods(ctx)
}

// reattach gives the API server one more chance, now that the power is off.
func (h *host) reattach(ctx context.Context) error {
	if !h.detached {
		return nil
	}
	node, err := h.Site.Nodes.Get(ctx, h.Host.Node)
	if err != nil {
		return err
	}
	h.setNode(&node)
	return h.seize(ctx)
}

// outwaitHeartbeat fails if the kubelet renews its Lease although the BMC reads
// Off. A kubelet renews four times in the Lease's duration.
func (h *host) outwaitHeartbeat(ctx context.Context) error {
	h.step("verify")
	// A renewal that was on its way when the power went says nothing.
	if err := pause(ctx, time.Second); err != nil {
		return err
	}
	var beats pulse
	var end time.Time
	return h.until(ctx, 5*time.Minute, plan.NotReleased, func(ctx context.Context) (string, error) {
		const waiting = "the node to miss a heartbeat, as proof that it is the machine that went off"
		asked := time.Now()
		beat, err := h.Site.Signs.Heartbeat(ctx, h.Host.Node)
		if err != nil {
			// A kubelet cannot renew while the API server is away.
			end = time.Time{}
			return waiting, err
		}
		if beats.observe(beat); beats.renewals > 0 {
			return "", plan.Problemf(plan.WrongMachine, "node %s is still alive, so the BMC at %s is another machine's, and that one is now off; no pod was released", h.Host.Node, h.Host.BMC.Address)
		}
		if end.IsZero() {
			end = time.Now().Add(beat.Duration / 2)
		}
		return unless(asked.After(end), waiting), nil
	})
}

// killers bounds the deletions in flight.
const killers = 32

func (h *host) killPods(ctx context.Context) error {
	var guests []cluster.Pod
	list := func(ctx context.Context) error {
		pods, err := h.Site.Pods.OnNode(ctx, h.Host.Node)
		guests = plan.Releasable(pods)
		return err
	}
	if err := retry(ctx, patient, list); err != nil {
		return plan.Problemf(plan.NotReleased, "the power is off, but its pods were not released: %v", err)
	}
	failures := make(chan error, len(guests))
	bounded(guests, killers, func(pod cluster.Pod) {
		if err := retry(ctx, patient, func(ctx context.Context) error { return h.Site.Pods.Kill(ctx, pod) }); err != nil {
			failures <- fmt.Errorf("%s: %w", pod, err)
		}
	})
	if n := len(failures); n > 0 {
		return plan.Problemf(plan.NotReleased, "the power is off, but %s could not be released, such as %v", phrase.Count(n, "pod"), <-failures)
	}
	h.note("released %s", phrase.Count(len(guests), "pod"))
	if len(guests) > 0 && retry(ctx, brief, list) == nil && len(guests) > 0 {
		h.warn("still bound to it, by a finalizer or as a replacement that tolerates every taint: %s", phrase.Some(plan.Names(guests)))
	}
	return nil
}
