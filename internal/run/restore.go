package run

import (
	"context"
	"slices"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// uncordon takes back what the record says that nodepower did to the node.
func (h *host) uncordon(ctx context.Context) error {
	h.step("restore")
	if h.record == nil && h.node.Littered() {
		return h.mark(ctx, func(n *cluster.Node) { n.Restore(&cluster.Record{}) })
	} else if h.record == nil {
		return nil
	}
	ours := h.record.CordonIsOurs()
	err := h.save(ctx, patient, func(n *cluster.Node, r *cluster.Record) {
		if !h.req.KeepCordon {
			n.Restore(r)
		}
	})
	if h.standalone() {
		return h.detach(ctx, err)
	}
	switch {
	case err != nil || !h.node.Cordoned:
	case h.req.KeepCordon && ours:
		h.note("it stays cordoned until `nodepower on %s`", h.Host.Name)
	default:
		h.warn("someone else has cordoned node %s, and it stays so", h.Host.Node)
	}
	return err
}

// close runs the postOn hooks, waits for the workloads of a reboot, and deletes
// the record. Until then the host counts as unavailable.
func (h *host) close(ctx context.Context) error {
	if h.record == nil {
		return nil
	}
	if gone := h.missingHooks(); len(gone) > 0 {
		h.alert("hook %s ran when it went down, but the inventory no longer has it for this host; undo its work by hand", phrase.Some(gone))
	}
	stage := hooks.PostOn
	if h.record.In(cluster.Draining) {
		stage = hooks.Undo
	}
	if err := h.runHooks(ctx, stage); err != nil {
		return err
	}
	if err := h.awaitWorkloads(ctx); err != nil {
		return err
	}

	rebooted := plan.Rebooted(h.node, h.record)
	join := func(n *cluster.Node, r *cluster.Record) {
		if rebooted && r.Campaign != "" {
			n.JoinCampaign(r.Campaign)
		}
	}
	var err error
	if h.req.KeepCordon && h.record.CordonIsOurs() {
		// The record stays, so that a later on knows whose cordon it is.
		err = h.save(ctx, patient, func(n *cluster.Node, r *cluster.Record) {
			join(n, r)
			n.RemoveTaint(cluster.RebootPending)
			r.Action, r.Phase, r.Kept = cluster.ActionDrain, cluster.Drained, true
			r.Hooks, r.Tag, r.Campaign, r.Outage = nil, "", "", nil
		})
	} else {
		err = h.drop(ctx, func(n *cluster.Node, r *cluster.Record) {
			n.Restore(r)
			join(n, r)
		})
	}
	if h.standalone() {
		err = h.detach(ctx, err)
	}
	if err != nil {
		return err
	}
	h.announce(ctx, "Restored", "Back up")
	if h.req.Action == cluster.ActionReboot && !rebooted {
		return plan.Problemf(plan.NotRebooted, "it is back in service, but never rebooted; check that bmc.address is this machine's")
	}
	return nil
}

// missingHooks names the hooks that started and can no longer be closed.
func (h *host) missingHooks() []string {
	var gone []string
	for _, started := range h.record.Hooks {
		if !slices.ContainsFunc(h.Hooks, func(hook hooks.Hook) bool { return hook.Name() == started.Name }) {
			gone = append(gone, started.Name)
		}
	}
	return gone
}
