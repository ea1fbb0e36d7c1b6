//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodepower/nodepower/internal/lab/labtest"
)

const (
	inventoryMeterVariable = "NODEPOWER_BENCH_INVENTORY_METER"
	inventoryHead          = "version: 1\ncredentials:\n  default: {username: admin, password: {env: BMC_PASSWORD}}\nhosts:\n"
)

// On Linux a child's peak memory starts at its parent's, which other benchmarks
// may have raised. So a fresh copy of this program starts and measures the child.
func init() {
	if os.Getenv(inventoryMeterVariable) == "" {
		return
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak <<= 10
	}
	fmt.Fprintln(os.Stdout, time.Since(start).Seconds(), float64(peak)/(1<<20), cmd.ProcessState.ExitCode())
	os.Exit(0)
}

type inventoryCost struct{ seconds, mib float64 }

const inventoryRuns = 5

// inventoryCheck returns the median figures of checking each text offline. The
// texts take turns, which spreads any other load on the machine over all of them.
func inventoryCheck(t *testing.T, wantExit int, wantSaid string, texts ...string) []inventoryCost {
	t.Helper()
	files := make([]struct {
		path         string
		seconds, mib [inventoryRuns]float64
	}, len(texts))
	for i, text := range texts {
		files[i].path = filepath.Join(t.TempDir(), "inventory.yaml")
		if err := os.WriteFile(files[i].path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for run := range inventoryRuns {
		for i := range files {
			cost := inventoryMeasure(t, files[i].path, wantExit, wantSaid)
			files[i].seconds[run], files[i].mib[run] = cost.seconds, cost.mib
		}
	}
	var medians []inventoryCost
	for _, file := range files {
		medians = append(medians, inventoryCost{median(file.seconds[:]), median(file.mib[:])})
	}
	return medians
}

func inventoryMeasure(t *testing.T, path string, wantExit int, wantSaid string) (cost inventoryCost) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), self, labtest.Binary(t), "check", "--offline", "-i", path)
	cmd.Env, cmd.Stderr = append(os.Environ(), inventoryMeterVariable+"=1"), &stderr
	out, err := cmd.Output()
	var exit int
	if err == nil {
		_, err = fmt.Sscan(string(out), &cost.seconds, &cost.mib, &exit)
	}
	if err != nil || exit != wantExit || !strings.Contains(stderr.String(), wantSaid) {
		t.Fatalf("exit %d (%v), want %d and %q:\n%.500s", exit, err, wantExit, wantSaid, &stderr)
	}
	return cost
}

// inventoryOf writes each host out in full.
func inventoryOf(hosts int) string {
	var text strings.Builder
	text.WriteString(inventoryHead)
	for i := range hosts {
		fmt.Fprintf(&text, `  - name: n%06[1]d
    node: n%06[1]d.example.net
    labels: {rack: r%[2]d, role: worker}
    bmc:
      address: redfish://n%06[1]d-bmc.example.net/redfish/v1/Systems/1
      caFile: bmc-ca.pem
`, i, i/40)
	}
	return text.String()
}

func TestInventoryScale(t *testing.T) {
	costs := inventoryCheck(t, 0, "", inventoryOf(10_000), inventoryOf(100_000))
	small, large := costs[0], costs[1]
	t.Logf("check --offline,  10,000 hosts: %.2f s, %.0f MiB (at most 1 s, 200 MiB)", small.seconds, small.mib)
	if small.seconds >= 1 || small.mib >= 200 {
		t.Error("10,000 hosts are past the target")
	}
	t.Logf("check --offline, 100,000 hosts: %.2f s, %.0f MiB: %.1f and %.1f times as much (at most 12)",
		large.seconds, large.mib, large.seconds/small.seconds, large.mib/small.mib)
	if large.seconds > 12*small.seconds || large.mib > 12*small.mib {
		t.Error("100,000 hosts are past the target")
	}
}

func TestInventoryRefusals(t *testing.T) {
	aliases := "a0: &a0 [x, x]\n"
	for i := range 25 {
		aliases += fmt.Sprintf("a%[1]d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	for _, file := range []struct{ what, text string }{
		{"n[1-999999999]", inventoryHead + "  - {name: 'n[1-999999999]', bmc: {address: '{name}'}}\n"},
		{"200,001 hosts, one by one", inventoryOf(200_001)},
		{"aliases that multiply", aliases},
		{"nesting a million deep", "a: " + strings.Repeat("[", 1_000_000)},
		{"a list of five million items", "a: [" + strings.Repeat("x,", 5_000_000) + "]"},
		{"65 MiB", inventoryOf(1) + strings.Repeat("#", 65<<20)},
	} {
		cost := inventoryCheck(t, 2, "the limit", file.text)[0]
		t.Logf("refused in %.2f s, %.0f MiB (at most 1 s): %s", cost.seconds, cost.mib, file.what)
		if cost.seconds >= 1 {
			t.Errorf("%s is past the target", file.what)
		}
	}
}
