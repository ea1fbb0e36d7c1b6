package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

func (h *host) isOff() bool { return h.power == bmc.Off }

// powerOff asks for a shutdown, or cuts the power if the user said so, and
// returns nil once the BMC reads Off.
func (h *host) powerOff(ctx context.Context) error {
	h.committed = h.facts.Pending()
	var err error
	if !h.req.Hard {
		err = h.softOff(ctx, cmp.Or(h.req.HardAfter, h.Host.Power.Timeout))
	}
	if h.req.Hard || h.req.HardAfter > 0 && err != nil && plan.ProblemOf(err).Code == plan.PowerTimeout && h.committed {
		err = h.hardOff(ctx)
	}
	if err != nil || !h.isOff() {
		return err
	}
	h.committed = true
	h.note("the BMC reads Off")
	h.announce(ctx, "PoweredOff", "The BMC reads Off")
	return h.markOff(ctx)
}

func (h *host) markOff(ctx context.Context) error {
	return h.detach(ctx, h.save(ctx, brief, func(n *cluster.Node, r *cluster.Record) {
		r.Phase, r.StoppedBootID, r.PostOffDue = cluster.Off, n.BootID, true
	}))
}

// softOff sends at most one request, and waits for up to limit.
func (h *host) softOff(ctx context.Context, limit time.Duration) error {
	h.step("shutdown")
	if h.facts.Pending() {
		if again, err := h.outwaitEarlierRequest(ctx, limit); !again {
			return err
		}
		h.markRepeatWhileDetached(ctx, limit)
	}
	if h.plan.MayBeAsked && h.facts.Info.Toggles {
		h.outwaitPossiblePress(ctx, limit)
	}
	state, err := h.settledState(ctx, min(patient, h.Host.Power.Timeout), bmc.On, bmc.Off, bmc.PoweringOff)
	if err != nil || state == bmc.Off {
		return err
	}
	if err := h.markOffRequested(ctx, limit); err != nil {
		return err
	}
	if state == bmc.On {
		if err := h.requestShutdown(ctx); err != nil {
			return err
		}
	}
	h.committed = true
	if h.facts.Self {
		return nil
	}
	return h.awaitOff(ctx, limit)
}

// requestShutdown gets one request through. A BMC that certainly did not take it,
// being busy or away, is asked again for a while, each time after a fresh reading.
func (h *host) requestShutdown(ctx context.Context) error {
	giveUp := time.Now().Add(min(patient, h.Host.Power.Timeout))
	for {
		err := h.requestOff(ctx, bmc.SoftOff)
		if err == nil {
			h.note("sent %s", h.facts.Info.SoftOff)
			h.announce(ctx, "ShutdownRequested", "Sent "+h.facts.Info.SoftOff)
			return nil
		}
		if !errors.Is(err, bmc.Busy) && !errors.Is(err, bmc.Unreachable) {
			return err
		}
		h.emit(Waiting, "the BMC to take the request ("+err.Error()+")")
		for state := bmc.Unknown; state != bmc.On; {
			if pause(ctx, 2*time.Second) != nil || time.Now().After(giveUp) {
				return cmp.Or(context.Cause(ctx), err)
			}
			// A reading that fails is Unknown, and is made again.
			if state, _ = h.read(ctx); state == bmc.Off || state == bmc.PoweringOff {
				return nil
			}
		}
	}
}

// markOffRequested comes before any request to power off. The write is also the
// last check that the node is still cordoned and the record still ours.
func (h *host) markOffRequested(ctx context.Context, limit time.Duration) error {
	err := h.edit(ctx, patient, func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		if err := cmp.Or(h.owns(r), h.uncordoned(*n)); err != nil {
			return nil, err
		}
		r.Phase, r.StoppedBootID, r.Deadline = cluster.OffRequested, n.BootID, time.Now().Add(limit).UTC()
		return r, nil
	})
	if h.req.Action == cluster.ActionClusterDown && errors.Is(err, cluster.ErrUnreachable) {
		return h.detach(ctx, err)
	}
	return err
}

