package plan

import (
	"slices"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
)

// Asleep reports whether a node is a worker that "off --tag" has put to sleep,
// which does not count as unavailable.
func Asleep(n cluster.Node) bool {
	r, _ := n.Record()
	return r.In(cluster.Off) && r.Tag != "" && !n.ControlPlane()
}

func unavailable(n cluster.Node) bool { return (!n.Ready || n.Recorded()) && !Asleep(n) }

// controlPlanes is the state of the control plane once some nodes have left.
type controlPlanes struct {
	total int
	// missing are unavailable or leaving.
	missing []string
}

func countControlPlanes(nodes []cluster.Node, leaving []string) controlPlanes {
	var c controlPlanes
	for _, n := range nodes {
		if n.ControlPlane() {
			c.total++
			if unavailable(n) || slices.Contains(leaving, n.Name) {
				c.missing = append(c.missing, n.Name)
			}
		}
	}
	return c
}

func (c controlPlanes) left() int     { return c.total - len(c.missing) }
func (c controlPlanes) majority() int { return c.total/2 + 1 }
func (c controlPlanes) lost() bool    { return c.left() < c.majority() }

// problem is nil for a single control plane, which has no quorum to keep.
func (c controlPlanes) problem() *Problem {
	if c.total < 2 || !c.lost() {
		return nil
	}
	return Problemf(Quorum, "quorum needs %d of the %d control planes, and without %s only %d would be left",
		c.majority(), c.total, phrase.Some(c.missing), c.left())
}

// tooManyDown says whether taking one more node would pass the limit.
func tooManyDown(nodes []cluster.Node, name string, limit int) *Problem {
	var down []string
	for _, n := range nodes {
		if n.Name != name && unavailable(n) {
			down = append(down, n.Name)
		}
	}
	if len(down) < limit {
		return nil
	}
	return Problemf(TooManyDown, "--max-unavailable is %d, and already not Ready or in maintenance: %s", limit, phrase.Some(down))
}

// NeedsCount reports whether taking this node down depends on the other nodes.
func NeedsCount(req Request, f Facts) bool {
	switch req.Action {
	case cluster.ActionOff, cluster.ActionDrain:
		return f.ControlPlane()
	case cluster.ActionReboot:
		return f.Node != nil
	default:
		return false
	}
}

// Count says whether, with the nodes as they are now, the host may go down.
func Count(req Request, f Facts, nodes []cluster.Node) *Problem {
	if f.ControlPlane() && !req.Allows(Quorum) {
		if p := countControlPlanes(nodes, []string{f.Node.Name}).problem(); p != nil {
			return p.Waivable()
		}
	}
	if req.Action != cluster.ActionReboot || HalfDone(f) {
		return nil
	}
	return tooManyDown(nodes, f.Node.Name, req.MaxUnavailable)
}
