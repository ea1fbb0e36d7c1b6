package ipmi

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmcsim"
	"github.com/nodepower/nodepower/internal/lab/ipmisim"
	"github.com/nodepower/nodepower/internal/testenv"
)

const (
	machineID = "4c4c4544-0042-4510-8052-b4c04f4d3732"
	password  = "20-bytes-of-s3cret!!"

	// patient outlasts a loaded machine. brief is for a call that is meant to
	// run out of time.
	patient = time.Minute
	brief   = 300 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a driver and a simulated BMC. Its test fails if a session stays open.
type rig struct {
	*ipmisim.Server
	t      *testing.T
	box    *bmcsim.Box
	driver bmc.Driver
	config bmc.Config
}

func newRig(t *testing.T, faults ...ipmisim.Fault) *rig {
	t.Helper()
	return newRigIn(t, bmc.On, faults...)
}

func newRigIn(t *testing.T, state bmc.State, faults ...ipmisim.Fault) *rig {
	t.Helper()
	box := bmcsim.NewBox(machineID, state)
	server, err := ipmisim.Start(box, ipmisim.Options{Username: "admin", Password: password, Faults: faults})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	t.Cleanup(func() {
		testenv.Eventually(t, "no session is open", func() bool { return server.Sessions() == 0 })
	})
	config := bmc.Config{Address: server.Address(), Username: "admin", Password: password, Timeout: patient}
	return &rig{Server: server, t: t, box: box, driver: NewDriver(), config: config}
}

func (r *rig) open() bmc.Client { return open(r.t, r.driver, r.config) }

// hurried returns a client with a brief timeout, on a session that is up.
func (r *rig) hurried() bmc.Client {
	wantState(r.t, r.open(), r.box.Power())
	config := r.config
	config.Timeout = brief
	return open(r.t, r.driver, config)
}

func (r *rig) wantActions(want ...bmc.Action) {
	r.t.Helper()
	if got := r.box.Actions(); !slices.Equal(got, want) {
		r.t.Errorf("the machine got %v, want %v", got, want)
	}
}

func (r *rig) wantLogins(want int) {
	r.t.Helper()
	if got := r.Logins(); got != want {
		r.t.Errorf("%d logins, want %d", got, want)
	}
}

func open(t *testing.T, d bmc.Driver, config bmc.Config) bmc.Client {
	t.Helper()
	c, err := d.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func wantState(t *testing.T, c bmc.Client, want bmc.State) {
	t.Helper()
	if got, err := c.State(t.Context()); got != want || err != nil {
		t.Fatalf("State = %v, %v; want %v", got, err, want)
	}
}

// wantError checks an error's kind, and that it gives this advice.
func wantError(t *testing.T, err error, kind bmc.Kind, advice string) {
	t.Helper()
	var typed *bmc.Error
	if !errors.As(err, &typed) || typed.Kind != kind || !strings.Contains(typed.Message, advice) || strings.Contains(typed.Message, password) {
		t.Errorf("got %#v, want %s with %q and no password", err, kind, advice)
	}
}

// reached repeats a hurried call while it finds the BMC unreachable, as it may
// on a loaded machine.
func reached(t *testing.T, call func() error) (err error) {
	t.Helper()
	testenv.Eventually(t, "the BMC is reached", func() bool {
		err = call()
		return !errors.Is(err, bmc.Unreachable)
	})
	return err
}

func stateError(t *testing.T, c bmc.Client) error {
	t.Helper()
	state, err := c.State(t.Context())
	if err != nil && state != bmc.Unknown {
		t.Errorf("State = %v beside an error", state)
	}
	return err
}
