package run

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// awaitNode waits until the node is Ready on the word of a running kubelet. A
// dead node goes on reading Ready for most of a minute.
func (h *host) awaitNode(ctx context.Context, deadline time.Time) error {
	if h.standalone() {
		return nil
	}
	for h.detached {
		if err := h.attach(ctx, deadline); err != nil {
			return err
		}
	}
	h.step("wait-ready")
	var beats pulse
	err := h.until(ctx, time.Until(deadline), plan.ReadyTimeout, func(ctx context.Context) (string, error) {
		life, err := h.life(ctx, &beats)
		switch {
		case err != nil:
			return "the node", err
		case !plan.Back(h.record, life):
			return "the node to report a new boot", nil
		case h.blind && !life.Alive:
			return "the node's heartbeat", nil
		}
		return unless(h.node.Ready, "the node to be Ready"), nil
	})
	if err != nil && ctx.Err() == nil && plan.ProblemOf(err).Code == plan.ReadyTimeout {
		return fmt.Errorf("%w; look at its console, and if it is hung, run `nodepower fence %s` first", err, h.Host.Name)
	} else if err != nil || h.record == nil {
		return err
	}
	if h.record.Phase.PowerTouched() && !h.record.Survived && h.node.BootID == h.record.StoppedBootID {
		h.alert("node %s never went down: it still runs the same boot", h.Host.Node)
	}
	return nil
}

// controllerGrace is how long a controller has to make a pod that is missing. It
// may have been scaled down or deleted during the outage.
const controllerGrace = 30 * time.Second

// awaitDaemons waits for the node's DaemonSet pods, and warns of lost hardware.
// GPUs are counted by such a pod, so that comes second.
func (h *host) awaitDaemons(ctx context.Context, deadline time.Time) error {
	if h.standalone() || h.record == nil {
		return nil
	}
	before := h.record.Before
	giveUp := time.Now().Add(min(controllerGrace, time.Until(deadline)/2))
	var unready, absent []string
	err := h.until(ctx, time.Until(deadline), plan.ReadyTimeout, func(ctx context.Context) (string, error) {
		pods, err := h.Site.Pods.OnNode(ctx, h.Host.Node)
		if err != nil {
			return "its DaemonSet pods", err
		}
		unready, absent = plan.Daemons(pods, before.Daemons)
		if time.Now().Before(giveUp) {
			unready = append(unready, absent...)
		}
		return unless(len(unready) == 0, "the pods of DaemonSet "+phrase.Some(unready)), nil
	})
	if err != nil {
		return err
	}
	if len(absent) > 0 {
		h.warn("DaemonSet %s had a pod here, and has none now", phrase.Some(absent))
	}
	if node, err := h.Site.Nodes.Get(ctx, h.Host.Node); err == nil {
		h.node = node
	}
	if lost := plan.Shrunk(before.Capacity, h.node.Capacity); len(lost) > 0 {
		h.alert("it came back with less than it had: %s", strings.Join(lost, "; "))
	}
	return nil
}

// workloads notes what a reboot is about to move, and how much of it is not
// Ready as it is.
func (h *host) workloads(ctx context.Context) ([]cluster.Moved, error) {
	if h.req.Action != cluster.ActionReboot || h.detached {
		return nil, nil
	}
	var moved []cluster.Moved
	for _, w := range plan.Workloads(h.facts) {
		err := retry(ctx, patient, func(ctx context.Context) error {
			pods, err := h.Site.Pods.OfWorkload(ctx, w)
			if err == nil {
				moved = append(moved, plan.Health(w, pods))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return moved, nil
}

// awaitWorkloads waits until what a reboot moved is as healthy as it was.
func (h *host) awaitWorkloads(ctx context.Context) error {
	left := h.record.Before.Workloads
	if len(left) == 0 || h.req.Action != cluster.ActionReboot || h.req.KeepCordon {
		return nil
	}
	h.step("wait-workloads")
	giveUp := time.Now().Add(min(controllerGrace, h.Host.Power.ReadyTimeout/2))
	return h.until(ctx, h.Host.Power.ReadyTimeout, plan.ReadyTimeout, func(ctx context.Context) (string, error) {
		for ; len(left) > 0; left = left[1:] {
			w := left[0]
			waiting := fmt.Sprintf("%s %s", w.Kind, w.Workload)
			pods, err := h.Site.Pods.OfWorkload(ctx, w.Workload)
			if err != nil {
				return waiting, err
			}
			if unready := plan.Unready(pods); len(unready) > w.Unready {
				return fmt.Sprintf("%s to be Ready again (%s)", waiting, phrase.Some(plan.Names(unready))), nil
			}
			if now := plan.Health(w.Workload, pods); now.Ready < w.Ready {
				if time.Now().Before(giveUp) {
					return waiting + " to make its pods again", nil
				}
				h.alert("%s had %s Ready and now has %d; it was scaled down or replaced, or cannot make pods", waiting, phrase.Count(w.Ready, "pod"), now.Ready)
			}
		}
		return "", nil
	})
}
