package metrics_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/nodepower/nodepower/internal/metrics"
	"github.com/nodepower/nodepower/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func content(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

// parse maps "name label-values..." to a value, without the common prefix.
func parse(t *testing.T, path string) map[string]float64 {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(content(t, path)))
	must(t, err)
	series := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.Metric {
			key := strings.TrimPrefix(name, "nodepower_")
			for _, label := range metric.Label {
				key += " " + label.GetValue()
			}
			if _, twice := series[key]; twice {
				t.Errorf("%s appears twice", key)
			}
			series[key] = metric.GetGauge().GetValue()
		}
	}
	return series
}

// run is one that ends at the given second, and took ten.
func run(command string, exitCode int, end int64, hosts ...metrics.Host) metrics.Run {
	return metrics.Run{Command: command, ExitCode: exitCode, Start: time.Unix(end-10, 0), End: time.Unix(end, 0), Hosts: hosts}
}

var n1 = metrics.Host{Name: "n1", Result: "done", Steps: map[string]float64{"drain": 2.5}}

func TestSeries(t *testing.T) {
	t.Parallel()
	path, odd := filepath.Join(t.TempDir(), "nodepower.prom"), "a\"b\\\n"
	must(t, metrics.Write(t.Context(), path, run("off", 0, 50, metrics.Host{Name: "earlier", Result: "done", Steps: n1.Steps})))
	must(t, metrics.Write(t.Context(), path, run("off", 1, 100, n1, n1, metrics.Host{Name: odd, Result: "failed"})))
	want := map[string]float64{
		"last_run_timestamp_seconds off": 100, "last_run_duration_seconds off": 10, "last_run_exit_code off": 1,
		"last_success_timestamp_seconds off": 50, "last_failure_timestamp_seconds off": 100, "pending_since_timestamp_seconds off": 90,
		"last_run_hosts off done": 1, "last_run_hosts off failed": 1, "last_run_hosts off unchanged": 0,
		"last_run_hosts off refused": 0, "last_run_hosts off deferred": 0, "last_run_hosts off skipped": 0,
		"host_result off n1 done": 1, "host_result off " + odd + " failed": 1, "host_step_duration_seconds off n1 drain": 2.5,
	}
	if diff := cmp.Diff(want, parse(t, path)); diff != "" {
		t.Error(diff)
	}
	info, err := os.Stat(path)
	must(t, err)
	if files, _ := os.ReadDir(filepath.Dir(path)); info.Mode() != 0o644 || len(files) != 1 {
		t.Errorf("mode %v among %v; want one file that all can read", info.Mode(), files)
	}
}

func TestWhatOutlivesARun(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "nodepower.prom")
	for i, c := range []struct {
		exitCode int
		want     [3]float64 // success, failure, pending since
	}{
		{4, [3]float64{0, 0, 90}},
		{0, [3]float64{200, 0, 0}},
		{3, [3]float64{200, 300, 290}},
		{4, [3]float64{200, 300, 290}},
		{143, [3]float64{200, 500, 290}},
		{0, [3]float64{600, 500, 0}},
	} {
		must(t, metrics.Write(t.Context(), path, run("reboot", c.exitCode, int64(i+1)*100)))
		must(t, metrics.Write(t.Context(), path, run("on", i%2, 9000)))
		s := parse(t, path)
		got := [3]float64{s["last_success_timestamp_seconds reboot"], s["last_failure_timestamp_seconds reboot"], s["pending_since_timestamp_seconds reboot"]}
		if got != c.want {
			t.Errorf("run %d, exit %d: got %v, want %v", i+1, c.exitCode, got, c.want)
		}
	}
}

func TestCommandsShareAFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "nodepower.prom")
	commands := []string{"off", "on", "reboot", "drain", "fence", "cluster-down", "cluster-up"}
	var group errgroup.Group
	for _, command := range commands {
		group.Go(func() error { return metrics.Write(t.Context(), path, run(command, 0, 100, n1)) })
	}
	must(t, group.Wait())
	series := parse(t, path)
	for _, command := range commands {
		if series[fmt.Sprintf("host_result %s n1 done", command)] != 1 {
			t.Errorf("%s is missing", command)
		}
	}
}

func TestExistingFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, kept string
		refused      bool
	}{
		"empty":         {},
		"ours, damaged": {before: "# HELP nodepower_host_result x\nnodepower_host_result{comm"},
		"other metrics": {before: "site_racks 4\n", kept: "site_racks 4\n"},
		"not metrics":   {before: "version: 1\nhosts: []\n", kept: "version: 1\nhosts: []\n", refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link.prom")
			must(t, os.WriteFile(path, []byte(c.before), 0o600))
			must(t, os.Symlink(path, link))
			err := metrics.Write(t.Context(), link, run("off", 0, 100))
			if (err != nil) != c.refused || !bytes.Contains(content(t, path), []byte(c.kept)) {
				t.Fatalf("error = %v, leaving %s", err, content(t, path))
			}
			if !c.refused && parse(t, path)["last_success_timestamp_seconds off"] != 100 {
				t.Error("the run is missing")
			}
		})
	}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing", "a.prom")} {
		if err := metrics.Write(t.Context(), path, run("off", 0, 100)); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("error = %v, want one that names %s", err, path)
		}
	}
}

func TestPromtool(t *testing.T) {
	t.Parallel()
	promtool := testenv.Tool(t, "prometheus", "promtool")
	path := filepath.Join(t.TempDir(), "nodepower.prom")
	must(t, metrics.Write(t.Context(), path, run("off", 0, 100, n1)))
	must(t, metrics.Write(t.Context(), path, run("on", 1, 200, n1)))
	text, rules := content(t, path), filepath.Join(testenv.Root(t), "configs", "alerts.yaml")
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", rules}, {"test", "rules", "testdata/alerts_test.yaml"}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = bytes.NewReader(text)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}

	names, manual := regexp.MustCompile(`nodepower_\w+`), content(t, filepath.Join(testenv.Root(t), "docs", "monitoring.md"))
	for _, name := range names.FindAll(content(t, rules), -1) {
		if !bytes.Contains(text, fmt.Appendf(nil, "\n%s{", name)) {
			t.Errorf("the rules use %s, which is not written", name)
		}
	}
	for _, name := range names.FindAll(text, -1) {
		if !bytes.Contains(manual, name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
