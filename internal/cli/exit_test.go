package cli

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/nodepower/nodepower/internal/plan"
	"github.com/nodepower/nodepower/internal/run"
	"github.com/nodepower/nodepower/inventory"
)

func TestExitCode(t *testing.T) {
	for _, c := range []struct {
		results string
		err     error
		signal  syscall.Signal
		want    int
	}{
		{"done unchanged skipped planned", nil, 0, 0},
		{"done deferred", nil, 0, 4},
		{"refused deferred", nil, 0, 3},
		{"refused unchanged skipped planned", nil, 0, 3},
		{"skipped", errDeclined, 0, 3},
		{"refused done", nil, 0, 1},
		{"failed refused deferred", nil, 0, 1},
		{"done", errors.New("a hook around the run failed"), 0, 1},
		{"failed", usagef("no"), 0, 2},
		{"", errors.Join(&inventory.Error{}), 0, 2},
		{"failed", usagef("no"), syscall.SIGINT, 130},
		{"done", nil, syscall.SIGTERM, 143},
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		if c.signal != 0 {
			cancel(signalError{c.signal})
		}
		var hosts []run.Outcome
		for result := range strings.FieldsSeq(c.results) {
			hosts = append(hosts, run.Outcome{Result: plan.Result(result)})
		}
		if got := exitCode(ctx, hosts, c.err); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
		cancel(nil)
	}
}
