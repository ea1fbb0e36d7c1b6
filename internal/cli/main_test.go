package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/internal/journal"
)

// home gives the test an empty home as its working folder, and none of the user's settings.
func home(t *testing.T) string {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME", "NODEPOWER_INVENTORY", "NODEPOWER_STATE_DIR", "BMC_PASSWORD"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	return dir
}

// writeInventory lists one host. Its password is unset, so no command gets as far as its BMC.
func writeInventory(t *testing.T, path, host string) string {
	t.Helper()
	text := `version: 1
clusters: {prod: {kubeconfig: absent}}
credentials: {default: {username: admin, password: {env: BMC_PASSWORD}}}
windows: {nightly: {days: [mon], start: "22:00", end: "04:00", timezone: UTC}}
hosts: [{name: ` + host + `, cluster: prod, labels: {rack: r1}, bmc: {address: "redfish://127.0.0.1:1"}}]
`
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func nodepower(args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = Main(append([]string{"nodepower"}, args...), strings.NewReader("y\n"), &out, &errs)
	return code, out.String(), errs.String()
}

func TestUsageErrors(t *testing.T) {
	t.Setenv("NODEPOWER_INVENTORY", writeInventory(t, filepath.Join(home(t), "site.yaml"), "n1"))
	// In a line, EMPTY and BLANK stand for what an unset shell variable leaves.
	for line, want := range map[string]string{
		"of n1":                 "off",
		"off n1 --dryrun":       "did you mean --dry-run",
		"off n1 --force":        "--allow",
		"off n1":                "--yes",
		"off n1 -y":             "BMC_PASSWORD",
		"off n9 -y":             "n9",
		"off -l rack=r9 -y":     "rack=r9",
		"off -y":                "name the hosts",
		"on -y":                 "name the hosts",
		"reboot -x n1 -y":       "name the hosts",
		"off --tag night -y":    "name the hosts",
		"cluster":               "cluster down NAME",
		"cluster down -y":       "prod",
		"cluster up staging -y": "prod",
		"status --context prod": "no clusters",
		"status -q -v":          "quiet",
		"import csv":            "import --help",

		"off n1 -y --allow quorom":          "quorum",
		"off n1 -y --hard --hard-after 1m":  "hard-after",
		"on n1 -y --no-wait --keep-cordon":  "not both",
		"off n1 -y --skip-drain --surge":    "not both",
		"off n1 -y --hard-after 0s":         "above zero",
		"off n1 -y --power-timeout 90":      "unit",
		"off n1 -y --window nighly":         "nightly",
		"off n1 -y --tag a,b":               "--tag",
		"drain n1 -y --hard":                "unknown flag",
		"on n1 -y --stagger -1s":            "--stagger",
		"reboot n1 -y --max-unavailable 0":  "--max-unavailable",
		"reboot n1 -y --by row":             "no label",
		"reboot n1 -y --node-selector a=(b": "--node-selector",

		"off -y EMPTY":                          "name",
		"off -y -l EMPTY":                       "--selector is empty",
		"off -y -l BLANK":                       "selector",
		"off --all -y -x EMPTY":                 "--exclude is empty",
		"off --all -y --window EMPTY":           "--window is empty",
		"on --all -y --tag EMPTY":               "--tag is empty",
		"reboot --all -y --campaign EMPTY":      "--campaign is empty",
		"reboot --all -y --node-selector EMPTY": "--node-selector is empty",
		"reboot --all -y --node-selector BLANK": "--node-selector",
		"status -i EMPTY":                       "--inventory is empty",
	} {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.NewReplacer("EMPTY", "", "BLANK", " ").Replace(args[i])
		}
		if code, stdout, stderr := nodepower(args...); code != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want 2 and %q", line, code, stdout, stderr, want)
		}

		var doc struct {
			ExitCode int
			Error    string
		}
		_, stdout, stderr := nodepower(append(args, "-o", "json")...)
		if err := json.Unmarshal([]byte(stdout), &doc); err != nil || doc.ExitCode != 2 || !strings.Contains(doc.Error, want) {
			t.Errorf("%s -o json: stdout %q, stderr %q", line, stdout, stderr)
		}
	}
}

func TestWhereTheInventoryIsLookedFor(t *testing.T) {
	dir := home(t)
	uses := func(want string, flags ...string) {
		t.Helper()
		if _, stdout, stderr := nodepower(append([]string{"check", "--offline"}, flags...)...); !strings.Contains(stdout+stderr, want) {
			t.Errorf("want %s, got %s%s", want, stdout, stderr)
		}
	}
	writeInventory(t, "inventory.yaml", "from-here")
	writeInventory(t, "nodepower/inventory.yaml", "from-here")
	if _, err := os.Stat("/etc/nodepower/inventory.yaml"); err != nil {
		t.Setenv("XDG_CONFIG_HOME", ".")
		uses("/etc/nodepower/inventory.yaml")
		t.Setenv("XDG_CONFIG_HOME", "")
	}

	config, err := os.UserConfigDir()
	if err != nil {
		t.Fatal(err)
	}
	writeInventory(t, filepath.Join(config, "nodepower", "inventory.yaml"), "from-config")
	uses("from-config")
	t.Setenv("NODEPOWER_INVENTORY", writeInventory(t, filepath.Join(dir, "env.yaml"), "from-env"))
	uses("from-env")
	uses("from-flag", "-i", writeInventory(t, "flag.yaml", "from-flag"))
	uses("absent.yaml", "-i", "absent.yaml")
}

func TestWhereTheStateFolderIsLookedFor(t *testing.T) {
	dir := home(t)
	uses := func(folder string, flags ...string) {
		t.Helper()
		if err := journal.Append(t.Context(), filepath.Join(dir, folder), journal.Entry{Host: "in-" + folder, Result: "done"}); err != nil {
			t.Fatal(err)
		}
		if _, stdout, stderr := nodepower(append([]string{"history"}, flags...)...); !strings.Contains(stdout, "in-"+folder) {
			t.Errorf("want %s, got %s%s", folder, stdout, stderr)
		}
	}
	t.Setenv("XDG_STATE_HOME", "relative")
	uses(".local/state/nodepower")
	t.Setenv("XDG_STATE_HOME", filepath.Join(dir, "xdg"))
	uses("xdg/nodepower")
	t.Setenv("NODEPOWER_STATE_DIR", filepath.Join(dir, "env"))
	uses("env")
	uses("flag", "--state-dir", filepath.Join(dir, "flag"))
}
