//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmcsim"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/openipmi"
	"github.com/nodepower/nodepower/internal/lab/redfishsim"
	"github.com/nodepower/nodepower/internal/testenv"
)

const statusRuns = 5

func TestStatusAgainstIpmipower(t *testing.T) {
	ipmipower := testenv.Tool(t, "freeipmi-tools", "ipmipower")
	bmcs, fleet := statusIPMIFleet(t)
	var endpoints []string
	for _, b := range bmcs {
		endpoints = append(endpoints, b.Endpoint())
	}
	peer := func() time.Duration {
		// Without the cipher suite and the workaround, it stalls on ipmi_sim.
		cmd := exec.Command(ipmipower, "--stat", "-D", "LAN_2_0", "-I", "3", "-W", "opensesspriv",
			"-u", openipmi.Username, "-p", openipmi.Password, "-h", strings.Join(endpoints, ","))
		out, took := statusTime(t, cmd, 0)
		if n := bytes.Count(out, []byte(": on\n")); n != len(bmcs) {
			t.Fatalf("ipmipower read %d of %d BMCs:\n%s", n, len(bmcs), out)
		}
		return took
	}
	// The first login to an ipmi_sim takes twice as long, whoever makes it.
	fleet.run(0, nil)
	peer()
	// Taking turns spreads any other load on the machine over both.
	var ours, theirs []time.Duration
	for range statusRuns {
		ours = append(ours, fleet.run(0, nil))
		theirs = append(theirs, peer())
	}
	t.Logf("100 ipmi_sim BMCs, median of %d: nodepower %v %v, ipmipower %v %v", statusRuns, median(ours), ours, median(theirs), theirs)
	// The simulators use most of the time, and either tool wins about every other
	// run. So level means nearer to ipmipower than its own runs are to each other.
	if spread := slices.Max(theirs) - slices.Min(theirs); median(ours) > median(theirs)+spread {
		t.Error("nodepower is slower than ipmipower")
	}
}

func TestStatusWithSilentBMCs(t *testing.T) {
	const silent, limit = 10, 3 * time.Second
	bmcs, fleet := statusIPMIFleet(t)
	for i := range silent {
		bmcs[i*len(bmcs)/silent].Silence()
	}
	took := fleet.run(silent, nil, "--bmc-timeout", "2s")
	t.Logf("100 ipmi_sim BMCs, %d of them silent, --bmc-timeout 2s: the other answers in %v (limit %v)", silent, took, limit)
	if took > limit {
		t.Error("the silent BMCs held up the run")
	}
}

func TestStatusOfAThousandRedfishHosts(t *testing.T) {
	const ratioLimit, memoryLimit = 12, 200
	// On Linux a child of this process starts with our peak memory as its own.
	// GNU time is small, and stands between.
	gnuTime := testenv.Tool(t, "time", "gtime", "time")
	dir := t.TempDir()
	caFile, report := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "peak")
	var addresses []string
	for i := range 1000 {
		server, err := redfishsim.Start(bmcsim.NewBox(uuid.NewString(), bmc.On), redfishsim.Options{Username: openipmi.Username, Password: openipmi.Password})
		statusCheck(t, err)
		t.Cleanup(server.Close)
		addresses = append(addresses, server.Address())
		if i == 0 { // They all have the same certificate.
			statusCheck(t, os.WriteFile(caFile, server.CertPEM(), 0o600))
		}
	}
	measure := func(hosts int) (took time.Duration, peakMiB float64) {
		fleet := statusNewFleet(t, addresses[:hosts], fmt.Sprintf(", caFile: %q", caFile))
		var times []time.Duration
		for range statusRuns {
			times = append(times, fleet.run(0, []string{gnuTime, "-f", "%M", "-o", report}))
			text, err := os.ReadFile(report)
			statusCheck(t, err)
			kiB, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
			statusCheck(t, err)
			peakMiB = max(peakMiB, kiB/1024)
		}
		t.Logf("%d Redfish hosts, median of %d: %v %v, peak %.0f MiB", hosts, statusRuns, median(times), times, peakMiB)
		return median(times), peakMiB
	}
	few, _ := measure(100)
	many, peak := measure(1000)
	ratio := float64(many) / float64(few)
	t.Logf("1000 hosts take %.1f times as long as 100 (limit %d), in %.0f MiB (limit %d)", ratio, ratioLimit, peak, memoryLimit)
	if ratio > ratioLimit || peak >= memoryLimit {
		t.Error("a limit is missed")
	}
}

// statusFleet is an inventory of running machines that have no cluster.
type statusFleet struct {
	t       *testing.T
	hosts   int
	command []string
}

func statusIPMIFleet(t *testing.T) ([]*openipmi.BMC, statusFleet) {
	bmcs, addresses := make([]*openipmi.BMC, 100), make([]string, 100)
	for i := range bmcs {
		bmcs[i] = openipmi.Start(t, bmc.On)
		addresses[i] = bmcs[i].Address()
	}
	return bmcs, statusNewFleet(t, addresses, "")
}

func statusNewFleet(t *testing.T, addresses []string, moreBMCKeys string) statusFleet {
	var text bytes.Buffer
	fmt.Fprintf(&text, "version: 1\ncredentials:\n  default: {username: %s, password: {env: BMC_PASSWORD}}\nhosts:\n", openipmi.Username)
	for i, address := range addresses {
		fmt.Fprintf(&text, "  - {name: n%d, cluster: none, bmc: {address: %q%s}}\n", i, address, moreBMCKeys)
	}
	dir := t.TempDir()
	inventory := filepath.Join(dir, "inventory.yaml")
	statusCheck(t, os.WriteFile(inventory, text.Bytes(), 0o600))
	return statusFleet{t, len(addresses), []string{labtest.Binary(t), "status", "-i", inventory, "-o", "json", "--state-dir", filepath.Join(dir, "state")}}
}

// run times nodepower status, and checks that all but the silent hosts read on.
func (f statusFleet) run(silent int, wrapper []string, flags ...string) time.Duration {
	f.t.Helper()
	argv := slices.Concat(wrapper, f.command, flags)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"BMC_PASSWORD=" + openipmi.Password, "HOME=" + f.t.TempDir()}
	out, took := statusTime(f.t, cmd, min(silent, 1))
	var result struct{ Hosts []struct{ Power string } }
	statusCheck(f.t, json.Unmarshal(out, &result))
	count := map[string]int{}
	for _, host := range result.Hosts {
		count[host.Power]++
	}
	if count["on"] != f.hosts-silent || count["unknown"] != silent {
		f.t.Fatalf("read %v, want %d on and %d unknown", count, f.hosts-silent, silent)
	}
	return took
}

func statusTime(t *testing.T, cmd *exec.Cmd, exitCode int) ([]byte, time.Duration) {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	out, err := cmd.Output()
	took := time.Since(start)
	if cmd.ProcessState.ExitCode() != exitCode {
		t.Fatalf("%s: %v, want exit code %d\n%.2000s\n%.2000s", cmd.Path, err, exitCode, &stderr, out)
	}
	return out, took.Round(100 * time.Microsecond)
}

func statusCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
