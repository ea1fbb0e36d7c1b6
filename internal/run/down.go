package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// down stops a whole cluster, stage by stage. Once every node is cordoned there
// is no way back but up: nothing is undone, and no host's failure holds up another.
func (r *Runner) down(ctx context.Context, hosts []*host) error {
	if d := r.Request.Deadline; d > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, d, plan.Problemf(plan.DeadlinePassed, "not confirmed off at the deadline of %s", phrase.Duration(d)))
		defer cancel()
	}
	r.observe(ctx, hosts)
	r.outwaitSilence(ctx, hosts)
	r.decide(hosts, plan.Down)
	stages := r.stages(hosts)
	for _, warning := range plan.DownWarnings(r.Request, factsOf(hosts)) {
		r.warn("%s", warning)
	}
	around := r.around(hosts)
	// Without the API server, the hooks have been opened and the cluster has gone.
	begun := hosts[0].plan.ClusterGone
	if !begun {
		refuseAll(hosts, r.beforeStages(ctx, func(ctx context.Context) error { return around.run(ctx, hooks.Check) }))
	}
	set, err := r.approve(ctx, hosts, r.Request.KeepGoing)

	set = r.together(ctx, set, (*host).lockForOutage)
	if len(set) == 0 {
		return err
	}
	if !begun {
		err = r.beforeStages(ctx, func(ctx context.Context) error { return around.open(ctx, set[0]) })
	}
	if err != nil && around.due {
		// An earlier run has taken hosts down, so what it opened stays open.
		return err
	} else if err != nil {
		return errors.Join(err, around.close(context.WithoutCancel(ctx)))
	}
	each(set, func(h *host) {
		if err := h.claimForOutage(ctx); err != nil {
			h.conclude(ctx, err)
		}
	})

	// A host that is slow to go off is still watched while later stages run.
	var stragglers sync.WaitGroup
	self := filter(unfinished(set), func(h *host) bool { return h.facts.Self })
	for i := range stages {
		stages[i] = unfinished(stages[i])
	}
	for i, stage := range stages {
		r.noteStage(i, stages)
		r.stopStage(ctx, stage, self, len(stages)-i, &stragglers)
	}
	stragglers.Wait()
	err = around.run(ctx, hooks.PostOff)
	each(self, func(h *host) { h.shutDownSelf(ctx) })
	return err
}

// outwaitSilence learns what a silent API server means before a plan rests on it.
// It may answer in a moment, as when a load balancer has just lost one control
// plane. Or the control planes may be shutting down, and must not be asked again.
func (r *Runner) outwaitSilence(ctx context.Context, hosts []*host) {
	silent := func() bool { return passing(hosts[0].facts.Site.Err) }
	stopping := func() bool { return plan.LastStageMayBeUnderWay(r.Request, factsOf(hosts)) }
	running := filter(hosts, func(h *host) bool { return h.power == bmc.On })
	if r.Request.DryRun || len(running) == 0 || !silent() {
		return
	}
	if stopping() {
		r.Emit(Event{Kind: Noted, Text: "the workers are off and the API server does not answer; waiting to see whether the control plane is shutting down"})
	}
	part, cancel := preamble(ctx)
	defer cancel()
	for start := time.Now(); silent(); {
		limit := brief
		if stopping() {
			limit = running[0].Host.Power.Timeout
		}
		if time.Since(start) >= limit || pause(part, time.Second) != nil {
			return
		}
		known := factsOf(hosts)
		if stopping() {
			readBMCs(part, running, (*host).describe)
		}
		if r.readSites(part, hosts); part.Err() != nil {
			// Readings that were cut short say less than the ones before.
			for i, h := range hosts {
				h.facts, h.power = known[i], known[i].Power
				h.setNode(nil)
			}
			return
		}
	}
	r.readNodes(ctx, hosts)
}

// beforeStages runs f as a preamble. With a deadline the power is about to fail,
// so a failure of f is no reason to stop.
func (r *Runner) beforeStages(ctx context.Context, f func(context.Context) error) error {
	part, cancel := preamble(ctx)
	defer cancel()
	err := cause(part, f(part))
	if err == nil || r.Request.Deadline == 0 || ctx.Err() != nil {
		return err
	}
	r.Emit(Event{Kind: Alerted, Text: err.Error() + "; going on, as there is a deadline"})
	return nil
}

