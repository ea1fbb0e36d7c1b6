package plan

import (
	"maps"
	"slices"

	"github.com/nodepower/nodepower/internal/cluster"
)

// Daemons returns the DaemonSets whose pods on a node are not Ready yet, and
// those that had a pod there and have none now. One whose pod did not work
// before the outage is not waited for.
func Daemons(pods []cluster.Pod, before map[string]bool) (unready, absent []string) {
	ready := map[string]bool{}
	for _, p := range pods {
		if p.Daemon() && !p.Terminating {
			ready[p.Owner.String()] = ready[p.Owner.String()] || p.Ready
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ready)) {
		if worked, known := before[name]; !ready[name] && (worked || !known) {
			unready = append(unready, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, present := ready[name]; !present && before[name] {
			absent = append(absent, name)
		}
	}
	return unready, absent
}
