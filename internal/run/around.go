package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// around runs the hooks that have "scope: run". They keep no state, so all there
// is to remember is that they are open. That is marked on one host's node, so that
// a rerun after a kill closes them even if it has no host left to work on.
type around struct {
	runner  *Runner
	started map[string]bool
	marked  []*host
	// due means that the postOn hooks are owed.
	due bool
}

// around returns the hooks around a run, as the nodes that were read show them.
func (r *Runner) around(hosts []*host) *around {
	a := &around{runner: r, started: map[string]bool{}}
	if len(r.Around) > 0 {
		a.marked = filter(hosts, func(h *host) bool {
			return h.facts.Node != nil && h.facts.Node.Annotations[cluster.RunHooksAnnotation] != ""
		})
		a.due = len(a.marked) > 0
	}
	return a
}

func (a *around) State(hook string) (string, bool) { return "", a.started[hook] }

func (a *around) Keep(_ context.Context, hook, _ string) error {
	a.started[hook] = true
	return nil
}

func (a *around) Enter(hook string, stage hooks.Stage) {
	if slices.Contains(acting(a.runner.Around, stage), hook) {
		a.runner.Emit(Event{Kind: Stepped, Text: string(stage) + ":" + hook})
	}
}

func (a *around) run(ctx context.Context, stage hooks.Stage) error {
	r := a.runner
	if len(r.Around) == 0 {
		return nil
	}
	defer r.Emit(Event{Kind: Paused})
	result, err := r.Around.Run(ctx, r.call(stage, "", r.warn), a)
	for _, w := range result.Warnings {
		r.warn("%s", w)
	}
	return err
}

// lock keeps two reboots from opening and closing the same hooks under each other.
func (a *around) lock(ctx context.Context, hosts []*host) (unlock func(), err error) {
	var locks []cluster.Lock
	unlock = func() {
		for _, lock := range locks {
			release(ctx, lock)
		}
	}
	for _, group := range bySite(filter(hosts, func(h *host) bool { return len(a.runner.Around) > 0 && !h.detached })) {
		lock, err := group[0].Site.Locks.Lock(ctx, cluster.RunLock, group[0].holder(), cluster.Try)
		if held, ok := errors.AsType[*cluster.HeldError](err); ok {
			err = plan.Problemf(plan.Locked, "%s is running a reboot whose hooks with scope: run are still open", held.Holder.Who)
		}
		if err != nil {
			unlock()
			return nil, err
		}
		locks = append(locks, lock)
	}
	return unlock, nil
}

// open marks h's node, unless one is marked, and runs the preOff hooks.
func (a *around) open(ctx context.Context, h *host) error {
	if len(a.runner.Around) > 0 && len(a.marked) == 0 {
		a.marked = []*host{h}
		if err := h.mark(ctx, func(n *cluster.Node) { n.Annotations[cluster.RunHooksAnnotation] = "open" }); err != nil {
			return err
		}
	}
	err := a.run(ctx, hooks.PreOff)
	a.due = a.due || err == nil
	return err
}

// close runs the postOn hooks if they are owed, or else undoes those that started.
func (a *around) close(ctx context.Context) error {
	stage := hooks.Undo
	if a.due {
		stage = hooks.PostOn
	} else if len(a.marked)+len(a.started) == 0 {
		return nil
	}
	if err := a.run(ctx, stage); err != nil {
		return err
	}
	var errs []error
	for _, h := range a.marked {
		errs = append(errs, h.mark(ctx, func(n *cluster.Node) { delete(n.Annotations, cluster.RunHooksAnnotation) }))
	}
	return errors.Join(errs...)
}

// warn is for what concerns no single host.
func (r *Runner) warn(format string, args ...any) {
	r.Emit(Event{Kind: Warned, Text: fmt.Sprintf(format, args...)})
}
