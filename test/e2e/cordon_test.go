package e2e

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

func TestNothingIsEvictedIfTheCordonFails(t *testing.T) {
	t.Parallel()
	s, n1 := pair(t, lab.Redfish)
	s.Deployment(labtest.Workload{Name: "web", On: n1})
	wantAsBefore := s.remember(n1)
	s.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/api/v1/nodes/") {
			http.Error(w, "denied by policy", http.StatusForbidden)
			return
		}
		api.ServeHTTP(w, r)
	})

	wantResult(t, s.do("off", n1.Name).Want(1), n1, "failed", "on")
	wantNone(t, strings.Join(s.Proxy.Requests(), "\n"), "/eviction")
	wantActions(t, n1)
	wantAsBefore()
}

func TestPodPinnedToTheCordonedNodeGoesDownWithIt(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.StatefulSet(labtest.Workload{Name: "db", Edit: func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = n1.Node }})
	old := s.Pods("db")[0].UID
	// A hook after the drain holds the last look back until the pod has returned.
	s.Configure(`hooks: [{builtin: drain}, {name: gate, retry: 50ms, preOff: [test, -e, "` + s.Dir + `/back"]}]`)

	off := s.begin("off", n1.Name)
	testenv.Eventually(t, "the pod is back", func() bool { pods := s.Pods("db"); return len(pods) == 1 && pods[0].UID != old })
	s.write("back", "")
	wantAll(t, warnings(wantResult(t, s.wait(off).Want(0), n1, "done", "off")), "came straight back", "db-0")
}
