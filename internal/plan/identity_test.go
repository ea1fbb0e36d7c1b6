package plan_test

import (
	"strings"
	"testing"

	"github.com/nodepower/nodepower/internal/plan"
)

func TestIdentify(t *testing.T) {
	const (
		own      = "00112233-4455-6677-8899-aabbccddeeff"
		smbios   = "33221100-5544-7766-8899-aabbccddeeff"
		reversed = "ffeeddcc-bbaa-9988-7766-554433221100"
		other    = "01234567-89ab-cdef-0246-8ace13579bdf"
		strange  = "5ca1ab1e-0b57-ac1e-5afe-c0ffee15600d"
		factory  = "03000200-0400-0500-0006-000700080009"
		zeros    = "00000000-0000-0000-0000-000000000000"
	)
	for _, c := range []struct {
		name                   string
		bmc, node, n2, pinned  string
		ipmi, noNode, suggests bool
		want                   plan.Verdict
	}{
		{name: "equal", bmc: own, node: own, want: plan.Verified},
		{name: "upper case", bmc: own, node: strings.ToUpper(own), want: plan.Verified},
		{name: "SMBIOS order", bmc: smbios, node: own, want: plan.Verified},
		{name: "SMBIOS order on the node", bmc: own, node: smbios, want: plan.Verified},
		{name: "IPMI order", bmc: reversed, node: own, ipmi: true, want: plan.Verified},
		{name: "IPMI order of SMBIOS order", bmc: reversed, node: smbios, ipmi: true, want: plan.Verified},

		{name: "another node's", bmc: other, node: own, n2: other, want: plan.Mismatched},
		{name: "another node's over IPMI, in its order", bmc: reversed, node: other, n2: own, ipmi: true, want: plan.Mismatched},
		{name: "differs over Redfish", bmc: strange, node: own, want: plan.Mismatched, suggests: true},
		{name: "differs over IPMI", bmc: strange, node: own, ipmi: true, want: plan.Unproven, suggests: true},

		{name: "pinned", bmc: strange, node: own, pinned: strange, want: plan.Verified},
		{name: "pinned in another order", bmc: smbios, pinned: own, want: plan.Verified},
		{name: "pinned, with no node to read", bmc: own, pinned: own, noNode: true, want: plan.Verified},
		{name: "differs from the pin", bmc: own, node: own, pinned: strange, ipmi: true, want: plan.Mismatched, suggests: true},
		{name: "pinned, but another node's", bmc: other, node: own, n2: other, pinned: other, want: plan.Mismatched},
		{name: "a pinned placeholder", bmc: factory, node: own, pinned: factory, want: plan.Unproven},

		{name: "none from the BMC", node: own, want: plan.Unproven},
		{name: "none from the node", bmc: own, want: plan.Unproven, suggests: true},
		{name: "no node to read", bmc: own, noNode: true, want: plan.Unproven},
		{name: "zeros on both", bmc: zeros, node: zeros, want: plan.Unproven},
		{name: "the factory's on both", bmc: factory, node: factory, want: plan.Unproven},
		{name: "a placeholder on the node", bmc: own, node: factory, want: plan.Unproven},
		{name: "shared", bmc: own, node: own, n2: smbios, want: plan.Unproven},
	} {
		t.Run(c.name, func(t *testing.T) {
			host, n2 := machine("n1"), machine("n2")
			host.Info.UUID, host.Node.UUID, host.Host.BMC.UUID, n2.Node.UUID = c.bmc, c.node, c.pinned, c.n2
			if c.ipmi {
				ipmi(&host)
			}
			if c.noNode {
				apiDown(&host)
			}
			got := plan.Identify(world(host, n2)[0])
			if got.Verdict != c.want || c.suggests && !strings.Contains(got.Why, "uuid: "+c.bmc) {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestIsSelf(t *testing.T) {
	host := machine("n1", func(f *plan.Facts) { f.Host.Node = "node1.example.net" }).Host
	for _, c := range []struct {
		nodeBoot, hostname string
		want               bool
	}{
		{"ours", "a-pod", true},
		{"another", "n1", false},
		{"", "N1.example.net", true},
		{"", "node1", true},
		{"", "n10", false},
		{"", "", false},
	} {
		if plan.IsSelf(host, c.nodeBoot, "ours", c.hostname) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
