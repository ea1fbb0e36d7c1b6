package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodepower/nodepower/internal/hostrange"
	"github.com/nodepower/nodepower/internal/suggest"
)

// Query says which hosts a command is for. It needs Names, a Selector or All.
type Query struct {
	// Names are names of hosts or nodes, ranges, or comma-separated lists of them.
	Names []string
	// Selector matches hosts' labels. Beside Names, it narrows them.
	Selector string
	// Exclude takes hosts out again, and has the form of Names.
	Exclude []string
	All     bool
}

// Select returns at least one host, and each once: in the order of Names if
// there are any, else in the file's.
func (inv *Inventory) Select(q Query) ([]Host, error) {
	switch {
	case q.All && len(q.Names) > 0:
		return nil, errors.New("give host names or --all, not both")
	case !q.All && len(q.Names) == 0 && q.Selector == "":
		return nil, errors.New("no hosts are named; give names, -l SELECTOR or --all")
	case q.Selector != "" && strings.TrimSpace(q.Selector) == "":
		return nil, errors.New("the selector is blank; write one such as rack=r1, or use --all")
	}
	selector, err := ParseSelector(q.Selector)
	if err != nil {
		return nil, fmt.Errorf("%s is not a selector such as rack=r1,role!=db: %s", quote(q.Selector), firstClause(err))
	}
	candidates, namesErr := inv.find(q.Names)
	excluded, excludeErr := inv.find(q.Exclude)
	if err := errors.Join(namesErr, excludeErr); err != nil {
		return nil, err
	}
	if len(q.Names) == 0 {
		for i := range inv.Hosts {
			candidates = append(candidates, i)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(i int) bool { return !selector.Matches(inv.Hosts[i].Labels) })
	if len(candidates) == 0 && len(q.Names) > 0 {
		return nil, fmt.Errorf("none of the named hosts matches %s", quote(q.Selector))
	} else if len(candidates) == 0 {
		return nil, fmt.Errorf("no host matches %s%s", quote(q.Selector), inv.labelHint(q.Selector))
	}
	done := make([]bool, len(inv.Hosts))
	for _, i := range excluded {
		done[i] = true
	}
	hosts := make([]Host, 0, len(candidates))
	for _, i := range candidates {
		if !done[i] {
			done[i] = true
			hosts = append(hosts, inv.Hosts[i])
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New("-x excludes every host that was chosen")
	}
	return hosts, nil
}

// find returns the places in Hosts of all that the ranges name. A host's name
// goes before another host's node.
func (inv *Inventory) find(ranges []string) (found []int, err error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	byName := make(map[string][]int, len(inv.Hosts))
	for i, host := range inv.Hosts {
		if host.Node != "" && host.Node != host.Name {
			byName[host.Node] = append(byName[host.Node], i)
		}
	}
	for i, host := range inv.Hosts {
		byName[host.Name] = []int{i}
	}
	var unknown []string
	for _, text := range ranges {
		names, err := hostrange.Expand(text)
		if err != nil {
			return nil, fmt.Errorf("hosts %s: %w", quote(text), err)
		}
		for _, name := range names {
			switch places := byName[name]; len(places) {
			case 0:
				unknown = append(unknown, name)
			case 1:
				found = append(found, places[0])
			default:
				return nil, fmt.Errorf("several clusters have a node %q; name its host instead, such as %s or %s",
					name, inv.Hosts[places[0]].Name, inv.Hosts[places[1]].Name)
			}
		}
	}
	return found, inv.unknownHosts(unknown)
}

// unknownHosts names a few, and counts the rest.
func (inv *Inventory) unknownHosts(names []string) error {
	const shown = 3
	if len(names) == 0 {
		return nil
	}
	known := make([]string, 0, 2*len(inv.Hosts))
	for _, host := range inv.Hosts {
		if known = append(known, host.Name); host.Node != host.Name {
			known = append(known, host.Node)
		}
	}
	var errs []error
	for _, name := range names[:min(len(names), shown)] {
		hint := cmp.Or(suggest.Hint(name, known), `; "nodepower check --offline" lists the hosts`)
		errs = append(errs, fmt.Errorf("unknown host %s%s", quote(name), hint))
	}
	if len(names) > shown {
		errs = append(errs, fmt.Errorf("and %d more", len(names)-shown))
	}
	return errors.Join(errs...)
}

// labelHint suggests a label that some host has, for a selector that is near one.
func (inv *Inventory) labelHint(selector string) string {
	pairs := map[string]bool{}
	for _, host := range inv.Hosts {
		for key, value := range host.Labels {
			pairs[key+"="+value] = true
		}
	}
	// For any but a plain key=value, the nearest label could be the opposite.
	hint := ""
	if !strings.ContainsAny(selector, "!,( ") {
		hint = suggest.Hint(selector, slices.Sorted(maps.Keys(pairs)))
	}
	return cmp.Or(hint, "; -l matches the labels in the inventory, not those on nodes")
}
