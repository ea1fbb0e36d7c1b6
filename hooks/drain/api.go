package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodepower/nodepower/hooks"
)

const (
	// requestTimeout outlasts the 30 s that an admission webhook may take.
	requestTimeout = 35 * time.Second
	// tries is how often a single request is made before its failure counts.
	tries = 5

	firstPause = 100 * time.Millisecond
	// slowPause is the longest that the drain goes without trying again.
	slowPause = 5 * time.Second
)

// api is the cluster.
type api struct{ kubernetes.Interface }

func newAPI(cfg *rest.Config) (*api, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.RateLimiter = -1, nil
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	if cfg.ContentType == "" {
		cfg.ContentType = runtime.ContentTypeProtobuf
		cfg.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	client, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("making a Kubernetes client: %w", err)
	}
	return &api{client}, nil
}

// access is the permission that a request needs.
type access = authorizationv1.ResourceAttributes

// lacks returns the error that ends the drain if err is a 403 that comes from
// RBAC, and otherwise nil. Webhooks, quotas and an API server that is starting
// answer 403 too, so it asks the authorizer.
func (a *api) lacks(ctx context.Context, err error, need access) error {
	if !apierrors.IsForbidden(err) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	review, reviewErr := a.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need}},
		metav1.CreateOptions{})
	if reviewErr != nil || review.Status.Allowed {
		return nil
	}
	what := strings.TrimSuffix(need.Resource+"/"+need.Subresource, "/")
	if need.Namespace != "" {
		what += " in namespace " + need.Namespace
	}
	return &hooks.Error{Code: "forbidden", Message: fmt.Sprintf(
		"this Kubernetes user may not %s %s; bind it to the roles in configs/rbac (nodepower check lists what is missing)", need.Verb, what)}
}

// fatal reports whether err ends the drain, however often it is tried.
func fatal(err error) bool {
	_, ok := errors.AsType[*hooks.Error](err)
	return ok
}

// passing reports whether the same request may well succeed in a moment.
func passing(err error) bool {
	code := statusCode(err)
	return code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// statusCode is zero for an error that is no answer from the server.
func statusCode(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.Status().Code)
	}
	return 0
}

// request makes a request that is safe to repeat, with a deadline, and again
// after a passing failure.
func request[T any](ctx context.Context, a *api, need access, do func(context.Context) (T, error)) (T, error) {
	for try := 1; ; try++ {
		once, cancel := context.WithTimeout(ctx, requestTimeout)
		value, err := do(once)
		silent := once.Err() != nil
		cancel()
		if err == nil {
			return value, nil
		}
		if ctx.Err() != nil {
			return value, context.Cause(ctx)
		}
		if lack := a.lacks(ctx, err, need); lack != nil {
			return value, lack
		}
		if try == tries || silent || !passing(err) {
			return value, fmt.Errorf("cannot %s %s: %w", need.Verb, need.Resource, err)
		}
		if !pause(ctx, backoff(try, slowPause)) {
			return value, context.Cause(ctx)
		}
	}
}

// get reads one object. One that does not exist is nil, and no error.
func get[T any](ctx context.Context, a *api, need access, do func(context.Context, string, metav1.GetOptions) (*T, error)) (*T, error) {
	need.Verb = "get"
	value, err := request(ctx, a, need, func(ctx context.Context) (*T, error) { return do(ctx, need.Name, metav1.GetOptions{}) })
	if err == nil {
		return value, nil
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return nil, err
}

// backoff is the pause after so many failures in a row.
func backoff(failures int, limit time.Duration) time.Duration {
	return min(firstPause<<min(max(failures-1, 0), 16), limit)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// oneLine makes the server's words fit into a line of ours.
func oneLine(text string) string {
	return cmp.Or(strings.Join(strings.Fields(text), " "), "no reason given")
}

func nameOf(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }
