package run

import (
	"context"
	"sync"

	"github.com/nodepower/nodepower/internal/plan"
)

// Status reads each host's power, node and record.
func (r *Runner) Status(ctx context.Context, targets []Target) []Outcome {
	hosts := r.hosts(targets)
	var reads sync.WaitGroup
	reads.Go(func() { glance(ctx, hosts, (*host).readPower) })
	r.readSites(ctx, hosts)
	counts := countPods(ctx, hosts)
	reads.Wait()

	all := make([]Outcome, len(hosts))
	for i, h := range hosts {
		h.adopt(plan.Status(h.facts))
		all[i] = h.outcome()
		if count, ok := counts[h]; ok {
			all[i].PodCount = &count
		}
	}
	return all
}

// Check reads whether each host could be shut down.
func (r *Runner) Check(ctx context.Context, targets []Target) []Outcome {
	hosts := r.hosts(targets)
	var reads sync.WaitGroup
	reads.Go(func() { glance(ctx, hosts, (*host).describe) })
	r.readSites(ctx, hosts)
	readBareMetal(ctx, hosts)
	reads.Wait()
	for _, h := range hosts {
		h.adopt(plan.Check(h.facts))
	}
	return outcomes(hosts)
}

// glance is readBMCs for a command that needs the BMC no further.
func glance(ctx context.Context, hosts []*host, read func(*host, context.Context) error) {
	readBMCs(ctx, hosts, func(h *host, ctx context.Context) error {
		defer h.disconnect()
		return read(h, ctx)
	})
}

// fewHosts is the most hosts for which asking for each one's pods is cheaper
// than reading those of the whole cluster.
const fewHosts = 4

func countPods(ctx context.Context, hosts []*host) map[*host]int {
	counts := map[*host]int{}
	for _, group := range bySite(filter(hosts, func(h *host) bool { return h.facts.Node != nil && !h.standalone() })) {
		byNode, err := podsByNode(ctx, group)
		for _, h := range group {
			if err != nil {
				h.warn("cannot count pods: %v", err)
				continue
			}
			counts[h] = byNode[h.Host.Node]
		}
	}
	return counts
}

func podsByNode(ctx context.Context, group []*host) (map[string]int, error) {
	if len(group) > fewHosts {
		return group[0].Site.Pods.Count(ctx)
	}
	byNode := map[string]int{}
	for _, h := range group {
		pods, err := h.Site.Pods.OnNode(ctx, h.Host.Node)
		if err != nil {
			return nil, err
		}
		for _, p := range pods {
			if !p.Finished {
				byNode[h.Host.Node]++
			}
		}
	}
	return byNode, nil
}