// lockForOutage does not spend a deadline on a holder that gives no sign of life.
func (h *host) lockForOutage(ctx context.Context) error {
	part, cancel := preamble(ctx)
	defer cancel()
	err := h.lockAsPlanned(part)
	if err != nil && part.Err() != nil && ctx.Err() == nil {
		return h.takeLock(ctx, cluster.Steal)
	}
	return err
}

// claimForOutage does not spend a deadline on an API server that takes no write.
func (h *host) claimForOutage(ctx context.Context) error {
	part, cancel := preamble(ctx)
	defer cancel()
	err := cause(part, h.claim(part))
	if err == nil || h.req.Deadline == 0 {
		return err
	}
	if err := h.detach(ctx, err); err != nil {
		return err
	}
	return h.claim(ctx)
}

func refuseAll(hosts []*host, err error) {
	for _, h := range hosts {
		if err != nil && h.plan.Result == plan.Planned {
			h.adopt(plan.Decision{Result: plan.Refused, Problems: []*plan.Problem{plan.ProblemOf(err)}})
		}
	}
}

func (r *Runner) noteStage(i int, stages [][]*host) {
	r.Emit(Event{Kind: Noted, Text: fmt.Sprintf("stage %d of %d: %s", i+1, len(stages), phrase.Count(len(unfinished(stages[i])), "host"))})
}

// stages groups and numbers the hosts in the order in which they go down.
func (r *Runner) stages(hosts []*host) [][]*host {
	var stages [][]*host
	for i, places := range plan.Stages(r.Request, factsOf(hosts)) {
		stages = append(stages, pick(hosts, places))
		for _, h := range stages[i] {
			h.stage = i + 1
		}
	}
	return stages
}

// stopStage returns when its hosts are off or have failed, or its time is up.
func (r *Runner) stopStage(ctx context.Context, stage, self []*host, stagesLeft int, stragglers *sync.WaitGroup) {
	prepare, whole, cancel := share(ctx, stagesLeft)
	defer cancel()
	each(stage, func(h *host) { h.stopPods(ctx, prepare) })
	stage = filter(stage, func(h *host) bool { return !h.facts.Self })

	if stagesLeft == 1 {
		// The API server goes with this stage, so all that it must hold is written now.
		each(unfinished(slices.Concat(stage, self)), func(h *host) { h.leaveCluster(ctx) })
	}
	others := make(chan struct{})
	stragglers.Go(func() {
		defer close(others)
		each(stage, func(h *host) { h.shutDownForOutage(ctx) })
	})
	select {
	case <-others:
	case <-whole.Done():
	}
}

// stopPods prepares a host within its share of the time. With a deadline, the
// power is about to fail, and a shutdown with pods running does less harm than that.
func (h *host) stopPods(ctx, share context.Context) {
	err := cause(share, h.whileLocked(share, (*host).prepare))
	switch {
	case len(h.plan.Problems) > 0:
		h.finish(ctx, plan.Failed, h.plan.Problems...)
	case err == nil:
		h.emit(Waiting, "the rest of its stage")
		h.step("")
	case h.req.Deadline == 0 || ctx.Err() != nil || errors.Is(err, cluster.ErrLockLost):
		h.conclude(ctx, err)
	default:
		var left []string
		for _, b := range h.blockers {
			left = append(left, b.Pod)
		}
		h.warn("%v%s; shutting down all the same", err, unless(len(left) == 0, " (left: "+phrase.Some(left)+")"))
	}
}

// leaveCluster records the coming shutdown and gives up the lock.
func (h *host) leaveCluster(ctx context.Context) {
	if h.plan.Has(plan.PowerOff) && !h.facts.Pending() {
		if err := h.markOffRequested(ctx, h.Host.Power.Timeout); err != nil {
			h.conclude(ctx, err)
			return
		}
	}
	h.unlock(ctx)
	h.detached = true
}

func (h *host) shutDownForOutage(ctx context.Context) {
	if h.finished {
		return
	}
	if err := h.goDown(ctx); err != nil {
		h.conclude(ctx, err)
		return
	}
	h.finishDown(ctx)
}

// shutDownSelf comes after all else, as it takes this process with it. That may
// be just past the deadline.
func (h *host) shutDownSelf(ctx context.Context) {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		var cancel context.CancelFunc
		ctx, cancel = afterwards(ctx, brief)
		defer cancel()
	}
	h.shutDownForOutage(ctx)
}
