package run

import (
	"context"
	"time"

	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// preamble returns the context of a step that must leave time for the shutdowns:
// a small part of what is left of a deadline, if there is one.
func preamble(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx, func() {}
	}
	part := time.Until(deadline) / 8
	return context.WithTimeoutCause(ctx, part, plan.Problemf(plan.DeadlinePassed, "did not finish in its %s of the deadline", phrase.Duration(part)))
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
