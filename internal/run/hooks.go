package run

import (
	"context"
	"slices"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
)

// ledger keeps the hooks' state in the host's record.
type ledger struct{ h *host }

func (l ledger) State(hook string) (string, bool) { return l.h.record.Hook(hook) }

// Keep may be called from several goroutines of one hook.
func (l ledger) Keep(ctx context.Context, hook, state string) error {
	h := l.h
	select {
	case h.writing <- struct{}{}:
		defer func() { <-h.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return h.save(ctx, h.patience(), func(_ *cluster.Node, r *cluster.Record) { r.SetHook(hook, state) })
}

func (l ledger) Enter(hook string, stage hooks.Stage) {
	switch {
	case stage == hooks.Check || stage == hooks.Undo || !slices.Contains(acting(l.h.chain(stage), stage), hook):
	case hook == DrainHook:
		l.h.step(hook)
	default:
		l.h.step(string(stage) + ":" + hook)
	}
}

// Staged is a hook that says at which stages it has work to do, so that plans and
// progress can leave the others out.
type Staged struct {
	hooks.Hook
	Stages []hooks.Stage
}

// acting names the hooks that have work to do at a stage.
func acting(chain hooks.Chain, stage hooks.Stage) (names []string) {
	for _, hook := range chain {
		if staged, ok := hook.(Staged); ok && slices.Contains(staged.Stages, stage) {
			names = append(names, hook.Name())
		}
	}
	return names
}

func (h *host) call(stage hooks.Stage) hooks.Call {
	call := h.runner.call(stage, h.Host.Name, h.warn)
	call.Host = hooks.Host{Name: h.Host.Name, Node: h.Host.Node, Labels: h.Host.Labels}
	return call
}

func (r *Runner) call(stage hooks.Stage, name string, warn func(string, ...any)) hooks.Call {
	return hooks.Call{
		Stage: stage, Action: string(r.Request.Action), Reason: r.Request.Reason, By: r.Caller.By,
		Report: func(p hooks.Progress) {
			if p.Warning != "" {
				warn("%s", p.Warning)
				return
			}
			r.Emit(Event{Kind: Waiting, Host: name, Text: p.Waiting, PodsLeft: p.PodsLeft})
		},
	}
}

// DrainHook is the name of the hook that empties a node.
const DrainHook = "drain"

// chain returns the hooks that take part in a stage. Where there is to be no
// drain, that hook still gets to undo what an earlier run left.
func (h *host) chain(stage hooks.Stage) hooks.Chain {
	drains := !h.detached && !h.req.SkipDrain && h.req.Action != cluster.ActionFence
	if drains || stage == hooks.Undo || stage == hooks.PostOn {
		return h.Hooks
	}
	return slices.DeleteFunc(slices.Clone(h.Hooks), func(hook hooks.Hook) bool { return hook.Name() == DrainHook })
}

// runHooks takes the host's chain through a stage.
func (h *host) runHooks(ctx context.Context, stage hooks.Stage) error {
	result, err := h.chain(stage).Run(ctx, h.call(stage), ledger{h})
	h.warnAll(result.Warnings)
	if stage == hooks.PreOff || len(result.Blockers) > 0 {
		h.blockers = result.Blockers
	}
	return err
}
