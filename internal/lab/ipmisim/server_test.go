package ipmisim_test

import (
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmcsim"
	"github.com/nodepower/nodepower/internal/lab/ipmisim"
	"github.com/nodepower/nodepower/internal/testenv"
)

// ipmitool shares no code with the simulator or the driver, so it keeps the two
// from agreeing on a mistake.
func TestAgainstIpmitool(t *testing.T) {
	tool := testenv.Tool(t, "ipmitool", "ipmitool")
	const id = "4c4c4544-0042-4510-8052-b4c04f4d3732"
	for _, suite := range []string{"3", "17"} {
		t.Run("suite "+suite, func(t *testing.T) {
			t.Parallel()
			box := bmcsim.NewBox(id, bmc.On)
			server, err := ipmisim.Start(box, ipmisim.Options{Username: "admin", Password: "right"})
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			address, err := url.Parse(server.Address())
			if err != nil {
				t.Fatal(err)
			}
			steps := []struct{ password, command, want string }{
				{"right", "power status", "is on"},
				{"right", "mc guid smbios", id},
				{"right", "mc info", "1.05"},
				{"right", "fru print 0", "Simulated machine"},
				{"right", "power soft", "Soft"},
				{"right", "power status", "is off"},
				{"right", "power on", "Up/On"},
				{"right", "power off", "Down/Off"},
				{"wrong", "power on", "Unable to establish"},
			}
			for _, step := range steps {
				args := []string{"-I", "lanplus", "-C", suite, "-N", "30", "-H", address.Hostname(), "-p", address.Port(), "-U", "admin", "-P", step.password}
				out, err := exec.CommandContext(t.Context(), tool, append(args, strings.Fields(step.command)...)...).CombinedOutput()
				if !strings.Contains(string(out), step.want) {
					t.Errorf("%s: got %q (%v), want %q", step.command, out, err, step.want)
				}
			}
			if got, want := box.Actions(), []bmc.Action{bmc.SoftOff, bmc.PowerOn, bmc.HardOff}; !slices.Equal(got, want) {
				t.Errorf("actions = %v, want %v", got, want)
			}
			if server.Sessions() != 0 || server.Logins() != len(steps) {
				t.Errorf("%d sessions and %d logins, want 0 and %d", server.Sessions(), server.Logins(), len(steps))
			}
		})
	}
}
