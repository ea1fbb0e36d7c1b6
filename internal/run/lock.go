package run

import (
	"context"
	"errors"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

func (h *host) holder() cluster.Holder {
	return cluster.Holder{Who: h.runner.Caller.By, Action: h.req.Action}
}

// takeLock locks the host, unless it is locked already or cannot be.
func (h *host) takeLock(ctx context.Context, mode cluster.LockMode) (err error) {
	if h.detached || h.lock != nil {
		return nil
	}
	h.step("lock")
	if mode == cluster.Try {
		h.emit(Waiting, "its lock, which takes 30s if a command died holding it on another machine")
	}
	h.lock, err = h.Site.Locks.Lock(ctx, h.key(), h.holder(), mode)
	return err
}

// lockAsPlanned locks the host, and fails if the plan is out of date: the
// question may have been open for any time.
func (h *host) lockAsPlanned(ctx context.Context) error {
	if err := h.takeLock(ctx, cluster.Try); err != nil {
		return err
	}
	changed, err := h.refresh(ctx)
	if err == nil && h.isOff() {
		var state bmc.State
		state, err = h.settledState(ctx, brief, bmc.Off, bmc.On, bmc.PoweringOn)
		changed = changed || err == nil && state != bmc.Off
	}
	if changed {
		return plan.Problemf(plan.Locked, "someone changed it after the plan was made")
	}
	if p := plan.CheckWindow(h.req.Window, time.Now(), 0); p != nil && h.plan.Has(plan.Prepare) {
		return p
	}
	return err
}

// refresh reads the node again, and reports whether its record is another.
func (h *host) refresh(ctx context.Context) (changed bool, err error) {
	if h.detached {
		return false, nil
	}
	err = retry(ctx, brief, func(ctx context.Context) error {
		node, err := h.Site.Nodes.Get(ctx, h.key())
		if err == nil {
			changed = node.Annotations[cluster.RecordAnnotation] != h.node.Annotations[cluster.RecordAnnotation]
			h.setNode(&node)
		}
		return err
	})
	return changed, err
}

func (h *host) unlock(ctx context.Context) {
	if h.lock != nil {
		release(ctx, h.lock)
		h.lock = nil
	}
}

// release gives up a lock. One that stays behind is taken over by the next run.
func release(ctx context.Context, lock cluster.Lock) {
	_ = retry(context.WithoutCancel(ctx), brief, lock.Release)
}

// confirmLock fails unless a fresh read shows that the lock is still ours.
func (h *host) confirmLock(ctx context.Context) error {
	if h.lock == nil {
		return nil
	}
	return retry(ctx, patient, h.lock.Confirm)
}

// whileLocked runs f with a context that ends if the lock is lost.
func (h *host) whileLocked(ctx context.Context, f func(*host, context.Context) error) error {
	if h.lock == nil {
		return f(h, ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(lost <-chan struct{}) {
		select {
		case <-lost:
			cancel(cluster.ErrLockLost)
		case <-ctx.Done():
		}
	}(h.lock.Lost())
	return cause(ctx, f(h, ctx))
}

// counted runs write if the host may go down, with the count and the write under
// one cluster-wide lock: two commands can then never both take the last spare node.
func (h *host) counted(ctx context.Context, write func() error) error {
	if h.detached || !plan.NeedsCount(*h.req, h.facts) || !h.plan.Has(plan.Prepare) {
		return write()
	}
	queue, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	lock, err := h.Site.Locks.Lock(queue, cluster.CountLock, h.holder(), cluster.Queue)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return plan.Problemf(plan.Locked, "another command has held the cluster's counting lock for too long")
	} else if err != nil {
		return err
	}
	defer release(ctx, lock)
	if err := h.count(ctx); err != nil {
		return err
	}
	if err := retry(ctx, brief, lock.Confirm); errors.Is(err, cluster.ErrLockLost) {
		return plan.Problemf(plan.Locked, "another command took over the cluster's counting lock")
	} else if err != nil {
		return err
	}
	return write()
}

// sweepCountLocks clears away the counting lock of a run that was killed holding it.
func sweepCountLocks(ctx context.Context, hosts []*host) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, group := range bySite(filter(hosts, func(h *host) bool { return !h.detached && h.facts.Node != nil })) {
		// It is litter and no more, as the next count takes it over.
		_, _ = group[0].Site.Locks.Lock(ctx, cluster.CountLock, group[0].holder(), cluster.Sweep)
	}
}

// count checks quorum and --max-unavailable against a fresh list.
func (h *host) count(ctx context.Context) error {
	return retry(ctx, patient, func(ctx context.Context) error {
		nodes, err := h.Site.Nodes.List(ctx)
		if err != nil {
			return err
		}
		if p := plan.Count(*h.req, h.facts, nodes); p != nil {
			return p
		}
		return nil
	})
}
