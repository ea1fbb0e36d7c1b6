package run

import (
	"context"
	"errors"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// change edits a node and returns the record that it should have, or nil for
// none. It may run twice, when the reply to a write is lost.
type change func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error)

// edit writes a change of the node and its record in one go, trying for limit.
func (h *host) edit(ctx context.Context, limit time.Duration, f change) error {
	apply := func(n *cluster.Node) error {
		r, err := n.Record()
		if err != nil {
			return err
		}
		if r, err = f(n, r); err != nil {
			return err
		}
		if r == nil {
			delete(n.Annotations, cluster.RecordAnnotation)
			return nil
		}
		r.Run = h.runner.Caller.Run
		return n.SetRecord(r)
	}

	node := h.node.Clone()
	var err error
	if h.detached {
		err = apply(&node)
	} else {
		err = retry(ctx, limit, func(ctx context.Context) (err error) {
			if node, err = h.Site.Nodes.Edit(ctx, h.key(), apply); passing(err) {
				h.emit(Waiting, "the API server")
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	h.node = node
	h.record, err = node.Record()
	return err
}

// owns fails if r is gone or another run's, which means that this one has been
// taken for dead or pushed aside by a fence.
func (h *host) owns(r *cluster.Record) error {
	if !h.detached && (r == nil || r.Run != h.runner.Caller.Run) {
		return cluster.ErrLockLost
	}
	return nil
}

// save edits a record that this run has claimed.
func (h *host) save(ctx context.Context, limit time.Duration, f func(n *cluster.Node, r *cluster.Record)) error {
	return h.edit(ctx, limit, func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		err := h.owns(r)
		if err == nil && r != nil {
			f(n, r)
		}
		return r, err
	})
}

// drop deletes a record that this run has claimed, with a last edit of the node.
func (h *host) drop(ctx context.Context, f func(n *cluster.Node, r *cluster.Record)) error {
	return h.edit(ctx, patient, func(n *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		if r == nil {
			return nil, nil
		}
		if err := h.owns(r); err != nil {
			return nil, err
		}
		f(n, r)
		return nil, nil
	})
}

// mark edits a node without holding its lock, and leaves this run's copy of it alone.
func (h *host) mark(ctx context.Context, f func(*cluster.Node)) error {
	if h.facts.Node == nil {
		return nil
	}
	return retry(ctx, patient, func(ctx context.Context) error {
		_, err := h.Site.Nodes.Edit(ctx, h.key(), func(n *cluster.Node) error { f(n); return nil })
		return err
	})
}

// patience is how long a write on the way down is tried. A fence does not wait
// for the API server before it cuts the power.
func (h *host) patience() time.Duration {
	if h.req.Action == cluster.ActionFence {
		return brief
	}
	return patient
}

// claim cordons the node and writes its record, in one write.
func (h *host) claim(ctx context.Context) error {
	if h.standalone() {
		h.step("record")
	} else {
		h.step("cordon")
	}
	moved, err := h.workloads(ctx)
	if err != nil {
		return err
	}
	return h.counted(ctx, func() error {
		h.begin()
		h.claimed = true
		return h.edit(ctx, h.patience(), func(n *cluster.Node, old *cluster.Record) (*cluster.Record, error) {
			if h.req.Action != cluster.ActionFence && !h.asFound(old) {
				return nil, cluster.ErrLockLost
			}
			if old != nil && old.Run == h.runner.Caller.Run && h.facts.Record == nil {
				return old, nil
			}
			r := plan.Claim(*h.req, h.facts, *n, old, h.runner.Caller.By, time.Now())
			if r.Before.Workloads == nil {
				r.Before.Workloads = moved
			}
			if !h.standalone() && !h.detached {
				n.Cordon(r)
			}
			return r, nil
		})
	})
}

// asFound reports whether r is the record that the plan was made for, or this run's own.
func (h *host) asFound(r *cluster.Record) bool {
	found := h.facts.Record
	return r == nil || r.Run == h.runner.Caller.Run || found != nil && r.Run == found.Run
}

// takeOver makes the record that the host has, if any, this run's.
func (h *host) takeOver(ctx context.Context, limit time.Duration) error {
	h.begin()
	h.claimed = true
	return h.edit(ctx, limit, func(_ *cluster.Node, r *cluster.Record) (*cluster.Record, error) {
		if !h.asFound(r) {
			return nil, cluster.ErrLockLost
		}
		return r, nil
	})
}

// detach goes on without the site after a failed write, where the power matters
// more than the record. It returns the error instead if the lock was lost.
func (h *host) detach(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, cluster.ErrLockLost) || ctx.Err() != nil {
		return err
	}
	if h.facts.ControlPlane() && errors.Is(err, cluster.ErrUnreachable) {
		// The API server may well have gone with this very host.
		h.warn("cannot keep its record: %v", err)
	} else {
		h.alert("cannot keep its record: %v", err)
	}
	h.detached = true
	return nil
}
