package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	roleLabel    = "role"
	controlPlane = "control-plane"
	worker       = "worker"
	groupPrefix  = "group/"
	maxLabels    = 128
)

// placeLabels are the columns and variables that become labels under their own
// name. No others do, since one that is not known might hold a password.
var placeLabels = []string{"rack", "row", "room", "site", "datacenter", "zone", "region", "location", "chassis", "vendor", "model"}

var (
	notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
	accents    = regexp.MustCompile(`\p{Mn}+`)
)

// labelText makes a text fit for a label, as "Rack 1" becomes "Rack-1" and
// "Zürich" becomes "Zurich".
func labelText(text string) string {
	text = accents.ReplaceAllString(norm.NFKD.String(text), "")
	text = strings.Trim(notInLabel.ReplaceAllString(text, "-"), "._-")
	return strings.TrimRight(text[:min(len(text), validation.LabelValueMaxLength)], "._-")
}

func (h *host) label(key, value string) {
	if key == roleLabel {
		if h.labels[key] == controlPlane {
			return
		}
		// Kubernetes lists several, as in "control-plane,etcd".
		if slices.ContainsFunc(words(value), func(w string) bool { return roleOf(w) == controlPlane }) || roleOf(value) == controlPlane {
			value = controlPlane
		} else if roleOf(value) == worker {
			value = worker
		}
	}
	clean := labelText(value)
	_, replaces := h.labels[key]
	switch {
	case len(validation.IsQualifiedName(key)) > 0 || clean == "" && value != "":
		h.note("A label that Kubernetes' selectors cannot name was left out")
		return
	case len(h.labels) == maxLabels && !replaces:
		h.note(fmt.Sprintf("Labels after the first %d were left out", maxLabels))
		return
	case clean != value:
		h.note("The label " + key + " was changed to hold only letters, digits and . _ -")
	}
	if h.labels == nil {
		h.labels = map[string]string{}
	}
	h.labels[key] = clean
}

// groups labels a host with its groups, and with the role that they imply.
func (h *host) groups(names []string) {
	for _, name := range names {
		if role := roleOf(name); role == controlPlane || role != "" && h.labels[roleLabel] == "" {
			h.label(roleLabel, role)
		}
	}
	for _, name := range names {
		h.label(groupPrefix+labelText(name), "true")
	}
}

// roleOf knows the usual names of roles and of their groups, such as masters
// and kube_control_plane. It returns "" for any other.
func roleOf(name string) string {
	name = strings.TrimSuffix(fold(name), "s")
	for _, prefix := range []string{"kubernetes", "kube", "k8s", "k3s", "rke2"} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			switch rest {
			case "server":
				return controlPlane
			case "node", "agent":
				return worker
			}
			name = rest
			break
		}
	}
	switch strings.TrimSuffix(name, "node") {
	case "master", "controlplane", "cp":
		return controlPlane
	case "worker":
		return worker
	}
	return ""
}

// words splits a list that was typed into one value.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;| \t\n", r) })
}
