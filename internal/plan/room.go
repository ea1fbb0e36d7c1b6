package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
)

// Demand sums the requests of the pods that a host's drain would move.
func Demand(f Facts) cluster.Resources {
	demand := cluster.Resources{}
	if f.Power == bmc.Off {
		return demand
	}
	for _, p := range moving(f) {
		Add(demand, p.Requests)
	}
	return demand
}

// moving returns the pods that the drain would evict and a controller recreate.
func moving(f Facts) []cluster.Pod {
	evicted := map[string]bool{}
	for _, p := range f.Checked.Pods {
		evicted[p.Name] = p.Fate == hooks.Evict || p.Fate == hooks.Surge
	}
	return slices.DeleteFunc(slices.Clone(f.Pods), func(p cluster.Pod) bool {
		return !evicted[p.String()] || p.Owner.Kind == ""
	})
}

// Add adds more to sum.
func Add(sum, more cluster.Resources) {
	for name, amount := range more {
		sum[name] += amount
	}
}

// Receivers returns the nodes that could take pods from those leaving, the
// largest first. It cannot know the pods' tolerations, so it takes a taint for a
// bar unless a leaving node has it too.
func Receivers(nodes []cluster.Node, leaving []string) []cluster.Node {
	var tolerated []cluster.Taint
	for _, n := range nodes {
		if slices.Contains(leaving, n.Name) {
			tolerated = append(tolerated, n.Taints...)
		}
	}
	bars := func(t cluster.Taint) bool { return t.Effect != "PreferNoSchedule" && !slices.Contains(tolerated, t) }
	receivers := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool {
		return !n.Ready || n.Cordoned || n.Recorded() || slices.Contains(leaving, n.Name) || slices.ContainsFunc(n.Taints, bars)
	})
	slices.SortStableFunc(receivers, func(a, b cluster.Node) int {
		return cmp.Compare(b.Allocatable["memory"], a.Allocatable["memory"])
	})
	return receivers
}

// Free returns what a node's pods leave unrequested.
func Free(n cluster.Node, pods []cluster.Pod) cluster.Resources {
	used := cluster.Resources{}
	for _, p := range pods {
		if !p.Finished {
			Add(used, p.Requests)
		}
	}
	free := cluster.Resources{}
	for name, amount := range n.Allocatable {
		free[name] = max(0, amount-used[name])
	}
	return free
}

// Shortfall describes each resource of which there is less room than demand.
func Shortfall(demand, room cluster.Resources) []string {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(demand)) {
		if demand[name] > room[name] {
			short = append(short, fmt.Sprintf("%s: %s needed, %s free", name, amount(name, demand[name]), amount(name, room[name])))
		}
	}
	return short
}

// Shrunk describes the memory, CPUs and GPUs that a node has lost.
func Shrunk(before, after cluster.Resources) []string {
	var lost []string
	for _, name := range slices.Sorted(maps.Keys(before)) {
		least := before[name]
		if name == "memory" {
			// A new kernel reserves a little more or less. The smallest DIMM of the
			// largest machine is well above this.
			least -= min(least/100, 2<<30)
		}
		if after[name] < least {
			lost = append(lost, fmt.Sprintf("%s is %s, was %s", name, amount(name, after[name]), amount(name, before[name])))
		}
	}
	return lost
}

// Hardware returns the part of a node's capacity that Shrunk is about.
func Hardware(capacity cluster.Resources) cluster.Resources {
	hardware := maps.Clone(capacity)
	maps.DeleteFunc(hardware, func(name string, _ int64) bool {
		return name != "cpu" && name != "memory" && !strings.Contains(name, "gpu")
	})
	return hardware
}

func amount(resource string, n int64) string {
	switch {
	case resource == "cpu":
		return fmt.Sprintf("%g", float64(n)/1000)
	case resource == "memory" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-"):
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	default:
		return fmt.Sprint(n)
	}
}
