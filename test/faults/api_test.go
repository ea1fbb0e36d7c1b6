package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
)

// RoundTrip is as much of the Kubernetes API as the real drain hook uses, in
// memory, as a server on a socket cannot run on fake time. The drain's own tests
// use the real control plane.
func (p *process) RoundTrip(req *http.Request) (*http.Response, error) {
	var sent []byte
	if req.Body != nil {
		sent, _ = io.ReadAll(req.Body)
	}
	path := strings.Split(strings.TrimPrefix(strings.Replace(req.URL.Path, "/namespaces/shop", "", 1), "/"), "/")
	if path = path[2:]; !strings.HasPrefix(req.URL.Path, "/api/") {
		path = path[1:]
	}
	watching := req.URL.Query().Get("watch") == "true"
	_, node, _ := strings.Cut(req.URL.Query().Get("fieldSelector"), "=")

	var body []byte
	err := p.api(req.Context(), req.Method+" "+path[0]+" "+node, req.Method != http.MethodGet, func() error {
		if watching {
			return nil
		}
		object, err := p.w.serve(req.Method, path, node, sent)
		body, _ = json.Marshal(object)
		return err
	})
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Request: req}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		resp.StatusCode = int(status.ErrStatus.Code)
		body, _ = json.Marshal(status.ErrStatus)
	} else if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	if watching {
		resp.Body = p.w.watch(req, path[0] == "pods", node)
	}
	return resp, nil
}

// watch streams the events of a node's pods. Nothing else that the drain watches changes.
func (w *world) watch(req *http.Request, pods bool, node string) io.ReadCloser {
	out, in := io.Pipe()
	next, _ := strconv.Atoi(req.URL.Query().Get("resourceVersion"))
	go func() {
		defer in.Close()
		for {
			w.mu.Lock()
			events, changed := w.events[next:], w.changed
			w.mu.Unlock()
			for _, e := range events {
				if pods && e.Object.(*corev1.Pod).Spec.NodeName == node {
					_ = json.NewEncoder(in).Encode(map[string]any{"type": e.Type, "object": e.Object})
				}
			}
			next += len(events)
			select {
			case <-changed:
			case <-req.Context().Done():
				return
			}
		}
	}()
	return out
}

func (w *world) serve(method string, path []string, node string, sent []byte) (any, error) {
	var items []any
	switch path[0] {
	case "replicasets":
		pod := newPod("", path[1], "")
		return appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Name: path[1], UID: ownedBy("ReplicaSet", path[1])[0].UID, OwnerReferences: ownedBy("Deployment", path[1])},
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(w.replicas[path[1]])), Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}}},
		}, nil
	case "deployments":
		return appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: path[1], UID: ownedBy("Deployment", path[1])[0].UID}}, nil
	case "nodes":
		for _, n := range w.nodes {
			if node == "" || node == n.Name {
				items = append(items, map[string]any{
					"metadata": map[string]any{"name": n.Name, "uid": n.Name},
					"spec":     corev1.NodeSpec{Unschedulable: n.Cordoned},
					"status":   map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": map[bool]string{true: "True", false: "Unknown"}[n.Ready]}}},
				})
			}
		}
	case "poddisruptionbudgets":
		if w.rules.budget {
			items = append(items, policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "solo", UID: "budget"},
				Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "solo"}}},
				Status:     policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1},
			})
		}
	case "pods":
		if len(path) > 1 || method != http.MethodGet {
			return w.servePod(method, path[1:], sent)
		}
		for _, pod := range w.pods {
			if pod.Spec.NodeName == node {
				items = append(items, pod)
			}
		}
	}
	return map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(w.events))}, "items": items}, nil
}

func (w *world) servePod(method string, path []string, sent []byte) (any, error) {
	pods := corev1.Resource("pods")
	if len(path) == 0 {
		var pod corev1.Pod
		if err := json.Unmarshal(sent, &pod); err != nil {
			return nil, err
		} else if w.pods[pod.Name] != nil {
			return nil, apierrors.NewAlreadyExists(pods, pod.Name)
		}
		w.create(&pod)
		return pod, nil
	}
	pod := w.pods[path[0]]
	if pod == nil {
		return nil, apierrors.NewNotFound(pods, path[0])
	}

	switch method {
	case http.MethodPatch:
		var patched corev1.Pod
		old, _ := json.Marshal(pod)
		merged, err := jsonpatch.MergePatch(old, sent)
		if err := errors.Join(err, json.Unmarshal(merged, &patched)); err != nil {
			return nil, err
		} else if patched.ResourceVersion != pod.ResourceVersion {
			return nil, apierrors.NewConflict(pods, pod.Name, errors.New("it has changed"))
		}
		*pod = patched
		w.publish(watch.Modified, pod)
	case http.MethodDelete:
		w.terminate(pod)
	case http.MethodPost:
		var eviction policyv1.Eviction
		if err := json.Unmarshal(sent, &eviction); err != nil {
			return nil, err
		}
		if w.rules.budget && pod.Labels["app"] == "solo" && isReady(pod) && w.readyPods("solo") < 2 {
			refusal := apierrors.NewTooManyRequests("it would violate the budget", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
			return nil, refusal
		}
		if eviction.DeleteOptions == nil || len(eviction.DeleteOptions.DryRun) == 0 {
			w.terminate(pod)
		}
	}
	w.judge()
	return pod, nil
}
