package probe

import (
	"context"
	"maps"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

// History holds every state that a set of objects has been in. It comes from a
// watch, so it misses none, however brief.
type History[T metav1.Object] struct {
	t    testing.TB
	list func() (state map[types.UID]T, version string)

	mu     sync.Mutex
	states []map[types.UID]T
}

// Nodes starts the history of a site's nodes.
func Nodes(t testing.TB, s *labtest.Site) *History[*corev1.Node] {
	t.Helper()
	return follow[*corev1.Node](t, s, "nodes", "", labtest.SiteLabel+"="+s.Name)
}

// Pods starts the history of a workload's pods.
func Pods(t testing.TB, s *labtest.Site, app string) *History[*corev1.Pod] {
	t.Helper()
	return follow[*corev1.Pod](t, s, "pods", s.Namespace, "app="+app)
}

func follow[T metav1.Object](t testing.TB, s *labtest.Site, resource, namespace, selector string) *History[T] {
	t.Helper()
	source := cache.NewFilteredListWatchFromClient(s.Client.CoreV1().RESTClient(), resource, namespace,
		func(o *metav1.ListOptions) { o.LabelSelector = selector })
	h := &History[T]{t: t, list: func() (map[types.UID]T, string) {
		list, err := source.ListWithContext(t.Context(), metav1.ListOptions{})
		must(t, err)
		state := map[types.UID]T{}
		must(t, meta.EachListItem(list, func(item runtime.Object) error {
			state[item.(T).GetUID()] = item.(T)
			return nil
		}))
		return state, list.(metav1.ListInterface).GetResourceVersion()
	}}
	state, version := h.list()
	h.states = append(h.states, state)

	ctx, cancel := context.WithCancel(context.Background())
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, source)
	t.Cleanup(cancel)
	must(t, err)
	go func() {
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(T)
			if !ok {
				return // States then never catches up, and says so.
			}
			state = maps.Clone(state)
			if state[object.GetUID()] = object; event.Type == watch.Deleted {
				delete(state, object.GetUID())
			}
			h.mu.Lock()
			h.states = append(h.states, state)
			h.mu.Unlock()
		}
	}()
	return h
}

// States returns the states up to now, oldest first.
func (h *History[T]) States() []map[types.UID]T {
	h.t.Helper()
	var states []map[types.UID]T
	testenv.Eventually(h.t, "the watch has caught up", func() bool {
		now, _ := h.list()
		h.mu.Lock()
		defer h.mu.Unlock()
		states = h.states
		return maps.EqualFunc(now, states[len(states)-1], func(a, b T) bool { return a.GetResourceVersion() == b.GetResourceVersion() })
	})
	return states
}

// Range returns the fewest and the most objects that matched at any one time.
func (h *History[T]) Range(match func(T) bool) (fewest, most int) {
	h.t.Helper()
	for i, state := range h.States() {
		n := 0
		for _, object := range state {
			if match(object) {
				n++
			}
		}
		if most = max(most, n); i == 0 || n < fewest {
			fewest = n
		}
	}
	return fewest, most
}

// Created counts the objects that were not there at the start.
func (h *History[T]) Created() int {
	h.t.Helper()
	states, all := h.States(), map[types.UID]T{}
	for _, state := range states {
		maps.Copy(all, state)
	}
	return len(all) - len(states[0])
}

// Serving says whether a pod is Ready and not on its way out.
func Serving(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && lab.PodReady(pod) }

// Down says whether a node is cordoned or has a record.
func Down(node *corev1.Node) bool { return node.Spec.Unschedulable || node.Annotations[Record] != "" }
