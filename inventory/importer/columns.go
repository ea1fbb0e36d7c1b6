package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nodepower/nodepower/internal/suggest"
)

// heading is what a column's name means. Of two for one field, the lower rank wins.
type heading struct {
	field  field
	rank   int
	scheme string
}

// The ranks.
const (
	exact = iota
	usual
	vague
)

var headings = sync.OnceValue(func() map[string]heading {
	all := map[string]heading{}
	add := func(f field, rank int, names string) {
		for _, name := range strings.Fields(names) {
			all[name] = heading{field: f, rank: rank}
		}
	}
	for _, group := range bmcWords {
		for _, word := range group.words {
			for _, c := range controllers {
				all[c.word+word] = heading{group.field, exact, c.scheme}
			}
		}
		if group.field != fieldAddress && group.field != fieldPort && group.field != fieldProtocol {
			add(group.field, usual, strings.Join(group.words, " "))
		}
	}
	add(fieldAddress, vague, "address ip ipaddress url mgmtip mgmtaddress managementip managementaddress")
	add(fieldProtocol, usual, "protocol")
	add(fieldName, exact, "name")
	add(fieldName, usual, "hostname host")
	add(fieldName, vague, "server servername machine machinename device devicename fqdn")
	add(fieldNode, exact, "node nodename k8snode kubernetesnode")
	add(fieldCluster, exact, "cluster")
	add(fieldRole, exact, "role roles")
	add(fieldGroups, exact, "group groups tags")
	add(fieldLabels, exact, "labels")
	return all
})

var labelHeading = regexp.MustCompile(`(?i)^labels?[:. ]\s*(\S+)$`)

// header says which column holds what.
type header struct {
	cells  []string
	fields map[field]int
	// labels maps a column to a label's key.
	labels map[int]string
	// ambiguous is set if two columns say the same.
	ambiguous error
}

// parseHeader returns nil for a row that lacks a name's or an address's heading.
func parseHeader(cells []string) *header {
	h := &header{cells: cells, fields: map[field]int{}, labels: map[int]string{}}
	clash := func(first, second int, what string) {
		h.ambiguous = fmt.Errorf("columns %d (%.40q) and %d (%.40q) could both be the %s; rename or remove one", first+1, cells[first], second+1, cells[second], what)
	}
	keys := map[string]int{}
	for rank := exact; rank <= vague; rank++ {
		for i := range cells {
			meaning := h.heading(i)
			if meaning.field == "" || meaning.rank != rank || labelHeading.MatchString(cells[i]) {
				continue
			}
			if first, taken := h.fields[meaning.field]; !taken {
				h.fields[meaning.field] = i
			} else if h.heading(first).rank == rank {
				clash(first, i, string(meaning.field))
			}
		}
	}
	for i, cell := range cells {
		key := fold(cell)
		if match := labelHeading.FindStringSubmatch(cell); match != nil {
			key = match[1]
		} else if !slices.Contains(placeLabels, key) {
			continue
		}
		if first, taken := keys[key]; taken {
			clash(first, i, "same label")
		}
		h.labels[i], keys[key] = key, i
	}
	if !h.has(fieldName) && h.has(fieldNode) {
		h.fields[fieldName] = h.fields[fieldNode]
	}
	if !h.has(fieldName) || !h.has(fieldAddress) {
		return nil
	}
	return h
}

func (h *header) heading(column int) heading { return headings()[fold(h.cells[column])] }

func (h *header) has(f field) bool {
	_, has := h.fields[f]
	return has
}

// notes tell of the columns that were guessed at or left out.
func (h *header) notes() (notes []string) {
	if column := h.fields[fieldAddress]; h.heading(column).rank == vague {
		notes = append(notes, fmt.Sprintf(`The column %.40q is taken for the BMC's address. If another is, call that one "bmc".`, h.cells[column]))
	}
	used := slices.Collect(maps.Values(h.fields))
	var unused []string
	for i, cell := range h.cells {
		if cell == "" || h.labels[i] != "" || slices.Contains(used, i) {
			continue
		}
		unused = append(unused, fmt.Sprintf("%.40q", cell))
		if meant := suggest.Closest(cell, commonHeadings); meant != "" && h.heading(i).field == "" && !h.has(headings()[meant].field) {
			notes = append(notes, fmt.Sprintf("The column %.40q is not known; did you mean %q?", cell, meant))
		}
	}
	if len(unused) > 0 {
		notes = append(notes, fmt.Sprintf(`Columns left out: %s. To keep one as a label, call it "label:KEY".`, some(unused)))
	}
	return notes
}

var commonHeadings = []string{"name", "hostname", "node", "bmc", "address", "username", "password", "protocol", "insecure", "cluster", "labels"}
