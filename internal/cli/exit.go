package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodepower/nodepower/internal/plan"
	"github.com/nodepower/nodepower/internal/run"
	"github.com/nodepower/nodepower/inventory"
)

const (
	exitOK      = 0
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
	exitNotNow  = 4
	// exitSignal is added to the signal's number, as shells do.
	exitSignal = 128
)

// usageError is a command line, or a file that it names, that cannot work.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var errDeclined = errors.New("not confirmed, so nothing was changed")

// exitCode is the one place where results become an exit code.
func exitCode(ctx context.Context, hosts []run.Outcome, err error) int {
	if s, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		return exitSignal + int(s.signal)
	}
	has := map[plan.Result]bool{}
	for _, o := range hosts {
		has[o.Result] = true
	}
	_, badUsage := errors.AsType[usageError](err)
	_, badInventory := errors.AsType[*inventory.Error](err)
	declined := errors.Is(err, errDeclined)
	switch {
	case badUsage || badInventory:
		return exitUsage
	case err != nil && !declined, has[plan.Failed], has[plan.Refused] && has[plan.Done]:
		return exitFailed
	case declined || has[plan.Refused]:
		return exitRefused
	case has[plan.Deferred]:
		return exitNotNow
	}
	return exitOK
}

type signalError struct{ signal syscall.Signal }

func (s signalError) Error() string {
	return "stopped by " + map[syscall.Signal]string{syscall.SIGINT: "SIGINT", syscall.SIGTERM: "SIGTERM", syscall.SIGHUP: "SIGHUP"}[s.signal]
}

func (signalError) Unwrap() error { return context.Canceled }

// watchSignals returns a context that the first signal ends, so that the command
// can clean up. A second Ctrl-C ends the process at once.
func watchSignals(stderr io.Writer) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 4)
	// A closed pipe on stdout must not stop a sequence half way.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for received := range signals {
			s, _ := received.(syscall.Signal)
			switch {
			case s == syscall.SIGPIPE:
			case ctx.Err() == nil:
				cancel(signalError{s})
			case s == syscall.SIGINT:
				fmt.Fprintln(stderr, "nodepower: stopped without cleaning up; `nodepower status` shows where things stand")
				os.Exit(exitSignal + int(s))
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel(nil)
	}
}
