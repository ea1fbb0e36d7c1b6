package drain

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// answer is what came of an eviction or a delete. With nothing set, the pod
// has gone or changed, which the watch will show.
type answer struct {
	accepted bool
	why      obstacle
	// throttle is how long the server wants no requests.
	throttle time.Duration
	// failure ends the drain.
	failure error
}

// interpret reads an answer from its code and causes.
func interpret(err error) answer {
	if err == nil {
		return answer{accepted: true}
	}
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return answer{why: obstacle{disruptionBudget, oneLine(cause.Message)}}
	}
	text, code := oneLine(err.Error()), statusCode(err)
	seconds, _ := apierrors.SuggestsClientDelay(err)
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return answer{why: obstacle{namespaceGoing, "the namespace controller will delete the pod"}}
	case code == http.StatusNotFound || code == http.StatusConflict:
		return answer{}
	case code == http.StatusTooManyRequests && seconds > 0:
		return answer{why: obstacle{apiError, text}, throttle: time.Duration(seconds) * time.Second}
	case code == 0 || code == http.StatusUnauthorized || code >= http.StatusInternalServerError:
		return answer{why: obstacle{apiError, text}}
	default:
		return answer{why: obstacle{evictionRefused, text}}
	}
}

// pause is the time until the next try, after so many failures.
func (a answer) pause(failures int) time.Duration {
	switch a.why.reason {
	case disruptionBudget, namespaceGoing:
		return slowPause
	case apiError:
		return backoff(failures, slowPause)
	default:
		return max(time.Second, backoff(failures, slowPause))
	}
}

// evict and delete each make exactly one request. Left to itself, client-go
// would sleep out a stale budget's Retry-After ten times inside the call.
func (a *api) evict(ctx context.Context, pod *corev1.Pod, options *metav1.DeleteOptions) answer {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}
	err := a.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Timeout(requestTimeout).Do(ctx).Error()
	return a.answer(ctx, err, access{Verb: "create", Resource: "pods", Subresource: "eviction", Namespace: pod.Namespace, Name: pod.Name})
}

func (a *api) delete(ctx context.Context, pod *corev1.Pod, options *metav1.DeleteOptions) answer {
	err := a.CoreV1().RESTClient().Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		Body(options).MaxRetries(0).Timeout(requestTimeout).Do(ctx).Error()
	return a.answer(ctx, err, access{Verb: "delete", Resource: "pods", Namespace: pod.Namespace, Name: pod.Name})
}

func (a *api) answer(ctx context.Context, err error, need access) answer {
	answer := interpret(err)
	if answer.why.reason == evictionRefused {
		answer.failure = a.lacks(ctx, err, need)
	}
	return answer
}
