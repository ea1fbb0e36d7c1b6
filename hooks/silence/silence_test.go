package silence_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/hooks/silence"
	"github.com/nodepower/nodepower/internal/lab/alertmanager"
)

// record stands for a host and what is kept about it.
type record struct {
	host  hooks.Host
	state string
}

func newRecord(name string) *record {
	return &record{host: hooks.Host{Name: name, Node: name + ".example.net"}}
}

func (r *record) run(ctx context.Context, o silence.Options, stage hooks.Stage) (hooks.Result, error) {
	return silence.New(o).Run(ctx, hooks.Call{
		Stage: stage, Host: r.host, Action: "off", Reason: "new DIMM", By: "root@admin1", State: r.state,
		Keep: func(_ context.Context, state string) error { r.state = state; return nil },
	})
}

// step runs a stage, and returns the silences, of which there must be so many.
func (r *record) step(t *testing.T, am *alertmanager.Server, o silence.Options, stage hooks.Stage, want int) []alertmanager.Silence {
	t.Helper()
	if _, err := r.run(t.Context(), o, stage); err != nil {
		t.Fatalf("%s: %v", stage, err)
	}
	live := am.Silences(t)
	if len(live) != want {
		t.Fatalf("after %s: %+v, want %d silences", stage, live, want)
	}
	return live
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func proxy(t *testing.T, am *alertmanager.Server) *httputil.ReverseProxy {
	target, err := url.Parse(am.URL)
	if err != nil {
		t.Fatal(err)
	}
	return httputil.NewSingleHostReverseProxy(target)
}

func TestAgainstAlertmanager(t *testing.T) {
	t.Parallel()
	am := alertmanager.Start(t)
	o := silence.Options{URL: am.URL + "/", Duration: time.Hour, Timeout: time.Minute}

	t.Run("made, extended and expired", func(t *testing.T) {
		r := newRecord("n1")
		r.step(t, am, o, hooks.Check, 0)
		first := r.step(t, am, o, hooks.PreOff, 1)[0]
		if first.ID != r.state || first.Status.State != "active" || first.CreatedBy != "root@admin1" || first.Comment != "new DIMM [nodepower silence n1]" ||
			!slices.Equal(first.Matchers, []alertmanager.Matcher{{Name: "node", Value: "n1.example.net", IsEqual: true}}) ||
			first.EndsAt.Sub(first.StartsAt) > time.Hour {
			t.Errorf("silence = %+v, kept %q", first, r.state)
		}
		longer := o
		longer.Duration = 3 * time.Hour
		for _, o := range []silence.Options{longer, o} {
			if got := r.step(t, am, o, hooks.PreOff, 1)[0]; got.ID != first.ID || got.EndsAt.Sub(first.EndsAt) < 2*time.Hour {
				t.Errorf("with %v: %+v, want it to have the longer end", o.Duration, got)
			}
		}
		r.step(t, am, o, hooks.PostOff, 1)
		r.step(t, am, o, hooks.PreOn, 1)
		r.step(t, am, o, hooks.PostOn, 0)
		r.step(t, am, o, hooks.PostOn, 0)
		if got := r.step(t, am, o, hooks.PreOff, 1)[0]; got.ID == first.ID || got.ID != r.state {
			t.Errorf("after the first expired: %+v, kept %q", got, r.state)
		}
		r.step(t, am, o, hooks.Undo, 0)
		r.state = "00000000-0000-4000-8000-000000000000"
		r.step(t, am, o, hooks.Undo, 0)
	})

	t.Run("the reply is lost", func(t *testing.T) {
		r, lossy, real := newRecord("n1"), o, proxy(t, am)
		lossy.URL = serve(t, func(w http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodPost {
				real.ServeHTTP(httptest.NewRecorder(), request)
				panic(http.ErrAbortHandler)
			}
			real.ServeHTTP(w, request)
		})
		lose := func() {
			r.state = ""
			if _, err := r.run(t.Context(), lossy, hooks.PreOff); err == nil || len(am.Silences(t)) != 1 {
				t.Fatalf("error = %v with %+v", err, am.Silences(t))
			}
		}
		lose()
		r.step(t, am, o, hooks.Undo, 0)
		lose()
		if got := r.step(t, am, o, hooks.PreOff, 1)[0]; got.ID != r.state {
			t.Errorf("kept %q, want %q", r.state, got.ID)
		}
		r.step(t, am, o, hooks.PostOn, 0)
	})

	t.Run("the matchers change", func(t *testing.T) {
		r, changed := &record{host: hooks.Host{Name: "backup"}}, o
		changed.Matchers = map[string]string{"instance": "{node}:9100", "host": "{name}"}
		r.step(t, am, o, hooks.PreOff, 1)
		want := []alertmanager.Matcher{{Name: "host", Value: "backup", IsEqual: true}, {Name: "instance", Value: "backup:9100", IsEqual: true}}
		if got := r.step(t, am, changed, hooks.PreOff, 1)[0]; !slices.Equal(got.Matchers, want) {
			t.Errorf("matchers = %+v", got.Matchers)
		}
		r.step(t, am, o, hooks.PostOn, 0)
	})

	t.Run("other silences stay", func(t *testing.T) {
		shared := o
		shared.Matchers = map[string]string{"alertname": "CephDegraded"}
		a, b, namesake := newRecord("n1"), newRecord("n11"), newRecord("n1")
		a.step(t, am, shared, hooks.PreOff, 1)
		b.step(t, am, shared, hooks.PreOff, 2)
		namesake.step(t, am, o, hooks.PreOff, 3)
		a.step(t, am, shared, hooks.PostOn, 2)
		b.step(t, am, shared, hooks.PostOn, 1)
		namesake.step(t, am, o, hooks.PostOn, 0)
	})

	t.Run("behind a login, a path and a slow clock", func(t *testing.T) {
		r, behind, real := newRecord("n1"), o, proxy(t, am)
		real.ModifyResponse = func(response *http.Response) error {
			response.Header.Set("Date", time.Now().Add(-30*time.Minute).UTC().Format(http.TimeFormat))
			return nil
		}
		behind.URL = strings.Replace(serve(t, func(w http.ResponseWriter, request *http.Request) {
			if user, password, _ := request.BasicAuth(); user != "ops" || password != "p@ss" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			http.StripPrefix("/am", real).ServeHTTP(w, request)
		}), "//", "//ops:p%40ss@", 1) + "/am"
		if got := r.step(t, am, behind, hooks.PreOff, 1)[0]; time.Until(got.EndsAt) > 30*time.Minute {
			t.Errorf("it ends at %v, not by the server's clock", got.EndsAt)
		}
		r.step(t, am, behind, hooks.PostOn, 0)
	})

	t.Run("refusals", func(t *testing.T) {
		bad := o
		bad.Matchers = map[string]string{"node": ""}
		_, err := newRecord("n1").run(t.Context(), bad, hooks.PreOff)
		wantFailure(t, err, "check the hook's matchers")
		_, err = new(record).run(t.Context(), o, hooks.PreOff)
		wantFailure(t, err, "runs once for all hosts")
	})
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	got, ok := errors.AsType[*hooks.Error](err)
	if !ok || got.Code != "silence-failed" || !strings.Contains(got.Message, text) || strings.Contains(got.Message, "secret") {
		t.Errorf("error = %#v, want one with %q and no credentials", err, text)
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for want, o := range map[string]silence.Options{
		"denied access":               {URL: answer(http.StatusUnauthorized, "secret")},
		"HTTP 302":                    {URL: answer(http.StatusFound, "")},
		"HTTP 404":                    {URL: answer(http.StatusNotFound, "")},
		"HTTP 503":                    {URL: answer(http.StatusServiceUnavailable, "")},
		"not answer as Alertmanager":  {URL: answer(http.StatusOK, "<html>")},
		"cannot be reached":           {URL: serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })},
		"did not answer within 100ms": {URL: silent, Timeout: 100 * time.Millisecond},
		"must look like":              {URL: "http://127.0.0.1:port"},
	} {
		o.URL = strings.Replace(o.URL, "//", "//secret-user:secret@", 1) + "?token=secret"
		_, err := newRecord("n1").run(t.Context(), o, hooks.Check)
		wantFailure(t, err, want)
		o.Optional = true
		if result, err := newRecord("n1").run(t.Context(), o, hooks.PreOff); err != nil || len(result.Warnings) != 1 {
			t.Errorf("%s, optional: %q, %v; want a warning", want, result.Warnings, err)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := newRecord("n1").run(ctx, silence.Options{URL: silent, Optional: true}, hooks.PreOff); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the cancellation even from an optional hook", err)
	}
}
