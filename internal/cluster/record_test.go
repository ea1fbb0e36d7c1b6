package cluster_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodepower/nodepower/internal/cluster"
)

func annotated(text string) cluster.Node {
	return cluster.Node{Annotations: map[string]string{"nodepower/maintenance": text}}
}

// The file is frozen: hosts that are down across an upgrade carry such records.
func TestRecordOfVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	since := time.Date(2026, 3, 2, 22, 0, 0, 0, time.UTC)
	want := &cluster.Record{
		Version: 1, Action: cluster.ActionReboot, Phase: cluster.OffRequested, Tag: "night", Campaign: "kernel-6.12",
		By: "root@bastion", Reason: "replace DIMM", Since: since, Run: "K7QW2M4XZP6B",
		BootID: "first-boot", StoppedBootID: "second-boot", Deadline: since.Add(750500 * time.Millisecond), Survived: true, Kept: true, PostOffDue: true,
		Hooks: []cluster.HookState{{Name: "silence", State: "id-1"}, {Name: "drain"}},
		Before: cluster.Before{
			Cordoned:    new(false),
			AddedLabels: []string{"node.kubernetes.io/exclude-from-external-load-balancers"},
			Capacity:    cluster.Resources{"cpu": 64000, "memory": 512 << 30},
			Daemons:     map[string]bool{"kube-system/cni": true, "monitoring/agent": false},
			Workloads: []cluster.Moved{{
				Workload: cluster.Workload{Namespace: "shop", Kind: "ReplicaSet", Name: "web-5d", Selector: "pod-template-hash=5d"}, Ready: 2, Unready: 1,
			}},
		},
		Outage: &cluster.Outage{WasOff: true, Held: true},
	}
	node := annotated(string(text))
	got, err := node.Record()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatalf("%v\n%s", err, diff)
	}

	// Another machine may still run the release that wrote it.
	var frozen, written any
	err = errors.Join(node.SetRecord(got), json.Unmarshal(text, &frozen))
	err = errors.Join(err, json.Unmarshal([]byte(node.Annotations[cluster.RecordAnnotation]), &written))
	if diff := cmp.Diff(frozen, written); err != nil || diff != "" {
		t.Errorf("written back: %v\n%s", err, diff)
	}
}

func TestEveryPhaseOpensBesideUnknownMembers(t *testing.T) {
	for phase, touched := range map[string]bool{"draining": false, "drained": false, "offRequested": true, "off": true, "fencing": true, "onRequested": true} {
		r, err := annotated(`{"version":1,"later":[1],"phase":"` + phase + `"}`).Record()
		if err != nil || r.Phase.PowerTouched() != touched {
			t.Errorf("%s: got %+v, %v", phase, r, err)
		}
	}
}

func TestUnusableRecord(t *testing.T) {
	for text, newer := range map[string]int{
		``: 0, `null`: 0, `[]`: 0, `{"version":1,"phase":"of`: 0, `{"phase":"off"}`: 0,
		`{"version":1,"phase":"asleep"}`:         0,
		`{"version":1,"phase":"off","hooks":{}}`: 0,
		`{"version":2,"phase":{"name":"off"}}`:   2,
	} {
		node := annotated(text)
		r, err := node.Record()
		if e, ok := errors.AsType[*cluster.RecordError](err); !ok || e.Newer != newer || r != nil || !node.Recorded() {
			t.Errorf("%q: got %+v, %v", text, r, err)
		}
	}
}
