package redfish

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab/bmcsim"
	sim "github.com/nodepower/nodepower/internal/lab/redfishsim"
	"github.com/nodepower/nodepower/internal/testenv"
)

func TestARefusedLoginIsTriedOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare func(*rig)
		want    bmc.Kind
	}{
		"session":      {func(*rig) {}, bmc.LoginRefused},
		"basic":        {func(r *rig) { r.SetFaults(sim.NoSessions) }, bmc.LoginRefused},
		"400":          {func(r *rig) { r.on(postLogin, r.actThen(answer(400, ""))) }, bmc.LoginRefused},
		"403":          {func(r *rig) { r.on(postLogin, r.actThen(answer(403, ""))) }, bmc.NotPermitted},
		"cut short":    {func(r *rig) { r.on(postLogin, r.actThen(answer(401, "{", "Content-Length", "9"))) }, bmc.LoginRefused},
		"guarded root": {guardRoot, bmc.LoginRefused},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, bmc.On)
			c.prepare(r)
			r.config.Password = "wrong"
			errs := make([]error, 12)
			var group sync.WaitGroup
			for i := range errs {
				r.config.Insecure = i%2 == 0 // another connection, but the same account
				client := r.open()
				group.Go(func() {
					defer client.Close()
					_, errs[i] = client.State(t.Context())
				})
			}
			group.Wait()
			for _, err := range append(errs, stateError(t, r.open())) {
				wantError(t, err, c.want)
			}
			if r.Logins() != 1 {
				t.Errorf("%d logins", r.Logins())
			}
		})
	}
}

// guardRoot has the root demand a login, as every other path does.
func guardRoot(r *rig) {
	r.on(getRoot, func(w http.ResponseWriter, req *http.Request) {
		if _, given, _ := req.BasicAuth(); given != password {
			req.URL.Path = "/redfish/v1/Systems"
		}
		r.real.ServeHTTP(w, req)
	})
}

func TestBasicAuthenticationStandsInForSessions(t *testing.T) {
	t.Parallel()
	for _, prepare := range []func(*rig){
		guardRoot,
		func(r *rig) { r.on(postLogin, answer(405, "")) },
		func(r *rig) { r.on(postLogin, answer(200, "{}")) },
	} {
		r := newRig(t, bmc.On)
		prepare(r)
		switchTo(t, r.open(), bmc.HardOff, bmc.Off)
	}
}

func TestHostsOfOneBMCShareASession(t *testing.T) {
	t.Parallel()
	states := []bmc.State{bmc.On, bmc.Off}
	options := sim.Options{Faults: []sim.Fault{sim.FewSessions}}
	for i := 1; i < 20; i++ {
		options.Others = append(options.Others, bmcsim.NewBox(machineUUID, states[i%2]))
	}
	box := bmcsim.NewBox(machineUUID, bmc.On)
	r := startRig(t, box, box, options)
	var busy atomic.Int32
	full := make(chan struct{})
	release := sync.OnceFunc(func() { close(full) })
	inner := r.real
	r.real = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Auth-Token") != "" {
			if n := busy.Add(1); n > maxRequests {
				t.Errorf("%d requests at once", n)
			} else if n == maxRequests {
				release()
			}
			<-full
			busy.Add(-1)
		}
		inner.ServeHTTP(w, req)
	})
	var group sync.WaitGroup
	for i := range 20 {
		r.config.Address = r.AddressOf(i)
		c := r.open()
		group.Go(func() { wantState(t, c, states[i%2]) })
	}
	group.Wait()
	r.wantCount(postLogin, 1)
	r.wantCount(getRoot, 1+20) // the prefix of every GET
}

func TestAStatusTakesFourRequestsAndKeepsItsConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	var mu sync.Mutex
	connections := map[string]bool{}
	inner := r.real
	r.real = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		connections[req.RemoteAddr] = true
		inner.ServeHTTP(w, req)
	})
	r.config.Address = r.AddressOf(0)
	c := r.open()
	wantState(t, c, bmc.On)
	wantError(t, c.Close(), "")
	wantError(t, stateError(t, c), bmc.Rejected, "closed")
	r.wantCount("", 4)
	mu.Lock()
	defer mu.Unlock()
	if len(connections) == 4 { // net/http may pass one over on a loaded machine
		t.Error("every request took a connection of its own")
	}
}

func TestALoginInFlightAtACancellationIsLoggedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	ctx, cancel := context.WithCancel(t.Context())
	closing := make(chan struct{})
	r.on(postLogin, func(w http.ResponseWriter, req *http.Request) {
		cancel()
		<-closing
		r.real.ServeHTTP(w, req)
	})
	c := r.open()
	if _, err := c.State(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("State: %v", err)
	}
	closed := make(chan error)
	go func() { closed <- c.Close() }()
	testenv.Eventually(t, "Close has begun", func() bool {
		r.driver.mu.Lock()
		defer r.driver.mu.Unlock()
		return len(r.driver.sessions) == 0
	})
	close(closing)
	wantError(t, <-closed, "")
	if r.Logins() != 1 || r.Sessions() != 0 {
		t.Errorf("%d logins, %d sessions left", r.Logins(), r.Sessions())
	}
}

func TestALostLogoutIsRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	r.once("DELETE /redfish/v1/SessionService/Sessions/1", dropped)
	c := r.open()
	wantState(t, c, bmc.On)
	wantError(t, c.Close(), "")
	r.wantCount("DELETE", 2)
}

func TestA401LogsInAgainOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	r.on(getSystem, answer(401, ""))
	wantError(t, stateError(t, r.open()), bmc.Rejected, "role")
	r.wantCount(postLogin, 2)
}

func TestEveryStepOfAReadingOutlastsABusyBMC(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	r.once(getRoot, dropped)
	r.once(postLogin, answer(503, ""))
	r.once(getSystems, answer(429, ""))
	wantState(t, r.open(), bmc.On)
}

func TestRetryAfterHoldsAcrossReadings(t *testing.T) {
	t.Parallel()
	r := newRig(t, bmc.On)
	r.once(getSystem, answer(503, "", "Retry-After", "86400"))
	c := r.open()
	for range 3 {
		wantError(t, stateError(t, c), bmc.Busy)
	}
	r.wantCount(getSystem, 1)

	quietUntil := &c.(*client).quietUntil
	*quietUntil = quietUntil.Add(-maxQuiet)
	wantState(t, c, bmc.On)
}
