package run

import (
	"context"
	"errors"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// How long a call to the API server is tried.
const (
	// patient outlasts a restart of the API server.
	patient = time.Minute
	// brief is for what must not hold up, or cannot change, a power request.
	brief = 5 * time.Second
)

// passing reports whether waiting may cure err.
func passing(err error) bool {
	if kind, ok := errors.AsType[bmc.Kind](err); ok {
		return !bmc.Final(kind) && kind != bmc.Rejected
	}
	return errors.Is(err, cluster.ErrUnreachable)
}

// pause waits for d, or returns the reason why ctx ended.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func backOff(d time.Duration) time.Duration {
	return min(max(d*5/4, 100*time.Millisecond), 2*time.Second)
}

// retry calls f until it succeeds, fails for good, or has been tried for limit.
func retry(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	tries, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for wait := backOff(0); ; wait = backOff(wait) {
		err := f(tries)
		if err == nil || tries.Err() == nil && !passing(err) {
			return err
		}
		if passing(err) {
			last = err
		}
		if pause(tries, wait) == nil {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if last == nil {
			return cluster.ErrUnreachable
		}
		return last
	}
}

// afterwards returns a context for cleaning up, which a signal does not end.
func afterwards(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// until calls look until there is nothing left to wait for. look names what it
// waits for also beside an error; errors that may pass are waited out.
func (h *host) until(ctx context.Context, limit time.Duration, code plan.Code, look func(context.Context) (waiting string, err error)) error {
	polls, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last string
	for wait := backOff(0); ; wait = backOff(wait) {
		waiting, err := look(polls)
		switch {
		case err == nil && waiting == "":
			return nil
		case polls.Err() != nil && last != "":
		case err == nil || polls.Err() != nil:
			last = waiting
		case passing(err):
			last = waiting + " (" + err.Error() + ")"
		default:
			return err
		}
		h.emit(Waiting, last)
		if pause(polls, wait) == nil {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return plan.Problemf(code, "gave up after %s waiting for %s", phrase.Duration(limit), last)
	}
}
