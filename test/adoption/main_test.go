// Package adoption tries nodepower as a site would take it up: from its packages,
// its manifests, its importers, and the commands that its pages show.
package adoption

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/testenv"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shipped returns the path of one of the checkout's files.
func shipped(t *testing.T, path ...string) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), filepath.Join(path...))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// output runs a program that must succeed. env is added to the test's own.
func output(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var out strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), &out, &out
	if err := lab.Run(cmd); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &out)
	}
	return out.String()
}

// shell prepares a script that runs in the site's folder and environment, and
// stops at the first command that fails.
func shell(s *labtest.Site, script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.Dir, s.Environ()
	return cmd
}

func sh(s *labtest.Site, script string) labtest.Result {
	return s.StartCommand(shell(s, script)).Wait()
}

// putOnPath gives the site's scripts nodepower and kubectl, and returns their folder.
func putOnPath(t *testing.T, s *labtest.Site) string {
	t.Helper()
	bin := t.TempDir()
	must(t, os.Symlink(labtest.Binary(t), filepath.Join(bin, "nodepower")))
	must(t, os.Symlink(s.Lab.KubectlPath(), filepath.Join(bin, "kubectl")))
	s.Env = append(s.Env, "PATH="+bin+":"+os.Getenv("PATH"), "KUBECONFIG="+s.Kubeconfig)
	return bin
}

// wantActions checks all that the BMCs have been asked to do.
func wantActions(t *testing.T, want []bmc.Action, machines ...*lab.Machine) {
	t.Helper()
	for _, m := range machines {
		if got := m.Actions(); !slices.Equal(got, want) {
			t.Errorf("the BMC of %s got %v, want %v", m.Name, got, want)
		}
	}
}

var (
	stopped = []bmc.Action{bmc.SoftOff}
	cycled  = []bmc.Action{bmc.SoftOff, bmc.PowerOn}
)

func wantPower(t *testing.T, want bmc.State, machines ...*lab.Machine) {
	t.Helper()
	for _, m := range machines {
		if got := m.Power(); got != want {
			t.Errorf("%s is %v, want %v", m.Name, got, want)
		}
	}
}

func wantDrainedFirst(t *testing.T, machines ...*lab.Machine) {
	t.Helper()
	for _, m := range machines {
		if got := m.Requests(); len(got) == 0 || !got[0].Drained() {
			t.Errorf("%s was not drained before its shutdown: %v", m.Name, got)
		}
	}
}

func wantInService(t *testing.T, s *labtest.Site, machines ...*lab.Machine) {
	t.Helper()
	wantPower(t, bmc.On, machines...)
	for _, m := range machines {
		if node := s.Node(m); node.Spec.Unschedulable || node.Annotations["nodepower/maintenance"] != "" {
			t.Errorf("%s is not back in service: cordoned %v, annotations %v", m.Name, node.Spec.Unschedulable, slices.Collect(maps.Keys(node.Annotations)))
		}
	}
}
