package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
)

func TestUsageErrorsExit2WithOneDocument(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	for line, text := range map[string]string{
		"off --yes":                          "--all",
		"on --yes":                           "--all",
		"fence --yes":                        "--all",
		"off HOST":                           "--yes",
		"fence HOST":                         "--yes",
		"off nobody --yes":                   "nobody",
		"off HOST -x nobody --yes":           "nobody",
		"off HOST -x HOST --yes":             "host",
		"off -l rack=none --yes":             "rack=none",
		"off -l rack=== --yes":               "rack===",
		"off n[3-1 --yes":                    "n[3-1",
		"off HOST --force":                   "--force",
		"off HOST --yes --allow everything":  "everything",
		"off HOST --yes --drain-timeout 90":  "--drain-timeout",
		"off HOST --yes --power-timeout -1s": "--power-timeout",
		"off HOST --yes --hard-after 0s":     "--hard-after",
		"off HOST -y --hard --hard-after 1m": "--hard-after",
		"off HOST --yes -i missing.yaml":     "missing.yaml",
		"off HOST --yes --context other":     "--context",
		"status --bmc-timeout 0s":            "--bmc-timeout",
		"of HOST":                            "off",
	} {
		args := strings.Fields(strings.ReplaceAll(line, "HOST", n1.Name))
		r := s.run(append(args, "-o", "json")...)
		if report := r.JSON(); r.Code != 2 || report.Version != 1 || report.ExitCode != 2 || !strings.Contains(report.Error, text) {
			t.Errorf("%s: exit %d with %+v, want 2 and an error with %q", line, r.Code, report, text)
		}
	}
	r := s.run("status", "-o", "yaml").Want(2, "json")
	wantEqual(t, "standard output", r.Stdout, "")
	s.wantOnlyReads()
	wantActions(t, n1)
}

func TestInventoryErrorsComeAllAtOnce(t *testing.T) {
	t.Parallel()
	s, _ := single(t, lab.Spec{NoNode: true})
	file := s.write("broken.yaml", `version: 1
credentials:
  default: {username: admin, password: {env: LAB_BMC_PASSWORD}}
hosts:
  - {name: n1, bmc: {address: "ipmi://127.0.0.1:1"}, lables: {rack: r1}}
  - {name: n1, bmc: {address: "ipmi://127.0.0.1:2"}}
  - {name: n3, bmc: {address: "telnet://127.0.0.1:3"}}
  - {name: n4, bmc: {address: "ipmi://127.0.0.1:4", credentials: vault}}
`)
	problems := []string{file + ":5", "lables", file + ":6", file + ":7", "telnet", file + ":8", "vault"}

	r := s.run("check", "--offline", "-i", file).Want(2, problems...)
	wantEqual(t, "standard output", r.Stdout, "")
	wantAll(t, s.do("off", "n3", "-i", file).Want(2).JSON().Error, problems...)
}

func TestInventoryIsNeverTakenFromTheCurrentFolder(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/etc/nodepower/inventory.yaml"); err == nil {
		t.Skip("this machine has an inventory of its own")
	}
	s, n1 := single(t, lab.Spec{NoNode: true, Protocol: lab.IPMI})
	content := s.read(filepath.Base(s.Inventory))
	s.write("inventory.yaml", content)
	s.Env = append(s.Env, "NODEPOWER_INVENTORY=")

	s.run("check", "--offline").Want(2, "NODEPOWER_INVENTORY")
	for _, config := range []string{".config", "Library/Application Support"} {
		must(t, os.MkdirAll(filepath.Join(s.Dir, config, "nodepower"), 0o700))
		s.write(filepath.Join(config, "nodepower", "inventory.yaml"), content)
	}
	s.run("check", "--offline").Want(0, n1.Name)
}

func TestKubeconfigFlagsForAnInventoryWithNoClusters(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	s.Configure(`{clusters: null, defaults: {cluster: null}}`)

	s.run("off", n1.Name, "--dry-run", "--kubeconfig", s.Kubeconfig, "--context", lab.Name).Want(0, "context "+lab.Name)
	s.run("off", n1.Name, "--yes", "--kubeconfig", s.Kubeconfig, "--context", "staging").Want(2, "staging")
	s.run("off", n1.Name, "--yes", "--kubeconfig", "missing.kubeconfig").Want(2, "missing.kubeconfig")
	s.Env = append(s.Env, "KUBECONFIG="+s.Kubeconfig)
	s.run("status").Want(0, "Ready")
	wantActions(t, n1)
}

func TestStateDirHoldsTheRecordOfAHostWithNoCluster(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{NoNode: true})
	other := t.TempDir()
	s.run("off", n1.Name, "--yes", "--reason", "new disks", "--state-dir", other).Want(0)
	s.run("status", "--state-dir", other).Want(0, "new disks")
	wantNone(t, s.run("status").Want(0).Stdout, "new disks")
}

func TestQuietSpeaksOnlyOfTrouble(t *testing.T) {
	t.Parallel()
	s, n1 := single(t, lab.Spec{})
	for _, args := range [][]string{{"check"}, {"off", "--yes"}, {"off", "--yes"}, {"on", "--yes"}} {
		r := s.run(append(args, n1.Name, "-q")...).Want(0)
		wantEqual(t, fmt.Sprint("the output of ", args), r.Stdout+r.Stderr, "")
	}
	wantActions(t, n1, bmc.SoftOff, bmc.PowerOn)

	s.Configure(`hooks: [{name: ceph, preOff: ["false"]}]`)
	s.run("off", n1.Name, "--yes", "-q").Want(1, n1.Name, "ceph")
	wantResult(t, s.do("off", n1.Name, "-q").Want(1), n1, "failed", "on")
}
