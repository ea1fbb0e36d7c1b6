// Package kube is a Kubernetes cluster as the runner needs it: nodes to edit,
// Leases as locks, and a few things to read.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodepower/nodepower/internal/cluster"
)

// requestTimeout bounds one request. The callers decide how often to try.
const requestTimeout = 15 * time.Second

// Config finds a cluster as kubectl does, and returns it with its context's name.
func Config(kubeconfig, contextName string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName})
	cfg, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no kubeconfig was found; set KUBECONFIG or --kubeconfig, or give hosts that are no nodes `cluster: none`")
	} else if err != nil {
		return nil, "", fmt.Errorf("kubeconfig: %w", err)
	}
	if raw, err := loader.RawConfig(); contextName == "" && err == nil {
		contextName = raw.CurrentContext
	}
	if contextName == "" {
		contextName = "in-cluster"
	}
	// The server's own fairness does the pacing.
	cfg.QPS = -1
	cfg.UserAgent = "nodepower"
	cfg.WarningHandler = rest.NoWarnings{}
	return cfg, contextName, nil
}

// Client is one cluster.
type Client struct {
	api           kubernetes.Interface
	lockNamespace string
	// held has the identities of the Leases that this process holds or is taking.
	held sync.Map
}

// New returns a client without contacting the cluster.
func New(cfg *rest.Config, lockNamespace string) (*Client, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.Timeout = requestTimeout
	cfg.ContentType = runtime.ContentTypeProtobuf
	cfg.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	api, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return &Client{api: api, lockNamespace: lockNamespace}, nil
}

// ready tells a real refusal from that of an API server which has yet to read its RBAC.
func (c *Client) ready(ctx context.Context) bool {
	return c.api.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil
}

// classify sorts an error into the kinds that the runner tells apart.
func (c *Client) classify(ctx context.Context, err error) error {
	var status apierrors.APIStatus
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w: %s", cluster.ErrNotFound, err.Error())
	case apierrors.IsForbidden(err) && !c.ready(ctx):
		return fmt.Errorf("%w: it is not ready, and says: %s", cluster.ErrUnreachable, err.Error())
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w: the API server does not accept the kubeconfig's credentials", cluster.ErrForbidden)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %s; `nodepower check` lists the RBAC that is missing", cluster.ErrForbidden, err.Error())
	case errors.As(err, &status) && status.Status().Code < 500 && !apierrors.IsTooManyRequests(err) && !apierrors.IsResourceExpired(err):
		return err
	}
	// The request's URL would only bury the cause.
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fmt.Errorf("%w: %s", cluster.ErrUnreachable, err.Error())
}
