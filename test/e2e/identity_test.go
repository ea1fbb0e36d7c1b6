package e2e

import (
	"fmt"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

const placeholderUUID = "00000000-0000-0000-0000-000000000000"

// crossed makes two hosts whose BMC addresses are swapped in the inventory.
func crossed(t *testing.T, spec lab.Spec) (s *site, named, wired *lab.Machine) {
	t.Helper()
	s = newSite(t, spec, spec)
	named, wired = s.Hosts[0], s.Hosts[1]
	s.ConfigureHost(named, fmt.Sprintf(`bmc: {address: %q}`, wired.BMC.Address()))
	s.ConfigureHost(wired, fmt.Sprintf(`bmc: {address: %q}`, named.BMC.Address()))
	return s, named, wired
}

func TestAnotherNodesBMCIsRefused(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, named, wired := crossed(t, lab.Spec{Protocol: protocol})

		wantRefused(t, s.do("off", named.Name, "--allow", "unverified"), named, wired.Node)
		s.run("check", named.Name).Want(1, wired.Node)
		s.wantOnlyReads()
		wantActions(t, named)
		wantActions(t, wired)
	})
}

func TestUUIDInTheInventorySettlesAMismatch(t *testing.T) {
	t.Parallel()
	reported := "4c4c4544-0042-3510-8052-b4c04f4e3732"
	s, n1 := single(t, lab.Spec{Initial: lab.Settings{ReportedUUID: &reported}})
	wantRefused(t, s.do("off", n1.Name), n1, "uuid: "+reported)

	s.ConfigureHost(n1, `bmc: {uuid: 11111111-2222-4333-8444-555555555555}`)
	wantRefused(t, s.do("off", n1.Name), n1, "uuid: "+reported)
	s.wantOnlyReads()

	s.ConfigureHost(n1, `bmc: {uuid: `+reported+`}`)
	s.run("off", n1.Name, "--yes", "--hard").Want(0)
	wantActions(t, n1, bmc.HardOff)
}

func TestUnverifiedHostGetsNoHardOffUnasked(t *testing.T) {
	t.Parallel()
	labtest.EachProtocol(t, func(t *testing.T, protocol lab.Protocol) {
		s, n1 := single(t, lab.Spec{Protocol: protocol, Initial: lab.Settings{ReportedUUID: new(placeholderUUID), IgnoreSoftOff: true}})

		s.run("check").Want(0, "unverified")
		for _, args := range [][]string{{"off", "--hard"}, {"off", "--hard-after=1s"}, {"fence"}} {
			wantRefused(t, s.do(append(args, n1.Name)...), n1, "--allow unverified")
		}
		s.wantOnlyReads()
		s.run("off", n1.Name, "--yes", "--power-timeout", "2s").Want(1)
		s.run("off", n1.Name, "--yes", "--hard", "--allow", "unverified").Want(0)
		wantActions(t, n1, bmc.SoftOff, bmc.HardOff)
	})
}

func TestIdentityNeverBlocksOn(t *testing.T) {
	t.Parallel()
	s, n1, wantAsBefore := down(t, lab.Spec{})
	n1.Set(func(settings *lab.Settings) { settings.ReportedUUID = new("9a1b7c52-6d0e-4f38-a2c4-0e5d8b3f7a61") })
	s.run("on", n1.Name, "--yes").Want(0)
	wantAsBefore()
}
