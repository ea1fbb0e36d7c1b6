package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodepower/nodepower/hooks"
)

// around runs the hooks that have "scope: run". They keep no state, so all
// there is to remember is which have started.
type around struct {
	runner  *Runner
	started map[string]bool
}

func (r *Runner) around() around { return around{r, map[string]bool{}} }

func (a around) State(hook string) (string, bool) { return "", a.started[hook] }

func (a around) Keep(_ context.Context, hook, _ string) error {
	a.started[hook] = true
	return nil
}

func (a around) Enter(string, hooks.Stage) {}

func (a around) run(ctx context.Context, stage hooks.Stage) error {
	r := a.runner
	if len(r.Around) == 0 {
		return nil
	}
	r.Emit(Event{Kind: Stepped, Text: string(stage)})
	defer r.Emit(Event{Kind: Paused})
	result, err := r.Around.Run(ctx, r.call(stage, "", r.warn), a)
	for _, w := range result.Warnings {
		r.warn("%s", w)
	}
	return err
}

// open runs the preOff hooks, and undoes them if one fails.
func (a around) open(ctx context.Context) error {
	err := a.run(ctx, hooks.PreOff)
	if err != nil {
		return errors.Join(err, a.run(context.WithoutCancel(ctx), hooks.Undo))
	}
	return nil
}

// warn is for what concerns no single host.
func (r *Runner) warn(format string, args ...any) {
	r.Emit(Event{Kind: Warned, Text: fmt.Sprintf(format, args...)})
}