// markRepeatWhileDetached gives a repeated request its own deadline in the record of
// a host that has left the cluster, as the API server may outlive this run.
func (h *host) markRepeatWhileDetached(ctx context.Context, limit time.Duration) {
	if !h.detached {
		return
	}
	part, cancel := preamble(ctx)
	defer cancel()
	tries, stop := context.WithTimeout(part, brief)
	defer stop()
	// If the API server has gone, the next run cannot read the old deadline either.
	_ = h.mark(tries, func(n *cluster.Node) {
		if r, err := n.Record(); err == nil && r != nil && r.Run == h.runner.Caller.Run {
			r.Deadline = time.Now().Add(limit).UTC()
			_ = n.SetRecord(r)
		}
	})
}

func (h *host) uncordoned(n cluster.Node) error {
	if n.Cordoned || h.detached || h.standalone() {
		return nil
	}
	return plan.Problemf(plan.Uncordoned, "someone uncordoned node %s during the drain", n.Name)
}

func (h *host) stillCordoned(ctx context.Context) error {
	if h.detached {
		return nil
	}
	return retry(ctx, patient, func(ctx context.Context) error {
		node, err := h.Site.Nodes.Get(ctx, h.key())
		return cmp.Or(err, h.uncordoned(node))
	})
}

// requestOff sends an action once. It fails only if the action was certainly not
// carried out, or ctx ended.
func (h *host) requestOff(ctx context.Context, action bmc.Action) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := h.connect(ctx); err != nil {
		return err
	}
	err := h.remember(h.client.Request(ctx, action))
	if _, refused := errors.AsType[*bmc.Error](err); refused && !errors.Is(err, bmc.Unconfirmed) {
		return err
	}
	h.committed = true
	if errors.Is(err, bmc.Unconfirmed) && ctx.Err() == nil {
		h.warn("%v", err)
		return nil
	}
	return err
}

// outwaitEarlierRequest watches a host that an earlier run asked to shut down,
// until it is off, has booted again, or may be asked again.
func (h *host) outwaitEarlierRequest(ctx context.Context, limit time.Duration) (again bool, err error) {
	var beats pulse
	earlier := h.facts.Record
	err = h.until(ctx, limit, plan.PowerTimeout, func(ctx context.Context) (string, error) {
		const waiting = "the earlier shutdown request to take effect"
		state, err := h.read(ctx)
		if err != nil || state != bmc.On {
			return unless(err == nil && state == bmc.Off, waiting), err
		}
		life, err := h.life(ctx, &beats)
		if err != nil {
			return waiting, err
		}
		if life.BootID != earlier.StoppedBootID {
			again = h.req.Action != cluster.ActionReboot
			return "", nil
		}
		again = plan.MayAskAgain(earlier, life, h.facts.Info.Toggles, time.Now())
		return unless(again, waiting), nil
	})
	return again && err == nil, err
}

// outwaitPossiblePress gives a button press that may have been made its time, or
// half of what is left of a deadline.
func (h *host) outwaitPossiblePress(ctx context.Context, limit time.Duration) {
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	// Whatever the BMC reads by then, the caller reads it again.
	_, _ = h.settledState(ctx, limit, bmc.Off)
}

// unless returns what is waited for, or nothing once done.
func unless(done bool, waiting string) string {
	if done {
		return ""
	}
	return waiting
}

// settledState waits for the BMC to answer with one of these states.
func (h *host) settledState(ctx context.Context, limit time.Duration, wanted ...bmc.State) (state bmc.State, err error) {
	err = h.until(ctx, limit, plan.PowerTimeout, func(ctx context.Context) (string, error) {
		var err error
		if state, err = h.read(ctx); errors.Is(err, cluster.ErrUnreachable) {
			return "the BMC's password", err
		} else if err != nil {
			return "the BMC to answer", err
		}
		for _, w := range wanted {
			if state == w {
				return "", nil
			}
		}
		return fmt.Sprintf("the power to settle; the BMC reads %s", state), nil
	})
	return state, err
}

func (h *host) awaitOff(ctx context.Context, limit time.Duration) error {
	polls, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	last := "it reads on"
	err := bmc.Wait(polls, h.client, bmc.Off, func(state bmc.State, err error) {
		h.power, last = state, "it reads "+state.String()
		if err != nil {
			last = err.Error()
		}
		if state != bmc.Off {
			h.emit(Waiting, "the BMC to read off; "+last)
		}
	})
	if err != nil && polls.Err() != nil && ctx.Err() == nil {
		return plan.Problemf(plan.PowerTimeout, "the BMC does not read off %s after the shutdown request; %s", phrase.Duration(limit), last)
	}
	return h.remember(err)
}
