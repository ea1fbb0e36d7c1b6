package kube

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodepower/nodepower/configs"
)

// Permission is one verb on one resource.
type Permission struct {
	Verb, Group, Resource string
	// Namespace is empty for the whole cluster.
	Namespace string
}

func (p Permission) String() string {
	text := p.Verb + " " + p.Resource
	if p.Group != "" {
		text += "." + p.Group
	}
	if p.Namespace != "" {
		text += " in " + p.Namespace
	}
	return text
}

// Missing returns what the roles in a file of configs/rbac grant and the caller lacks.
func (c *Client) Missing(ctx context.Context, file string) ([]Permission, error) {
	wanted, err := c.granted(file)
	if err != nil {
		return nil, err
	}
	var reviews errgroup.Group
	for i, p := range wanted {
		reviews.Go(func() error {
			resource, subresource, _ := strings.Cut(p.Resource, "/")
			review, err := c.api.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: p.Verb, Group: p.Group, Resource: resource, Subresource: subresource, Namespace: p.Namespace,
				}},
			}, metav1.CreateOptions{})
			if err == nil && review.Status.Allowed {
				wanted[i] = Permission{}
			}
			return c.classify(ctx, err)
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(wanted, func(p Permission) bool { return p == Permission{} }), nil
}

func (c *Client) granted(file string) ([]Permission, error) {
	f, err := configs.RBAC.Open("rbac/" + file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var all []Permission
	for documents := yaml.NewYAMLToJSONDecoder(f); ; {
		// Objects of the other kinds have no rules.
		var role rbacv1.Role
		if err := documents.Decode(&role); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		if role.Namespace == metav1.NamespaceSystem {
			role.Namespace = c.lockNamespace
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					all = append(all, Permission{verb, rule.APIGroups[0], resource, role.Namespace})
				}
			}
		}
	}
}
