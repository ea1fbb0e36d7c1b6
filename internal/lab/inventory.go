package lab

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"gopkg.in/yaml.v3"
)

// PasswordEnv is the variable from which an Inventory takes the BMCs' password.
const PasswordEnv = "LAB_BMC_PASSWORD"

// Inventory describes machines to nodepower. It has one cluster, named Name and
// set in defaults, and one set of credentials, named "default".
type Inventory struct {
	Machines   []*Machine
	Kubeconfig string
	// Extra holds YAML mappings that are merged into the top level in turn, and
	// HostExtra those for each host's entry, by the host's name. Mappings merge
	// by key, null removes a key, and any other value replaces what was there.
	Extra     []string
	HostExtra map[string][]string
}

type mapping = map[string]any

// Write writes the inventory, and the BMCs' certificates beside it.
func (inv Inventory) Write(path string) error {
	var hosts []mapping
	for _, m := range inv.Machines {
		host, err := hostEntry(m, filepath.Dir(path))
		if err != nil {
			return err
		}
		if err := mergeYAML(host, inv.HostExtra[m.Name]); err != nil {
			return err
		}
		hosts = append(hosts, host)
	}
	top := mapping{
		"version":     1,
		"clusters":    mapping{Name: mapping{"kubeconfig": inv.Kubeconfig}},
		"credentials": mapping{"default": mapping{"username": Username, "password": mapping{"env": PasswordEnv}}},
		"defaults":    mapping{"cluster": Name},
		"hosts":       hosts,
	}
	if err := mergeYAML(top, inv.Extra); err != nil {
		return err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(top); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}

func hostEntry(m *Machine, dir string) (mapping, error) {
	controller := mapping{"address": m.BMC.Address()}
	host := mapping{"name": m.Name, "bmc": controller}
	if m.NoNode {
		host["cluster"] = "none"
	} else if m.Node != m.Name {
		host["node"] = m.Node
	}
	for key, value := range m.Labels {
		merge(host, mapping{"labels": mapping{key: value}})
	}
	if m.BMC.Redfish == nil {
		return host, nil
	}
	controller["caFile"] = m.CAFile()
	return host, os.WriteFile(filepath.Join(dir, m.CAFile()), m.BMC.Redfish.CertPEM(), 0o600)
}

// CAFile is the name of the file beside an Inventory that holds the certificate
// of a Redfish BMC.
func (m *Machine) CAFile() string { return m.Name + "-ca.pem" }

func mergeYAML(into mapping, texts []string) error {
	for _, text := range texts {
		var extra mapping
		if err := yaml.Unmarshal([]byte(text), &extra); err != nil {
			return fmt.Errorf("%w, in:\n%s", err, text)
		}
		merge(into, extra)
	}
	return nil
}

func merge(into, from mapping) {
	for key, value := range from {
		old, oldIsMapping := into[key].(mapping)
		switch next, isMapping := value.(mapping); {
		case value == nil:
			delete(into, key)
		case isMapping && oldIsMapping:
			merge(old, next)
		default:
			into[key] = value
		}
	}
}
