package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// hardOff cuts the power, and returns nil once the BMC reads Off.
func (h *host) hardOff(ctx context.Context) error {
	h.step("hard-off")
	var err error
	switch {
	case h.req.Action == cluster.ActionFence:
	case h.committed && !h.req.Hard:
		// The soft request was recorded. Only a lost lock stops what was promised then.
		err = h.detach(ctx, h.save(ctx, brief, func(_ *cluster.Node, r *cluster.Record) {
			r.Deadline = time.Now().Add(h.Host.Power.Timeout).UTC()
		}))
	default:
		err = h.markOffRequested(ctx, h.Host.Power.Timeout)
	}
	if err != nil {
		return err
	}
	h.announce(ctx, "HardOffRequested", "Cutting the power")
	if h.facts.Self {
		return h.requestOff(ctx, bmc.HardOff)
	}
	return h.force(ctx, bmc.HardOff, bmc.Off, func() {})
}

// askAgainAfter is how long a request whose reply was lost has to show an effect.
const askAgainAfter = 30 * time.Second

// force brings about a state with an action that needs no help from the operating
// system. It asks only after a fresh reading shows the need, and never again once
// the BMC has accepted. tried is called after the first round.
func (h *host) force(ctx context.Context, action bmc.Action, want bmc.State, tried func()) error {
	tried = sync.OnceFunc(tried)
	defer tried()
	var accepted bool
	var notBefore time.Time
	return h.until(ctx, h.Host.Power.Timeout, plan.PowerTimeout, func(ctx context.Context) (string, error) {
		defer tried()
		state, err := h.read(ctx)
		waiting := fmt.Sprintf("the BMC to read %s", want)
		if err != nil || state == want {
			return unless(err == nil, waiting), err
		}
		waiting += fmt.Sprintf("; it reads %s", state)
		if accepted || time.Now().Before(notBefore) || want == bmc.On && state != bmc.Off {
			return waiting, nil
		}
		err = h.remember(h.client.Request(ctx, action))
		_, refused := errors.AsType[*bmc.Error](err)
		if accepted = err == nil; accepted {
			h.note("sent %s", action)
		}
		if !refused || errors.Is(err, bmc.Unconfirmed) {
			h.committed = h.committed || want == bmc.Off
			notBefore = time.Now().Add(askAgainAfter)
		}
		return waiting, err
	})
}
