package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// readAnsible reads the JSON of "ansible-inventory --list", with or without --export.
func readAnsible(text []byte, s *site) error {
	wrongInput := errors.New(`this is not the JSON that "ansible-inventory -i INVENTORY --list" prints; run that, and import its output`)
	if !jsonStart.Match(text) {
		return wrongInput
	}
	if countHostVars(text) > maxHosts {
		return errTooManyHosts
	}
	roots, err := documents(text)
	if err != nil {
		return err
	}
	if len(roots) != 1 || child(roots[0], "_meta", "hostvars") == nil {
		return wrongInput
	}

	groups, members := readGroups(roots[0])
	lines, own := map[string]int{}, map[string]*yaml.Node{}
	for key, value := range entries(child(roots[0], "_meta", "hostvars")) {
		lines[key.Value], own[key.Value] = key.Line, value
	}
	for name, m := range members {
		lines[name] = cmp.Or(lines[name], m.line)
	}
	if len(lines) > maxHosts {
		return errTooManyHosts
	}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		vars := variables{host: name, values: map[string]*yaml.Node{}}
		var labelled []string
		for _, g := range ancestry(append(members[name].groups, groups["all"])) {
			vars.override(g.vars)
			if g.name != "all" && g.name != "ungrouped" {
				labelled = append(labelled, g.name)
			}
		}
		vars.override(own[name])
		h := &host{line: lines[name], name: name}
		err := h.setVariables(vars)
		h.groups(labelled)
		s.add(h, err)
	}
	return nil
}

// countHostVars counts the hosts that have variables, far quicker than a tree is built.
func countHostVars(text []byte) int {
	var list struct {
		Meta struct{ HostVars map[string]struct{} } `json:"_meta"`
	}
	_ = json.Unmarshal(text, &list) // documents says what is wrong, with its line.
	return len(list.Meta.HostVars)
}

type group struct {
	name    string
	vars    *yaml.Node
	parents []*group
	// level is the distance from "all", once depth has found it.
	level int
}

// membership is the groups that list a host, and the line of the first.
type membership struct {
	line   int
	groups []*group
}

func readGroups(root *yaml.Node) (map[string]*group, map[string]membership) {
	groups, members := map[string]*group{"all": {name: "all"}}, map[string]membership{}
	named := func(name string) *group {
		if groups[name] == nil {
			groups[name] = &group{name: name}
		}
		return groups[name]
	}
	for key, value := range entries(root) {
		g := named(key.Value)
		g.vars = child(value, "vars")
		for _, item := range items(child(value, "children")) {
			inner := named(literal(item))
			inner.parents = append(inner.parents, g)
		}
		for _, item := range items(child(value, "hosts")) {
			m := members[literal(item)]
			members[literal(item)] = membership{cmp.Or(m.line, item.Line), append(m.groups, g)}
		}
	}
	return groups, members
}

func (g *group) depth() int {
	if g.level == 0 && g.name != "all" {
		g.level = 1 // which also ends a cycle
		for _, parent := range g.parents {
			g.level = max(g.level, parent.depth()+1)
		}
	}
	return g.level
}

// ancestry returns groups and all above them, in the order in which Ansible
// lets their variables override one another.
func ancestry(queue []*group) []*group {
	found := map[*group]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if g := queue[0]; !found[g] {
			found[g] = true
			queue = append(queue, g.parents...)
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b *group) int {
		return cmp.Or(a.depth()-b.depth(), cmp.Compare(a.name, b.name))
	})
}

var nodeVariables = []string{"kube_override_hostname", "k8s_node_name", "kubernetes_node_name", "node_name"}

func (h *host) setVariables(vars variables) error {
	folded := vars.folded()
	name, chosen := find(folded, fieldAddress, controllers)
	if name.node == nil {
		return errors.New("it has no variable with a BMC address, such as bmc_address, ipmi_host or idrac_ip")
	}
	h.note(fmt.Sprintf("The BMC's address is that in %.60q", name.name))
	values := map[field]string{}
	for _, group := range bmcWords {
		// ipmi_user may serve idrac_ip, but ipmi_port may not.
		among := []controller{chosen, {word: "bmc"}}
		if group.field == fieldUser || group.field == fieldPassword {
			among = append(among, controllers...)
		}
		v, _ := find(folded, group.field, among)
		if group.field == fieldPassword {
			h.login.env, h.login.password = vars.password(v.node)
			continue
		}
		text, known := vars.text(v.node)
		if !known && group.field != fieldUser {
			return fmt.Errorf("%.60q is vaulted, or a template that only Ansible can fill in; give the host a plain value", v.name)
		}
		values[group.field] = text
	}

	for _, name := range nodeVariables {
		text, _ := vars.text(vars.values[name])
		h.node = cmp.Or(h.node, text)
	}
	if h.node == "" {
		h.note(ownNodeNote)
	}
	for _, key := range append([]string{roleLabel}, placeLabels...) {
		if text, known := vars.text(vars.values[key]); text != "" {
			h.label(key, text)
		} else if !known {
			h.note("The variable " + key + " is no plain value, so it is not a label")
		}
	}
	return h.setBMC(values, chosen.scheme)
}

// find returns the preferred variable for a field, and the controller in its name.
func find(folded map[string]variable, f field, among []controller) (variable, controller) {
	for _, group := range bmcWords {
		if group.field != f {
			continue
		}
		for _, c := range among {
			var best variable
			for _, word := range group.words {
				// A map's key has a dot in its name.
				if v, found := folded[c.word+word]; found && (best.node == nil || strings.Contains(v.name, ".") && !strings.Contains(best.name, ".")) {
					best = v
				}
			}
			if best.node != nil {
				return best, c
			}
		}
	}
	return variable{}, controller{}
}
