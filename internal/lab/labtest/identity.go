package labtest

import (
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/internal/testenv"
)

// UseToken rewrites the site's Kubeconfig, so that nodepower acts as another
// user: Lab.ReadOnlyToken, Lab.AdminToken, or one from NewToken.
func (s *Site) UseToken(token string) {
	s.t.Helper()
	s.must(s.Lab.WriteKubeconfig(s.Kubeconfig, s.Proxy.URL(), token))
}

// NewToken makes a user who is bound to these roles and no others. A plain name
// is a ClusterRole, and namespace/name is a Role. nodepower without the right to
// surge or to read Secrets is:
//
//	s.UseToken(s.NewToken("nodepower", "kube-system/nodepower"))
func (s *Site) NewToken(roles ...string) string {
	s.t.Helper()
	rbac := s.Client.RbacV1()
	account := s.uniqueMeta("user")
	s.check(s.Client.CoreV1().ServiceAccounts(s.Namespace).Create(s.ctx(), &corev1.ServiceAccount{ObjectMeta: account}, metav1.CreateOptions{}))
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.Namespace, Name: account.Name}}
	user := fmt.Sprintf("system:serviceaccount:%s:%s", s.Namespace, account.Name)
	for _, role := range roles {
		meta := s.uniqueMeta("binding")
		if namespace, name, namespaced := strings.Cut(role, "/"); namespaced {
			found, err := rbac.Roles(namespace).Get(s.ctx(), name, metav1.GetOptions{})
			s.must(err)
			s.check(rbac.RoleBindings(namespace).Create(s.ctx(), &rbacv1.RoleBinding{
				ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
			}, metav1.CreateOptions{}))
			s.awaitRule(user, namespace, found.Rules[0])
		} else {
			found, err := rbac.ClusterRoles().Get(s.ctx(), role, metav1.GetOptions{})
			s.must(err)
			s.check(rbac.ClusterRoleBindings().Create(s.ctx(), &rbacv1.ClusterRoleBinding{
				ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			}, metav1.CreateOptions{}))
			s.awaitRule(user, "", found.Rules[0])
		}
	}
	token, err := s.Lab.Token(s.ctx(), s.Namespace, account.Name)
	s.must(err)
	return token
}

// ClusterRole makes a ClusterRole for NewToken, and returns its name. The first
// rule must name a resource.
func (s *Site) ClusterRole(rules ...rbacv1.PolicyRule) string {
	s.t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: s.uniqueMeta("role"), Rules: rules}
	s.check(s.Client.RbacV1().ClusterRoles().Create(s.ctx(), role, metav1.CreateOptions{}))
	return role.Name
}

// awaitRule waits for the API server's authorizer to learn of a binding.
func (s *Site) awaitRule(user, namespace string, rule rbacv1.PolicyRule) {
	s.t.Helper()
	access := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0]}
	access.Resource, access.Subresource, _ = strings.Cut(rule.Resources[0], "/")
	if len(rule.ResourceNames) > 0 {
		access.Name = rule.ResourceNames[0]
	}
	testenv.Eventually(s.t, "the binding takes effect", func() bool {
		review, err := s.Client.AuthorizationV1().SubjectAccessReviews().Create(s.ctx(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: access},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
}

// uniqueMeta names an object that, wherever it is, goes with the site's namespace.
func (s *Site) uniqueMeta(kind string) metav1.ObjectMeta {
	s.t.Helper()
	namespace, err := s.Client.CoreV1().Namespaces().Get(s.ctx(), s.Namespace, metav1.GetOptions{})
	s.must(err)
	return metav1.ObjectMeta{
		Name:            fmt.Sprintf("%s-%s-%d", s.Name, kind, serial.Add(1)),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}},
	}
}
