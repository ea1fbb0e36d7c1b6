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

// pulse follows a kubelet's Lease. It compares readings with each other and
// never with this machine's clock.
type pulse struct {
	read     bool
	renewed  time.Time
	renewals int
	// first and latest are when renewals were seen.
	first, latest time.Time
}

func (p *pulse) observe(beat cluster.Heartbeat) {
	if p.read && !beat.Renewed.Equal(p.renewed) {
		p.renewals++
		if p.latest = time.Now(); p.renewals == 1 {
			p.first = p.latest
		}
	}
	p.read, p.renewed = true, beat.Renewed
}

// life reads the node afresh, and says what it has shown since p began. A
// machine with no node to ask is taken at its BMC's word.
func (h *host) life(ctx context.Context, p *pulse) (plan.Life, error) {
	if h.standalone() || h.detached {
		return plan.Life{BootID: h.node.BootID, Alive: true}, nil
	}
	beat, err := h.Site.Signs.Heartbeat(ctx, h.Host.Node)
	if err != nil {
		return plan.Life{}, err
	}
	p.observe(beat)
	node, err := h.Site.Nodes.Get(ctx, h.Host.Node)
	if err != nil {
		return plan.Life{}, err
	}
	h.node = node
	// A new kubelet may renew once before it reports its boot ID.
	return plan.Life{BootID: node.BootID, Alive: p.renewals >= 2, AliveFor: p.latest.Sub(p.first)}, nil
}

// pacer keeps the least time between power-ons.
type pacer struct {
	gap time.Duration
	// turn holds the time of the last power-on while nobody has the turn.
	turn chan time.Time
}

func newPacer(gap time.Duration) pacer {
	p := pacer{gap, make(chan time.Time, 1)}
	p.turn <- time.Time{}
	return p
}

// await returns when it is the caller's turn, which lasts until it calls done.
func (p pacer) await(ctx context.Context) (done func(), err error) {
	if p.gap == 0 {
		return func() {}, nil
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case last := <-p.turn:
		if err := pause(ctx, time.Until(last.Add(p.gap))); err != nil {
			p.turn <- last
			return nil, err
		}
		return func() { p.turn <- time.Now() }, nil
	}
}
