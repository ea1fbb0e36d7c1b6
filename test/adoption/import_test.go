package adoption

import (
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

// siteFile fills in a file of testdata with the site's two machines.
func siteFile(t *testing.T, s *labtest.Site, name string) string {
	t.Helper()
	form, err := template.ParseFiles(filepath.Join("testdata", name))
	must(t, err)
	var text strings.Builder
	must(t, form.Execute(&text, mapping{"A": s.Hosts[0], "B": s.Hosts[1], "Password": s.Lab.Password, "Namespace": s.Namespace}))
	return text.String()
}

// Not parallel, as every other command would see the BareMetalHosts come and go.
func TestImportToStatus(t *testing.T) {
	s := labtest.New(t, labtest.Workers(2)...)
	putOnPath(t, s)
	s.Env = append(s.Env, "BMC_PASSWORD="+s.Lab.Password)
	s.Hosts[1].PullPlug()
	for _, name := range []string{"install-config.yaml", "ansible.json", "metal3.yaml"} {
		write(t, filepath.Join(s.Dir, name), siteFile(t, s, name))
	}
	// As a spreadsheet saves it.
	write(t, filepath.Join(s.Dir, "servers.csv"), "\ufeff"+strings.ReplaceAll(siteFile(t, s, "servers.csv"), "\n", "\r\n"))

	s.Apply(read(t, "testdata/baremetalhost-crd.yaml"))
	testenv.Eventually(t, "the API server knows BareMetalHosts", func() bool {
		_, err := s.Lab.Kubectl(t.Context(), "", "get", "baremetalhosts")
		return err == nil
	})
	t.Cleanup(func() { s.Kubectl("delete", "baremetalhosts", "--all") })
	s.Apply(siteFile(t, s, "metal3.yaml"))
	s.Apply(strings.NewReplacer("\n  namespace: nodepower\n", "\n  namespace: "+s.Namespace+"\n").Replace(read(t, shipped(t, "configs/rbac/secrets.yaml"))))
	testenv.Eventually(t, "nodepower's account may read the Secret", func() bool { return sh(s, "kubectl get secret rack-1-bmc -n "+s.Namespace).Code == 0 })

	for _, source := range []string{"csv servers.csv", "install-config install-config.yaml", "ansible - <ansible.json", "metal3 metal3.yaml", "metal3 --live"} {
		imported := sh(s, "nodepower import "+source).Want(0)
		if strings.Contains(imported.Stdout+imported.Stderr, s.Lab.Password) {
			t.Errorf("import %s printed the password", source)
		}
		write(t, s.Inventory, imported.Stdout)
		s.Run("check", "--offline").Want(0)
		power := map[string]string{}
		for _, h := range s.Run("status", "-o", "json").Want(0).JSON().Hosts {
			power[h.Node] = h.Power
		}
		if len(power) != 2 || power[s.Hosts[0].Node] != "on" || power[s.Hosts[1].Node] != "off" {
			t.Errorf("after import %s, status shows %v; want the first node on and the second off", source, power)
		}
	}
}
