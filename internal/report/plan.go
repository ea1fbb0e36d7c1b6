package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
	"github.com/nodepower/nodepower/internal/run"
)

// PrintPlan writes what would be done to each host, stage by stage.
func (a Answer) PrintPlan(w io.Writer, withWarnings bool) {
	var where []string
	for _, name := range slices.Sorted(maps.Keys(a.Contexts)) {
		where = append(where, fmt.Sprintf("cluster %s (context %s)", name, a.Contexts[name]))
	}
	title := "Plan for " + strings.ReplaceAll(a.Command, "-", " ")
	if len(where) > 0 {
		title += " in " + strings.Join(where, " and ")
	}
	fmt.Fprintln(w, Line(title)+":")

	hosts := slices.Clone(a.Hosts)
	slices.SortStableFunc(hosts, func(x, y run.Outcome) int { return cmp.Compare(x.Stage, y.Stage) })
	stage := 0
	for _, o := range hosts {
		if o.Stage != stage {
			stage = o.Stage
			fmt.Fprintf(w, "\nStage %d\n", stage)
		}
		a.printHostPlan(w, o, withWarnings)
	}
	if withWarnings {
		for _, warning := range a.Warnings {
			fmt.Fprintf(w, "\nwarning: %s\n", Line(warning))
		}
	}
	if a.Request.DryRun {
		fmt.Fprintln(w, "\nThis was a dry run: nothing was changed.")
	}
}

func (a Answer) printHostPlan(w io.Writer, o run.Outcome, withWarnings bool) {
	head := o.Facts.Host.Name
	if state := strings.Trim(power(o)+", "+nodeState(o), ", "); state != "" {
		head += " (" + state + ")"
	}
	if o.Result != plan.Planned {
		head += ": " + string(o.Result)
	}
	fmt.Fprintf(w, "\n%s\n", head)
	for i, step := range a.steps(o) {
		fmt.Fprintf(w, "  %d. %s\n", i+1, strings.Join(lines(step), "\n       "))
	}
	details := problemLines(o)
	if o.Result == plan.Planned {
		details = nil
		for _, p := range o.Problems {
			details = append(details, "cannot be shut down: "+Line(p.Message))
		}
		for _, line := range blockerLines(o.Blockers) {
			details = append(details, "likely to block: "+line)
		}
	}
	for _, warning := range o.Warnings {
		if withWarnings {
			details = append(details, "warning: "+Line(warning))
		}
	}
	for _, line := range details {
		fmt.Fprintln(w, " ", line)
	}
}

// steps words a host's plan.
func (a Answer) steps(o run.Outcome) []string {
	f, req := o.Facts, a.Request
	var all []string
	add := func(when bool, format string, args ...any) {
		if when {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	runHooks := func(stage hooks.Stage) {
		names := slices.Clone(o.Hooks[stage])
		if stage == hooks.PreOn || stage == hooks.PostOn {
			slices.Reverse(names)
		}
		for _, name := range names {
			add(name != run.DrainHook, "run hook %s (%s)", name, stage)
			add(name == run.DrainHook, "%s", forecast(f.Checked.Pods))
		}
	}
	for _, step := range o.Decision.Steps {
		switch step {
		case plan.Cordon:
			add(f.Power == bmc.Off && !o.Decision.Has(plan.PowerOff), "send no power request, as it is off")
			add(f.Standalone(), "record it in the state folder")
			add(!f.Standalone() && f.Node != nil, "cordon node %s, and record why", f.Host.Node)
		case plan.Prepare:
			runHooks(hooks.PreOff)
		case plan.PowerOff:
			add(true, "%s", shutdown(req, f))
		case plan.Release:
			pods := plan.Names(plan.Releasable(f.Pods))
			add(true, "taint the node out-of-service")
			add(len(pods) > 0, "delete %s without grace%s", phrase.Count(len(pods), "pod"), some(pods))
		case plan.PostOff:
			runHooks(hooks.PostOff)
		case plan.PreOn:
			runHooks(hooks.PreOn)
		case plan.PowerOn:
			add(f.Power != bmc.On || o.Decision.Has(plan.PowerOff), "power on, and confirm it")
		case plan.AwaitNode:
			add(!f.Standalone(), "wait up to %s for the node to be Ready", phrase.Duration(f.Host.Power.ReadyTimeout))
		case plan.Restore:
			add(!f.Standalone() && !req.KeepCordon, "take back nodepower's cordon, labels and taints")
			if o.Decision.Has(plan.AwaitNode) {
				runHooks(hooks.PostOn)
			}
			add(req.Action == cluster.ActionReboot && !f.Standalone(), "wait for the moved workloads to be Ready")
			add(f.Standalone(), "delete its record")
		}
	}
	return all
}

func shutdown(req plan.Request, f plan.Facts) string {
	switch {
	case req.Hard || req.Action == cluster.ActionFence:
		return "CUT THE POWER, and wait for the BMC to read Off"
	case f.Self:
		return fmt.Sprintf("send %s, last of all, without confirming it", f.Info.SoftOff)
	case req.HardAfter > 0:
		return fmt.Sprintf("send %s, and CUT THE POWER if the BMC does not read Off after %s", f.Info.SoftOff, phrase.Duration(req.HardAfter))
	}
	return fmt.Sprintf("send %s, and wait up to %s for the BMC to read Off", f.Info.SoftOff, phrase.Duration(f.Host.Power.Timeout))
}

// forecast words what a drain will do, with a line for each fate.
func forecast(pods []hooks.Pod) string {
	if len(pods) == 0 {
		return "drain: the node has no pods"
	}
	text := "drain:"
	for _, kind := range []struct {
		fate   hooks.Fate
		format string
	}{
		{hooks.Surge, "replace %s elsewhere first"}, {hooks.Evict, "evict %s"}, {hooks.Stop, "stop %s"},
		{hooks.Delete, "clear away %s that finished"}, {hooks.Await, "wait for %s"}, {hooks.Stay, "leave %s"},
	} {
		var names []string
		for _, p := range pods {
			if p.Fate == kind.fate {
				names = append(names, Line(p.Name))
			}
		}
		if len(names) > 0 {
			text += "\n" + fmt.Sprintf(kind.format, phrase.Count(len(names), "pod")) + some(names)
		}
	}
	return text
}

func some(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return ": " + phrase.Some(names)
}
