package run

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/plan"
)

// observe reads all that a plan for taking these hosts down depends on.
func (r *Runner) observe(ctx context.Context, hosts []*host) {
	var reads sync.WaitGroup
	reads.Go(func() { readBMCs(ctx, hosts, (*host).describe) })
	r.readSites(ctx, hosts)
	r.readNodes(ctx, hosts)
	reads.Wait()
	if r.Request.Action != cluster.ActionFence && r.Request.Action != cluster.ActionClusterDown {
		r.findRoom(ctx, hosts)
	}
}

// readNodes reads what holds or runs on each host's node, and asks its hooks.
func (r *Runner) readNodes(ctx context.Context, hosts []*host) {
	var reads sync.WaitGroup
	reads.Go(func() { readBareMetal(ctx, hosts) })
	bounded(hosts, readers, func(h *host) {
		h.readPods(ctx)
		if r.Request.Action != cluster.ActionFence {
			checks, cancel := preamble(ctx)
			defer cancel()
			h.checkHooks(checks)
		}
	})
	reads.Wait()
}

func bySite(hosts []*host) [][]*host {
	place := map[*Site]int{}
	var groups [][]*host
	for _, h := range hosts {
		if _, ok := place[h.Site]; !ok {
			place[h.Site] = len(groups)
			groups = append(groups, nil)
		}
		groups[place[h.Site]] = append(groups[place[h.Site]], h)
	}
	return groups
}

// readSites gives each host its node and record, with one list for each site.
func (r *Runner) readSites(ctx context.Context, hosts []*host) {
	bounded(bySite(hosts), -1, func(group []*host) {
		site, start := group[0].Site, time.Now()
		nodes, err := site.Nodes.List(ctx)
		// Much hangs on a cluster being down, so one lost reply is not enough to say so.
		for tries := 1; tries < 3 && r.Request.Action != "" && passing(err) && time.Since(start) < brief && pause(ctx, 250*time.Millisecond) == nil; tries++ {
			nodes, err = site.Nodes.List(ctx)
		}
		facts := plan.NewSite(site.Name, nodes, err)
		byName := make(map[string]*cluster.Node, len(nodes))
		for i := range nodes {
			byName[nodes[i].Name] = &nodes[i]
		}
		for _, h := range group {
			h.facts.Site = facts
			h.setNode(byName[h.key()])
		}
	})
}

func (h *host) setNode(node *cluster.Node) {
	h.facts.Node, h.facts.Record, h.facts.RecordErr = node, nil, nil
	h.node, h.detached = cluster.Node{}, node == nil
	if node != nil {
		h.node = *node
		h.facts.Record, h.facts.RecordErr = node.Record()
	}
	h.facts.Self = plan.IsSelf(h.Host, h.node.BootID, h.runner.Caller.BootID, h.runner.Caller.Hostname)
	h.record = h.facts.Record
}

func readBareMetal(ctx context.Context, hosts []*host) {
	bounded(bySite(hosts), -1, func(group []*host) {
		if site, facts := group[0].Site, group[0].facts.Site; site.Signs != nil && facts.Err == nil {
			facts.BareMetal, facts.BareMetalErr = site.Signs.BareMetalHosts(ctx)
		}
	})
}

func (h *host) readPods(ctx context.Context) {
	if h.standalone() || h.facts.Node == nil {
		return
	}
	h.facts.PodsErr = retry(ctx, brief, func(ctx context.Context) (err error) {
		h.facts.Pods, err = h.Site.Pods.OnNode(ctx, h.Host.Node)
		return err
	})
}

func (h *host) checkHooks(ctx context.Context) {
	if h.facts.Node != nil || h.facts.Site.Err != nil {
		h.facts.Checked, h.facts.CheckErr = h.chain(hooks.Check).Run(ctx, h.call(hooks.Check), ledger{h})
	}
}

// readBMCs asks each BMC. Sessions are scarce, and a question or a drain may take
// long, so only the few of a small set stay open.
func readBMCs(ctx context.Context, hosts []*host, read func(*host, context.Context) error) {
	bounded(hosts, readers, func(h *host) {
		h.facts.BMCErr = read(h, ctx)
		h.facts.Power = h.power
		if len(hosts) > readers {
			h.disconnect()
		}
	})
}

func (h *host) readPower(ctx context.Context) error {
	_, err := h.read(ctx)
	return err
}

// undecided is how long a BMC that answers without a power state is given to
// name one, before a plan is made.
const undecided = 5 * time.Second

func (h *host) describe(ctx context.Context) (err error) {
	if err := h.connect(ctx); err != nil {
		return err
	}
	if h.facts.Info, err = h.client.Describe(ctx); err != nil {
		h.power = bmc.Unknown
		return h.remember(err)
	}
	for start := time.Now(); ; {
		state, err := h.read(ctx)
		if err != nil || state != bmc.Unknown || time.Since(start) > undecided {
			return err
		}
		if err := pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

// roomSearch is how many nodes are searched for room when all that hangs on it
// is a warning. Searching them all would read every pod of a large cluster.
const roomSearch = 16

// findRoom reads one staying node after another until the pods that must move fit.
func (r *Runner) findRoom(ctx context.Context, hosts []*host) {
	bounded(bySite(hosts), -1, func(group []*host) {
		site, facts := group[0].Site, group[0].facts.Site
		demand := cluster.Resources{}
		var leaving []string
		for _, h := range group {
			plan.Add(demand, plan.Demand(h.facts))
			leaving = append(leaving, h.Host.Node)
		}
		facts.Room = cluster.Resources{}
		for i, node := range plan.Receivers(facts.Nodes, leaving) {
			if len(plan.Shortfall(demand, facts.Room)) == 0 {
				return
			}
			if i == roomSearch && r.Request.Tag == "" {
				facts.RoomPartial = true
				return
			}
			pods, err := site.Pods.OnNode(ctx, node.Name)
			if err != nil {
				facts.RoomPartial = true
				continue
			}
			plan.Add(facts.Room, plan.Free(node, pods))
		}
	})
}

func (h *host) connect(ctx context.Context) (err error) {
	if h.refusal != nil || h.client != nil {
		return h.refusal
	}
	h.client, err = h.Open(ctx)
	return err
}

func (h *host) disconnect() {
	if h.client == nil {
		return
	}
	// A session that cannot be closed expires by itself, and -v shows the attempt.
	_ = h.client.Close()
	h.client = nil
}

func (h *host) remember(err error) error {
	if errors.Is(err, bmc.LoginRefused) {
		h.refusal = err
	}
	return err
}

// read returns a fresh power state.
func (h *host) read(ctx context.Context) (bmc.State, error) {
	if err := h.connect(ctx); err != nil {
		return bmc.Unknown, err
	}
	state, err := h.client.State(ctx)
	if err == nil || ctx.Err() == nil {
		h.power = state
	}
	return state, h.remember(err)
}

func factsOf(hosts []*host) []plan.Facts {
	facts := make([]plan.Facts, len(hosts))
	for i, h := range hosts {
		facts[i] = h.facts
	}
	return facts
}
