package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// pageSize bounds the memory that a cluster-wide list takes.
	pageSize = 500
	// watchSpan is how long one watch lasts, so that a dead one is noticed.
	watchSpan = time.Minute
)

// source is a set of objects that can be listed and watched.
type source[T metav1.Object] struct {
	api   *api
	need  access
	query metav1.ListOptions
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// keep, if set, narrows the set further than the server can.
	keep func(T) bool
}

type collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newSource[T metav1.Object, L runtime.Object](a *api, c collection[L], need access, query metav1.ListOptions) source[T] {
	list := func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, o) }
	return source[T]{api: a, need: need, query: query, list: list, watch: c.Watch}
}

func (a *api) podsOn(node string) source[*corev1.Pod] {
	return newSource[*corev1.Pod](a, a.CoreV1().Pods(""), access{Resource: "pods"},
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
}

func (a *api) budgets() source[*policyv1.PodDisruptionBudget] {
	return newSource[*policyv1.PodDisruptionBudget](a, a.PolicyV1().PodDisruptionBudgets(""),
		access{Group: policyv1.GroupName, Resource: "poddisruptionbudgets"}, metav1.ListOptions{Limit: pageSize})
}

func (a *api) nodes(query metav1.ListOptions) source[*corev1.Node] {
	return newSource[*corev1.Node](a, a.CoreV1().Nodes(), access{Resource: "nodes"}, query)
}

func (a *api) attachmentsTo(node string) source[*storagev1.VolumeAttachment] {
	s := newSource[*storagev1.VolumeAttachment](a, a.StorageV1().VolumeAttachments(),
		access{Group: storagev1.GroupName, Resource: "volumeattachments"}, metav1.ListOptions{Limit: pageSize})
	s.keep = func(va *storagev1.VolumeAttachment) bool { return va.Spec.NodeName == node }
	return s
}

// read lists the set afresh, and returns the version to watch it from.
func (s source[T]) read(ctx context.Context) (items map[types.UID]T, version string, err error) {
	items = map[types.UID]T{}
	s.need.Verb = "list"
	for {
		page, err := request(ctx, s.api, s.need, func(ctx context.Context) (runtime.Object, error) { return s.list(ctx, s.query) })
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItemWithAlloc(page, func(o runtime.Object) error {
			s.put(items, o.(T))
			return nil
		})
		if err != nil {
			return nil, "", err
		}
		list := page.(metav1.ListInterface)
		if s.query.Continue = list.GetContinue(); s.query.Continue == "" {
			return items, list.GetResourceVersion(), nil
		}
	}
}

func (s source[T]) put(items map[types.UID]T, item T) {
	if s.keep == nil || s.keep(item) {
		// Managed fields are bulky, and only a pod's are read.
		if _, isPod := any(item).(*corev1.Pod); !isPod {
			item.SetManagedFields(nil)
		}
		items[item.GetUID()] = item
	}
}

// view is the engine's copy of a source.
type view[T metav1.Object] struct {
	// items is nil before the first list.
	items map[types.UID]T
	// err says why items may be out of date.
	err error
	// changes counts the updates, so that what derives from items can be kept.
	changes int
}

func (v *view[T]) current() bool { return v.items != nil && v.err == nil }

// follow keeps v up to date until ctx ends. It touches v only inside functions
// that it hands to post. Unlike client-go's informers it logs nothing, resumes
// at once, and tells when it has lost touch.
func (s source[T]) follow(ctx context.Context, v *view[T], post func(func())) {
	for failures := 0; ; {
		items, version, err := s.read(ctx)
		listed := err == nil
		if listed {
			post(func() { v.items, v.err, v.changes = items, nil, v.changes+1 })
		}
		for err == nil {
			from, began := version, time.Now()
			version, err = s.stream(ctx, from, v, post)
			if version != from || time.Since(began) > time.Second {
				failures = 0
			} else if err == nil {
				// Closed at once with nothing new: a watch may never get
				// through, and a list still does.
				break
			}
		}
		if ctx.Err() != nil {
			return
		}
		// A broken watch is no outage while lists get through: behind a proxy
		// that breaks them all, the views would never be current together.
		if !listed || fatal(err) {
			post(func() { v.err = err })
		}
		if failures++; fatal(err) || !pause(ctx, backoff(failures, 2*time.Second)) {
			return
		}
	}
}

// stream passes on the events of one watch, and returns where to resume.
func (s source[T]) stream(ctx context.Context, version string, v *view[T], post func(func())) (string, error) {
	watchCtx, cancel := context.WithTimeout(ctx, watchSpan+slowPause)
	defer cancel()
	w, err := s.watch(watchCtx, metav1.ListOptions{
		FieldSelector: s.query.FieldSelector, ResourceVersion: version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchSpan.Seconds())),
	})
	if err != nil {
		s.need.Verb = "watch"
		if lack := s.api.lacks(ctx, err, s.need); lack != nil {
			return version, lack
		}
		return version, err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		item, ok := event.Object.(T)
		if !ok {
			return version, apierrors.FromObject(event.Object)
		}
		version = item.GetResourceVersion()
		if event.Type == watch.Bookmark || s.keep != nil && !s.keep(item) {
			continue
		}
		post(func() {
			if v.changes++; event.Type == watch.Deleted {
				delete(v.items, item.GetUID())
			} else {
				s.put(v.items, item)
			}
		})
	}
	return version, watchCtx.Err()
}
