package unattended

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/internal/lab/alertmanager"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func TestHistory(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, labtest.Workers(2)...)
	n1, n2 := s.Hosts[0].Name, s.Hosts[1].Name
	want := func(args []string, want ...string) {
		t.Helper()
		var history struct {
			Entries []struct{ Command, Host, Result, Reason, By string }
		}
		s.Run(append([]string{"history", "-o", "json"}, args...)...).Want(0).Decode(&history)
		var got []string
		for _, e := range history.Entries {
			if got = append(got, strings.TrimSpace(strings.Join([]string{e.Command, e.Host, e.Result, e.Reason}, " "))); e.By == "" {
				t.Errorf("%+v names nobody", e)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("history %v has %q, want %q", args, got, want)
		}
	}
	want(nil)

	s.Run("off", n1, "--dry-run").Want(0)
	s.Run("off", n1, "--reason", "new DIMM", "--yes").Want(0)
	p, gate := startHeld(t, s, "preOff", "off", n2, "--yes")
	p.Kill()
	gate.Open()
	journal, err := os.OpenFile(filepath.Join(s.StateDir, "journal.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = journal.WriteString(`{"version":1,"time":"20`)
	must(t, cmp.Or(err, journal.Close()))
	s.Run("on", n1, "--yes").Want(0)

	want(nil, "off "+n1+" done new DIMM", "off "+n2+" started", "on "+n1+" done")
	want([]string{n2}, "off "+n2+" started")
	want([]string{n1, "--last", "1"}, "on "+n1+" done")
	s.Run("history").Want(0, "new DIMM", "started", "1 line")
}

func TestEventsOnTheNode(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, labtest.Workers(1)...)
	m := s.Hosts[0]
	s.Run("off", m.Name, "--reason", "new DIMM", "--yes").Want(0)
	s.Run("on", m.Name, "--yes").Want(0)
	s.Configure(`hooks: [{name: veto, preOff: ["false"]}]`)
	s.Run("off", m.Name, "--yes").Want(1)

	events, err := s.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "source=nodepower,involvedObject.name=" + m.Node})
	must(t, err)
	messages := map[string]string{}
	for _, e := range events.Items {
		if messages[e.Reason] += e.Message; (e.Type == corev1.EventTypeWarning) != (e.Reason == "Failed") {
			t.Errorf("the event %s has the type %s", e.Reason, e.Type)
		}
	}
	for reason, text := range map[string]string{
		"Draining": "new DIMM", "Drained": "", "ShutdownRequested": "", "PoweredOff": "", "PowerOnRequested": "", "Restored": "", "Failed": "veto",
	} {
		if message, ok := messages[reason]; !ok || !strings.Contains(message, text) {
			t.Errorf("no event %s says %q: %q", reason, text, messages)
		}
	}
	if described := s.Kubectl("describe", "node", m.Node); !strings.Contains(described, "PoweredOff") {
		t.Errorf("kubectl does not show the events:\n%s", described)
	}
}

// readMetrics maps each series, as name{label=value,...}, to its value.
func readMetrics(t *testing.T, path string) map[string]float64 {
	t.Helper()
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(file)
	must(t, err)
	series := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				labels = append(labels, label.GetName()+"="+label.GetValue())
			}
			slices.Sort(labels)
			series[strings.TrimPrefix(name, "nodepower_")+"{"+strings.Join(labels, ",")+"}"] = metric.GetGauge().GetValue()
		}
	}
	return series
}

func TestMetricsFile(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, labtest.Workers(1)...)
	n1, dir := s.Hosts[0].Name, t.TempDir()
	path := filepath.Join(dir, "nodepower.prom")
	const lastSuccess = "last_success_timestamp_seconds{command=off}"
	check := func(want map[string]float64) map[string]float64 {
		t.Helper()
		got := readMetrics(t, path)
		for series, value := range want {
			if v, ok := got[series]; !ok || v != value {
				t.Errorf("want %s %v in %v", series, value, got)
			}
		}
		return got
	}

	s.Run("off", n1, "--metrics-file", path, "--yes").Want(0)
	first := check(map[string]float64{
		"last_run_exit_code{command=off}":                      0,
		"last_run_hosts{command=off,result=done}":              1,
		"host_result{command=off,host=" + n1 + ",result=done}": 1,
	})
	if first[lastSuccess] == 0 || first["host_step_duration_seconds{command=off,host="+n1+",step=shutdown}"] == 0 {
		t.Errorf("no last success, or no time for the shutdown, in %v", first)
	}

	s.Run("on", n1, "--metrics-file", path, "--yes").Want(0)
	s.Configure(`hooks: [{name: veto, preOff: ["false"]}]`)
	s.Run("off", n1, "--metrics-file", path, "--yes").Want(1)
	check(map[string]float64{
		"last_run_exit_code{command=on}":                         0,
		"last_run_exit_code{command=off}":                        1,
		"host_result{command=off,host=" + n1 + ",result=failed}": 1,
		lastSuccess: first[lastSuccess],
	})

	// A job whose inventory has been broken is failing too.
	s.Configure("hots: []")
	s.Run("off", n1, "--metrics-file", path, "--yes").Want(2)
	check(map[string]float64{"last_run_exit_code{command=off}": 2, lastSuccess: first[lastSuccess]})
	if files, _ := os.ReadDir(dir); len(slices.DeleteFunc(files, func(f os.DirEntry) bool { return !strings.HasSuffix(f.Name(), ".prom") })) != 1 {
		t.Errorf("the collector's folder holds %v", files)
	}
}

func TestSilenceCoversTheOutage(t *testing.T) {
	t.Parallel()
	am := alertmanager.Start(t)
	s := labtest.New(t, labtest.Workers(1)...)
	m := s.Hosts[0]
	hooks := func(preOff string) {
		s.Configure(fmt.Sprintf("hooks: [{builtin: silence, url: %q}, {name: next, preOff: %s}]", am.URL, preOff))
	}
	wantSilences := func(n int, when string) []alertmanager.Silence {
		t.Helper()
		silences := am.Silences(t)
		if len(silences) != n {
			t.Fatalf("%s, the silences are %+v", when, silences)
		}
		return silences
	}
	gate := probe.NewGate(t)
	hooks(gate.Argv())
	s.Run("off", m.Name, "--dry-run").Want(0)
	wantSilences(0, "after a dry run")

	p := s.Start("off", m.Name, "--yes")
	p.Until("the next hook runs", gate.Reached)
	wantSilences(1, "before the drain")
	p.Kill()
	gate.Open()
	s.Run("off", m.Name, "--yes").Want(0)
	silence := wantSilences(1, "after a kill and a rerun")[0]
	if !slices.Equal(silence.Matchers, []alertmanager.Matcher{{Name: "node", Value: m.Node, IsEqual: true}}) || time.Until(silence.EndsAt) > 4*time.Hour {
		t.Errorf("the silence is %+v", silence)
	}
	if record := s.Node(m).Annotations[probe.Record]; !strings.Contains(record, silence.ID) {
		t.Errorf("the record lacks the silence %s: %s", silence.ID, record)
	}

	s.StateDir = t.TempDir()
	s.Run("on", m.Name, "--yes").Want(0)
	wantSilences(0, "after on")

	gate = probe.NewGate(t)
	hooks(gate.Argv())
	p = s.Start("off", m.Name, "--yes")
	p.Until("the next hook runs", gate.Reached)
	wantSilences(1, "in the second off")
	p.Signal(os.Interrupt)
	p.Wait().Want(130)
	wantSilences(0, "after an undo")
	probe.WantInService(t, s, m)
}
