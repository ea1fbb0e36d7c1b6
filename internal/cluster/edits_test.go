package cluster_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodepower/nodepower/internal/cluster"
)

const (
	balancers   = "node.kubernetes.io/exclude-from-external-load-balancers"
	remediation = "remediation.medik8s.io/exclude-from-remediation"
)

func TestRestoreReturnsTheNodeAsItWasFound(t *testing.T) {
	theirs := cluster.OutOfService
	theirs.Value = "nodeshutdown"
	for name, found := range map[string]cluster.Node{
		"plain":    {},
		"cordoned": {Cordoned: true},
		"labelled": {Labels: map[string]string{balancers: "", "rack": "r1"}},
		"tainted":  {Taints: []cluster.Taint{theirs, {Key: "gpu", Effect: "NoSchedule"}}},
	} {
		n, r := found.Clone(), &cluster.Record{}
		// The second round is a rerun's.
		for range 2 {
			n.Cordon(r)
			n.AddTaint(cluster.OutOfService)
			n.AddTaint(cluster.RebootPending)
		}
		if _, excluded := n.Labels[balancers]; !n.Cordoned || !excluded || n.Labels[remediation] != "true" || len(n.Taints) != max(len(found.Taints), 1)+1 {
			t.Errorf("%s, out of service: %+v", name, n)
		}
		n.Restore(r)
		if diff := cmp.Diff(found, n, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWhoseCordon(t *testing.T) {
	n, r := cluster.Node{Cordoned: true}.Clone(), &cluster.Record{}
	n.Cordon(r)
	n.Cordoned = false
	n.Cordon(r)
	if n.Restore(r); n.Cordoned {
		t.Error("a cordon made after someone else's was lifted is ours, but stayed")
	}
	n.Cordoned, n.Labels[balancers] = true, "true"
	if n.Restore(r); !n.Cordoned || n.Labels[balancers] == "" {
		t.Errorf("a second restore undid what someone did after the first: %+v", n)
	}
}

func TestALabelThatSomeoneHasChangedStays(t *testing.T) {
	n, r := cluster.Node{}.Clone(), &cluster.Record{}
	n.Cordon(r)
	n.Labels[balancers] = "for-good"
	if n.Restore(r); !cmp.Equal(n.Labels, map[string]string{balancers: "for-good"}) {
		t.Errorf("got %v", n.Labels)
	}
}

func TestCampaignsOverlap(t *testing.T) {
	n := cluster.Node{}.Clone()
	if n.InCampaign("") {
		t.Error("it is in the campaign of no name")
	}
	for _, name := range []string{"kernel", "bios", "nic", "bios"} {
		n.JoinCampaign(name)
	}
	want := map[string]string{"nodepower/campaign": "bios", "nodepower/earlier-campaigns": "nic,kernel"}
	if diff := cmp.Diff(want, n.Annotations); diff != "" || !n.InCampaign("kernel") || n.InCampaign("kern") {
		t.Errorf("got %v", n.Annotations)
	}
	for i := range 16 {
		n.JoinCampaign(fmt.Sprint("c", i))
	}
	if !n.InCampaign("bios") || n.InCampaign("nic") {
		t.Errorf("want the latest and 16 before it, got %v", n.Annotations)
	}
}
