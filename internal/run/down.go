package run

import (
	"context"
	"errors"
	"sync"
	"time"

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
	r.decide(hosts, plan.Down)
	stages := r.stages(hosts)
	if warning := plan.UpWarning(r.Request, factsOf(hosts)); warning != "" {
		r.warn("%s", warning)
	}
	around := r.around(hosts)
	if err := around.run(ctx, hooks.Check); err != nil {
		refuseAll(hosts, err)
	}
	set, err := r.approve(ctx, hosts, r.Request.KeepGoing)

	set = r.together(ctx, set, (*host).lockAsPlanned)
	if len(set) == 0 {
		return err
	}
	opening, _, cancel := share(ctx, len(stages)+1)
	defer cancel()
	if err := around.open(opening, set[0]); err != nil {
		if r.Request.Deadline == 0 || ctx.Err() != nil {
			if around.due {
				// An earlier run has taken hosts down, so what it opened stays open.
				return err
			}
			return errors.Join(err, around.close(context.WithoutCancel(ctx)))
		}
		r.warn("%v; going on, as there is a deadline", err)
	}
	each(set, func(h *host) {
		if err := h.claim(ctx); err != nil {
			h.conclude(ctx, err)
		}
	})

	// A host that is slow to go off is still watched while later stages run.
	var stragglers sync.WaitGroup
	for i := range stages {
		stages[i] = unfinished(stages[i])
	}
	for i, stage := range stages {
		r.stopStage(ctx, stage, len(stages)-i, &stragglers)
	}
	stragglers.Wait()
	return around.run(ctx, hooks.PostOff)
}

func refuseAll(hosts []*host, err error) {
	for _, h := range hosts {
		if h.plan.Result == plan.Planned {
			h.adopt(plan.Decision{Result: plan.Refused, Problems: []*plan.Problem{plan.ProblemOf(err)}})
		}
	}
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

// share returns the contexts in which a stage stops its pods, and in which it is waited for.
func share(ctx context.Context, stagesLeft int) (prepare, whole context.Context, cancel func()) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx, ctx, func() {}
	}
	forPods, forAll := plan.Share(time.Until(deadline), stagesLeft)
	whole, cancelWhole := context.WithTimeout(ctx, forAll)
	prepare, cancelPrepare := context.WithTimeoutCause(ctx, forPods,
		plan.Problemf(plan.DeadlinePassed, "its hooks and pods did not finish in their %s of the deadline", phrase.Duration(forPods)))
	return prepare, whole, func() { cancelPrepare(); cancelWhole() }
}

// stopStage returns when its hosts are off or have failed, or its time is up.
func (r *Runner) stopStage(ctx context.Context, stage []*host, stagesLeft int, stragglers *sync.WaitGroup) {
	prepare, whole, cancel := share(ctx, stagesLeft)
	defer cancel()
	each(stage, func(h *host) { h.stopPods(ctx, prepare) })
	stage = unfinished(stage)

	if stagesLeft == 1 {
		// The API server goes with this stage, so all that it must hold is written now.
		each(stage, func(h *host) { h.leaveCluster(ctx) })
	}
	others := make(chan struct{})
	stragglers.Go(func() {
		defer close(others)
		each(filter(stage, func(h *host) bool { return !h.facts.Self }), func(h *host) { h.shutDownForOutage(ctx) })
	})
	select {
	case <-others:
	case <-whole.Done():
	}
	each(filter(stage, func(h *host) bool { return h.facts.Self }), func(h *host) { h.shutDownForOutage(ctx) })
}

// stopPods prepares a host within its share of the time. With a deadline, the
// power is about to fail, and a shutdown with pods running does less harm than that.
func (h *host) stopPods(ctx, share context.Context) {
	err := cause(share, h.whileLocked(share, (*host).prepare))
	switch {
	case len(h.plan.Problems) > 0:
		h.finish(ctx, plan.Failed, h.plan.Problems...)
	case err == nil:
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
