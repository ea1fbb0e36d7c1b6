package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// roll gives the hosts of a reboot their turns.
type roll struct {
	runner *Runner
	hosts  []*host
	around *around
	// tainted wait for their turn. The first inherited of them were found so.
	tainted   []*host
	inherited int

	failures int
	// longest is the longest turn so far that rebooted its host.
	longest time.Duration
	// again are the hosts that were put back, and are owed a second turn.
	again  []*host
	hadTwo map[*host]bool
}

func (r *Runner) newRoll(all, enrolled []*host) *roll {
	tainted := filter(all, func(h *host) bool { return h.node.HasTaint(cluster.RebootPending) })
	return &roll{runner: r, hosts: enrolled, around: r.around(all), tainted: tainted, inherited: len(tainted), hadTwo: map[*host]bool{}}
}

type turnResult struct {
	host     *host
	result   plan.Result
	problems []*plan.Problem
	took     time.Duration
}

// begin runs the hooks around the run and taints the waiting nodes, unless no
// host is going to start.
func (l *roll) begin(ctx context.Context, waiting []*host) error {
	if !slices.ContainsFunc(waiting, func(h *host) bool { return l.mayStart(ctx, h) == nil }) {
		return nil
	}
	if err := l.around.run(ctx, hooks.Check); err != nil {
		each(waiting, func(h *host) { h.finish(ctx, plan.Refused, plan.ProblemOf(err)) })
		return nil
	}
	if err := l.around.open(ctx, waiting[0]); err != nil || len(waiting) == 1 {
		return err
	}
	waiting = filter(waiting, func(h *host) bool { return !h.standalone() })
	l.tainted = append(l.tainted, filter(waiting, func(h *host) bool { return !slices.Contains(l.tainted, h) })...)
	bounded(waiting, 16, func(h *host) {
		if err := h.mark(ctx, func(n *cluster.Node) { n.AddTaint(cluster.RebootPending) }); err != nil && ctx.Err() == nil {
			h.warn("cannot taint its node, so pods may move twice: %v", err)
		}
	})
	return nil
}

// end takes away what begin put in place, in this run or in one that was killed.
func (l *roll) end(ctx context.Context) error {
	if slices.ContainsFunc(l.hosts, func(h *host) bool {
		return len(h.problems) > 0 && h.problems[0].Code == plan.Locked && plan.HalfDone(h.facts)
	}) {
		// The taints that were there are those of a reboot that is still running.
		l.tainted = l.tainted[l.inherited:]
	}
	failed := make(chan error, len(l.tainted))
	bounded(l.tainted, 16, func(h *host) {
		if err := h.mark(ctx, func(n *cluster.Node) { n.RemoveTaint(cluster.RebootPending) }); err != nil {
			failed <- fmt.Errorf("node %s still has the taint %s, which the next reboot or on removes: %w", h.Host.Node, cluster.RebootPending.Key, err)
		}
	})
	close(failed)
	return errors.Join(<-failed, l.around.close(ctx))
}

// mayStart says why the host must not be started now.
func (l *roll) mayStart(ctx context.Context, h *host) *plan.Problem {
	req := l.runner.Request
	switch {
	case ctx.Err() != nil:
		return plan.ProblemOf(context.Cause(ctx))
	case plan.HalfDone(h.facts) && !l.hadTwo[h]:
		return nil
	case l.failures >= req.MaxFailures && !req.KeepGoing:
		return plan.Problemf(plan.TooManyFailed, "not started, as %s failed and --max-failures is %d", phrase.Count(l.failures, "host"), req.MaxFailures)
	}
	return plan.CheckWindow(req.Window, time.Now(), l.longest)
}

func (l *roll) batches(ctx context.Context, batches []plan.Batch) {
	for _, b := range batches {
		width := l.runner.Request.MaxUnavailable
		if b.Single {
			width = 1
		}
		l.batch(ctx, unfinished(pick(l.hosts, b.Hosts)), width)
	}
}

func (l *roll) tryAgain(ctx context.Context) {
	again := l.again
	l.again = nil
	for _, h := range again {
		l.hadTwo[h] = true
	}
	l.batch(ctx, again, 1)
}

// batch keeps up to width turns going until each host has had one.
func (l *roll) batch(ctx context.Context, queue []*host, width int) {
	results := make(chan turnResult)
	running := 0
	for len(queue) > 0 || running > 0 {
		if len(queue) > 0 && running < width {
			h := queue[0]
			queue = queue[1:]
			if p := l.mayStart(ctx, h); p != nil {
				h.finish(ctx, plan.Deferred, append(h.problems, p)...)
				continue
			}
			running++
			go func(start time.Time, longest time.Duration) {
				result, problems := h.turn(ctx, longest)
				results <- turnResult{h, result, problems, time.Since(start)}
			}(time.Now(), l.longest)
			continue
		}

		t := <-results
		running--
		if t.result == plan.Deferred && t.problems[0].Code == plan.TooManyDown && width > 1 {
			// Other unavailable nodes leave room for fewer of ours.
			width = max(running, 1)
			queue = slices.Insert(queue, 0, t.host)
			t.host.emit(Paused, "")
			continue
		}
		l.settle(ctx, t)
	}
}

func (l *roll) settle(ctx context.Context, t turnResult) {
	h := t.host
	switch t.result {
	case plan.Failed:
		l.failures++
	case plan.Done:
		if h.plan.Has(plan.Prepare) {
			l.longest = max(l.longest, t.took)
		}
		// What was finished was another campaign's reboot, or none's.
		if c := l.runner.Request.Campaign; c != "" && !h.node.InCampaign(c) && !h.detached && plan.HalfDone(h.facts) && !l.hadTwo[h] {
			l.again = append(l.again, h)
			h.emit(Paused, "")
			return
		}
	case plan.Deferred:
		if !l.hadTwo[h] && t.problems[0].Code != plan.WindowClosed && h.refusal == nil {
			h.problems = t.problems
			l.again = append(l.again, h)
			h.note("put off until later in this run: %s", t.problems[0].Message)
			h.emit(Paused, "")
			return
		}
	}
	h.finish(ctx, t.result, t.problems...)
}
