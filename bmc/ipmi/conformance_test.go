package ipmi

import (
	"fmt"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmctest"
	"github.com/nodepower/nodepower/internal/lab/ipmisim"
	"github.com/nodepower/nodepower/internal/lab/openipmi"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]ipmisim.Fault{
		"sound": nil,
		"noisy": {ipmisim.OnlySuite3, ipmisim.RepeatedReplies, ipmisim.DamagedReplies},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bmctest.Run(t, func(t *testing.T, initial bmc.State) bmctest.Rig {
				r := newRigIn(t, initial, faults...)
				return bmctest.Rig{Driver: r.driver, Config: r.config, Machine: r.box, Sessions: r.Sessions, Actions: r.box.Actions}
			})
		})
	}
}

func openIPMIConfig(b *openipmi.BMC) bmc.Config {
	return bmc.Config{Address: b.Address(), Username: openipmi.Username, Password: openipmi.Password, Timeout: patient}
}

func TestOpenIPMIConformance(t *testing.T) {
	t.Parallel()
	bmctest.Run(t, func(t *testing.T, initial bmc.State) bmctest.Rig {
		b := openipmi.Start(t, initial)
		return bmctest.Rig{Driver: NewDriver(), Config: openIPMIConfig(b), Machine: b, Sessions: b.Sessions, Actions: b.Actions}
	})
}

func TestOpenIPMISuites(t *testing.T) {
	t.Parallel()
	b := openipmi.Start(t, bmc.On)
	for _, suite := range knownSuites {
		t.Run(fmt.Sprint(suite), func(t *testing.T) {
			config := openIPMIConfig(b)
			config.CipherSuite = &suite
			c := open(t, NewDriver(), config)
			if suite < 15 {
				wantState(t, c, bmc.On)
			} else {
				wantError(t, stateError(t, c), bmc.NotPermitted, "bmc.cipherSuite")
			}
		})
	}
}

func TestOpenIPMIAccounts(t *testing.T) {
	t.Parallel()
	b := openipmi.Start(t, bmc.On)
	config := openIPMIConfig(b)
	config.Username = "nobody"
	wantError(t, stateError(t, open(t, NewDriver(), config)), bmc.LoginRefused, "correct the credentials")

	config.Username = openipmi.Username
	config.Address = b.Address() + "?privilegelevel=USER"
	c := open(t, NewDriver(), config)
	wantError(t, c.Request(t.Context(), bmc.SoftOff), bmc.NotPermitted, "OPERATOR")
	_ = c.Close()

	config.Address = b.Address() + "?privilegelevel=OPERATOR"
	c = open(t, NewDriver(), config)
	if err := c.Request(t.Context(), bmc.SoftOff); err != nil || b.Power() != bmc.Off {
		t.Errorf("an operator's soft off gave %v, and the machine is %v", err, b.Power())
	}
	if _ = c.Close(); b.Sessions() != 0 {
		t.Error("a session is left open")
	}
}

func TestOpenIPMILongSession(t *testing.T) {
	t.Parallel()
	b := openipmi.Start(t, bmc.On)
	c := open(t, NewDriver(), openIPMIConfig(b))
	for range requestNumbers + 1 {
		wantState(t, c, bmc.On)
	}
	if got := b.Sessions(); got != 1 {
		t.Errorf("%d sessions, want 1", got)
	}
}
