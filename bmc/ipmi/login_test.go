package ipmi

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmcsim"
	"github.com/nodepower/nodepower/internal/lab/ipmisim"
)

func TestSuiteChoice(t *testing.T) {
	t.Parallel()
	asked := regexp.MustCompile(`Open Session, cipher suite (\d+)`)
	for _, c := range []struct {
		fault ipmisim.Fault
		suite *int
		tried string
		works bool
	}{
		{"", nil, "17", true},
		{ipmisim.OnlySuite3, nil, "17 3", true},
		{ipmisim.IgnoresSuite17, nil, "17 3", true},
		{ipmisim.OnlyUnencrypted, nil, "17 3", false},
		{ipmisim.DropsEncryption, nil, "17 3", false},
		{"", new(3), "3", true},
		{ipmisim.OnlySuite3, new(17), "17", false},
		{ipmisim.OnlyUnencrypted, new(16), "16", true},
		{ipmisim.OnlyUnencrypted, new(15), "15", true},
	} {
		t.Run(fmt.Sprint(c.fault, " ", c.tried), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.fault)
			var tried []string
			r.config.CipherSuite = c.suite
			r.config.Trace = func(line string) {
				if m := asked.FindStringSubmatch(line); m != nil && !slices.Contains(tried, m[1]) {
					tried = append(tried, m[1])
				}
			}
			if c.works {
				wantState(t, r.open(), bmc.On)
				r.wantLogins(1)
			} else {
				wantError(t, stateError(t, r.open()), bmc.NotPermitted, "bmc.cipherSuite")
				r.wantLogins(0)
			}
			if got := strings.Join(tried, " "); got != c.tried {
				t.Errorf("tried the suites %s, want %s", got, c.tried)
			}
		})
	}
}

func TestRefusedLoginIsTriedOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault              ipmisim.Fault
		username, password string
		kind               bmc.Kind
		advice             string
	}{
		"password":  {"", "admin", "wrong", bmc.LoginRefused, "wrong password"},
		"name":      {"", "root", password, bmc.LoginRefused, "correct the credentials"},
		"privilege": {ipmisim.OperatorOnly, "admin", password, bmc.NotPermitted, "?privilegelevel=OPERATOR"},
		"BMC key":   {ipmisim.BMCKey, "admin", password, bmc.LoginRefused, "Kg"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.fault)
			r.config.Username, r.config.Password = c.username, c.password
			for range 2 {
				client := r.open()
				wantError(t, stateError(t, client), c.kind, c.advice)
				wantError(t, client.Request(t.Context(), bmc.HardOff), c.kind, c.advice)
				_ = client.Close()
			}
			r.wantLogins(1)
			r.wantActions()
			if c.fault == ipmisim.BMCKey {
				r.ExpireSessions() // Without the key there is no logging out.
			}
		})
	}
}

func TestOnlyIPMI15(t *testing.T) {
	t.Parallel()
	wantError(t, stateError(t, newRig(t, ipmisim.OnlyIPMI15).open()), bmc.NotPermitted, "enable IPMI 2.0")
}

func TestFullBMCIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, ipmisim.NoFreeSession)
	c := r.open()
	wantError(t, stateError(t, c), bmc.Busy, "no room")
	r.SetFaults()
	wantState(t, c, bmc.On)
}

func TestOperatorSwitchesPower(t *testing.T) {
	t.Parallel()
	r := newRig(t, ipmisim.OperatorOnly)
	r.config.Address += "?privilegelevel=OPERATOR"
	if err := r.open().Request(t.Context(), bmc.SoftOff); err != nil {
		t.Error(err)
	}
	r.wantActions(bmc.SoftOff)
}

func TestUserOnlyReads(t *testing.T) {
	t.Parallel()
	r := newRig(t, ipmisim.ReadOnly)
	r.config.Address += "?privilegelevel=USER"
	c := r.open()
	wantState(t, c, bmc.On)
	_, err := c.Describe(t.Context())
	wantError(t, err, bmc.NotPermitted, "OPERATOR")
	wantError(t, c.Request(t.Context(), bmc.SoftOff), bmc.NotPermitted, "OPERATOR")
	r.wantActions()
}

func TestOpenRefusesWhatIPMICannotCarry(t *testing.T) {
	t.Parallel()
	for advice, config := range map[string]bmc.Config{
		"20 bytes":        {Address: "127.0.0.1", Password: password + "!"},
		"16 bytes":        {Address: "127.0.0.1", Username: strings.Repeat("é", 9)},
		"bmc.cipherSuite": {Address: "127.0.0.1", CipherSuite: new(4)},
		"ipmi://":         {Address: "redfish://127.0.0.1"},
		"empty":           {}, // never this machine's own BMC
	} {
		if _, err := NewDriver().Open(config); err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), password) {
			t.Errorf("got %v, want %q and no password", err, advice)
		}
	}
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	server, err := ipmisim.Start(bmcsim.NewBox(machineID, bmc.On), ipmisim.Options{Username: "admin", Password: password, IPv6: true})
	if err != nil {
		t.Skipf("no IPv6 loopback: %v", err)
	}
	t.Cleanup(server.Close)
	for _, address := range []string{server.Address(), strings.TrimPrefix(server.Address(), "ipmi://")} {
		wantState(t, open(t, NewDriver(), bmc.Config{Address: address, Username: "admin", Password: password, Timeout: patient}), bmc.On)
	}
}

// The rig's cleanup finds a session that is left behind.
func TestCancelledAtEachStepOfALogin(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"Capabilities", "Open Session", "RAKP 1", "RAKP 3", "Privilege"} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r.config.Trace = func(line string) {
				if strings.Contains(line, step) {
					cancel()
				}
			}
			if err := r.open().Request(ctx, bmc.HardOff); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error", err)
			}
			r.wantActions()
		})
	}
}

func TestClosedClientStaysLoggedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.open()
	_ = c.Close()
	wantError(t, stateError(t, c), bmc.Unreachable, "closed")
	r.wantLogins(0)
}

func TestTraceHoldsNothingOfTheLogin(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var lines []string
	r.config.Trace = func(line string) { lines = append(lines, line) }
	wantState(t, r.open(), bmc.On)
	plain := regexp.MustCompile(`^IPMI \S+ RAKP (1, as ADMINISTRATOR|3): ok \(\d+ sent, \S+\)$`)
	if n := len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !plain.MatchString(line) })); n != 2 {
		t.Errorf("want two bare lines for the login, got %q", lines)
	}
}
