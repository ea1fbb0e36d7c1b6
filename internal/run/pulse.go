package run

import (
	"context"
	"time"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// pulse follows a kubelet's Lease. It compares readings with each other and
// never with this machine's clock.
type pulse struct {
	read     bool
	renewed  time.Time
	renewals int
	// first and latest are when renewals were seen.
	first, latest time.Time
}

func (p *pulse) observe(beat cluster.Heartbeat) {
	if p.read && !beat.Renewed.Equal(p.renewed) {
		p.renewals++
		if p.latest = time.Now(); p.renewals == 1 {
			p.first = p.latest
		}
	}
	p.read, p.renewed = true, beat.Renewed
}

// life reads the node afresh, and says what it has shown since p began. A
// machine with no node to ask is taken at its BMC's word.
func (h *host) life(ctx context.Context, p *pulse) (plan.Life, error) {
	if h.standalone() || h.detached {
		return plan.Life{BootID: h.node.BootID, Alive: true}, nil
	}
	beat, err := h.Site.Signs.Heartbeat(ctx, h.Host.Node)
	if err != nil {
		return plan.Life{}, err
	}
	p.observe(beat)
	node, err := h.Site.Nodes.Get(ctx, h.Host.Node)
	if err != nil {
		return plan.Life{}, err
	}
	h.node = node
	// A new kubelet may renew once before it reports its boot ID.
	return plan.Life{BootID: node.BootID, Alive: p.renewals >= 2, AliveFor: p.latest.Sub(p.first)}, nil
}
