package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/bmc"
)

// Request is an action that the BMC accepted, and how the node stood just then.
type Request struct {
	Action bmc.Action
	Time   time.Time
	// Node is nil, and the fields below are empty, if the machine has no node or
	// the API server was down.
	Node     *corev1.Node
	Cordoned bool
	// Record is the annotation nodepower/maintenance.
	Record string
	// Pods has namespace/name for each pod bound to the node, in any phase,
	// other than mirror pods and those of DaemonSets.
	Pods []string
}

// Drained says whether the node was seen to be cordoned and empty.
func (r Request) Drained() bool { return r.Cordoned && len(r.Pods) == 0 }

func (r Request) String() string {
	if r.Node == nil || r.Action == bmc.PowerOn {
		return r.Action.String()
	}
	return fmt.Sprintf("%s (cordoned: %t, pods left: %d)", r.Action, r.Cordoned, len(r.Pods))
}

// Requests returns what the BMC accepted, oldest first.
func (m *Machine) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Actions returns the action of each of the Requests.
func (m *Machine) Actions() []bmc.Action {
	var actions []bmc.Action
	for _, r := range m.Requests() {
		actions = append(actions, r.Action)
	}
	return actions
}

func (m *Machine) observe(action bmc.Action) Request {
	r := Request{Action: action, Time: time.Now()}
	if m.NoNode {
		return r
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	node, err := m.lab.Client.CoreV1().Nodes().Get(ctx, m.Node, metav1.GetOptions{})
	if err != nil {
		return r
	}
	if r.Pods, err = m.Pods(ctx); err != nil {
		return r
	}
	r.Node, r.Cordoned, r.Record = node, node.Spec.Unschedulable, node.Annotations["nodepower/maintenance"]
	return r
}

// Pods returns what Request.Pods would hold now.
func (m *Machine) Pods(ctx context.Context) ([]string, error) {
	pods, err := m.lab.Client.CoreV1().Pods("").List(ctx, m.podsHere())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range pods.Items {
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if owner := metav1.GetControllerOf(&pod); !mirror && (owner == nil || owner.Kind != "DaemonSet") {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names, nil
}

func (m *Machine) podsHere() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.Node}
}
