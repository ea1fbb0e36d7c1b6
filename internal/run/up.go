package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/phrase"
	"github.com/nodepower/nodepower/internal/plan"
)

// lingering is how long hosts that are back wait for the rest of their stage. It
// lets pods spread over all nodes, without one dead host holding up a cluster.
const lingering = 2 * time.Minute

// up starts a whole cluster with nothing but the inventory to go by, and learns
// the rest from the records once the API server answers.
func (r *Runner) up(ctx context.Context, hosts []*host) error {
	r.readSites(ctx, hosts)
	readBMCs(ctx, hosts, (*host).readPower)
	dark := hosts[0].facts.Site.Err != nil
	blackout := plan.Blackout(factsOf(hosts), dark)
	planner := func(req plan.Request, f plan.Facts) plan.Decision { return plan.Up(req, f, blackout) }
	r.decide(hosts, plan.Each(planner))
	stages := r.stagesUp(hosts)
	if dark && plan.Planes(r.Request, factsOf(hosts)) == nil {
		r.Emit(Event{Kind: Alerted, Text: "the inventory marks no control plane (label role: control-plane), so every host is started, also any that was off before"})
	}
	set, err := r.approve(ctx, hosts, true)
	if err != nil || r.Request.DryRun {
		return err
	} else if len(set) == 0 {
		return r.around(hosts).close(ctx)
	}
	if err := r.around(nil).run(ctx, hooks.PreOn); err != nil {
		return err
	}

	if dark {
		r.noteStage(0, stages)
		if err := r.startControlPlane(ctx, hosts, unfinished(stages[0])); err != nil {
			each(unfinished(hosts), func(h *host) { h.conclude(ctx, err) })
			return nil
		}
		blackout, stages = plan.Blackout(factsOf(hosts), dark), r.stagesUp(hosts)
	}

	var finishing sync.WaitGroup
	open := make(chan struct{})
	for i, stage := range stages {
		if i > 0 || !dark {
			r.noteStage(i, stages)
		}
		stage = unfinished(stage)
		r.pacer.expect(filter(stage, (*host).isOff))
		back := make(chan bool, len(stage))
		for _, h := range stage {
			finishing.Go(func() { h.concludeUnlessFinished(ctx, h.rejoin(ctx, planner, back, open)) })
		}
		awaitStage(back, len(stage))
	}
	close(open)
	finishing.Wait()

	r.reportCSRs(ctx, hosts[0].Site)
	around := r.around(hosts)
	around.due = true
	return around.close(ctx)
}

func (r *Runner) stagesUp(hosts []*host) [][]*host {
	stages := r.stages(hosts)
	slices.Reverse(stages)
	for _, h := range hosts {
		h.stage = len(stages) + 1 - h.stage
	}
	return stages
}

// startControlPlane powers on the first stage, and returns once the API server
// answers and every host's node is read. BMCs that are slow to start are tried
// for as long as it does not.
func (r *Runner) startControlPlane(ctx context.Context, hosts, first []*host) error {
	site, limit := hosts[0].Site, hosts[0].Host.Power.ReadyTimeout
	waits, giveUp := context.WithCancelCause(ctx)
	var starting sync.WaitGroup
	startedLate := make(chan struct{}, len(first))
	r.pacer.expect(filter(first, (*host).isOff))
	starting.Go(func() {
		each(first, func(h *host) {
			h.begin()
			if err := h.startForCluster(waits); err != nil && waits.Err() == nil {
				h.conclude(ctx, err)
			} else if err == nil && !h.woken {
				starting.Go(func() { h.startOnceOff(waits, startedLate) })
			}
		})
		if len(first) > 0 && len(unfinished(first)) == 0 {
			giveUp(plan.Problemf(plan.NotAttempted, "no control plane could be started"))
		}
		for waits.Err() == nil {
			select {
			case <-startedLate:
			case <-waits.Done():
			case <-time.After(limit):
				giveUp(plan.Problemf(plan.ReadyTimeout, "cluster %s did not answer within %s of its control plane's start", site.Name, phrase.Duration(limit)))
			}
		}
	})
	// A starting API server may also refuse for a moment, until it has read its RBAC.
	var err error
	for wait := backOff(0); err == nil; wait = backOff(wait) {
		_, down := site.Nodes.List(waits)
		if down == nil {
			break
		}
		if err = pause(waits, wait); err != nil && ctx.Err() == nil && !errors.Is(down, context.Canceled) {
			err = fmt.Errorf("%w (%s)", err, down.Error())
		}
	}
	giveUp(nil)
	starting.Wait()
	if err != nil {
		return err
	}
	return retry(ctx, patient, func(ctx context.Context) error {
		r.readSites(ctx, hosts)
		return hosts[0].facts.Site.Err
	})
}

func (h *host) startForCluster(ctx context.Context) error {
	err := h.start(ctx)
	if err == nil {
		h.step("wait-cluster")
		h.emit(Waiting, "the API server")
	}
	return err
}

// startOnceOff watches a host that was found on, as it may be on its way off.
func (h *host) startOnceOff(ctx context.Context, started chan<- struct{}) {
	for state := bmc.On; state != bmc.Off; {
		if pause(ctx, 2*time.Second) != nil {
			return
		}
		// A reading that fails is Unknown, and is made again.
		state, _ = h.read(ctx)
	}
	started <- struct{}{}
	h.facts.Power = bmc.Off
	h.adopt(plan.On(*h.req, h.facts))
	if err := h.startForCluster(ctx); err != nil && ctx.Err() == nil {
		h.warn("it went off, and could not be started: %v", err)
	}
}

// awaitStage waits for n hosts to report, but only so long after the latest that
// reported success.
func awaitStage(reports <-chan bool, n int) {
	var enough <-chan time.Time
	for range n {
		select {
		case ok := <-reports:
			if ok {
				enough = time.After(lingering)
			}
		case <-enough:
			return
		}
	}
}

// rejoin brings one host back. It reports to back once its node is Ready, and is
// uncordoned only when open is closed.
func (h *host) rejoin(ctx context.Context, planner func(plan.Request, plan.Facts) plan.Decision, back chan<- bool, open <-chan struct{}) error {
	report := sync.OnceFunc(func() { back <- h.node.Ready && h.power == bmc.On })
	defer report()

	if h.woken {
		// It is planned as it was found.
		h.facts.Power, h.facts.BMCErr = bmc.Off, nil
	}
	if h.adopt(planner(*h.req, h.facts)); h.plan.Result != plan.Planned {
		if h.woken {
			h.warn("it was started before its record could be read, and is on")
		}
		h.finish(ctx, h.plan.Result, h.plan.Problems...)
		return nil
	}
	if err := h.lockForOn(ctx, planner); err != nil || h.finished {
		return err
	}
	if !h.plan.Has(plan.AwaitNode) {
		return h.stayOff(ctx)
	}

	if h.blind {
		// Its preOn hooks have run, but its power-on may have been cut short.
		h.plan.Steps = slices.DeleteFunc(h.plan.Steps, func(s plan.Step) bool { return s == plan.PreOn })
		if err := h.markOnRequested(ctx, patient); err != nil {
			return err
		}
	}
	if err := h.start(ctx); err != nil {
		return err
	}
	if err := h.awaitNode(ctx, time.Now().Add(h.Host.Power.ReadyTimeout)); err != nil {
		return err
	}
	report()
	if h.record != nil && h.record.Outage != nil && h.record.Outage.Held {
		h.warn("it was in maintenance before the outage, and stays cordoned until `nodepower on %s`", h.Host.Name)
		return h.save(ctx, patient, func(n *cluster.Node, r *cluster.Record) {
			n.RemoveTaint(cluster.OutOfService)
			r.Phase, r.Kept, r.Outage = cluster.Drained, true, nil
		})
	}

	h.emit(Waiting, "the other hosts")
	select {
	case <-open:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// DaemonSets and gates may need pods that have nowhere to run until now.
	if err := h.uncordon(ctx); err != nil {
		return err
	}
	if err := h.awaitDaemons(ctx, time.Now().Add(h.Host.Power.ReadyTimeout)); err != nil {
		return err
	}
	return h.close(ctx)
}

// stayOff returns a worker that was off before the outage to how it was. If it
// had to be started in the search for the control plane, it is shut down again.
func (h *host) stayOff(ctx context.Context) error {
	if h.woken {
		h.warn("it had to be started before its record could be read, so it is shut down again")
		if err := h.markOnRequested(ctx, patient); err != nil {
			return err
		}
		if err := h.awaitNode(ctx, time.Now().Add(h.Host.Power.ReadyTimeout)); err != nil {
			return err
		}
		if err := h.describe(ctx); err != nil {
			return err
		}
		if id := plan.Identify(h.facts); id.Verdict == plan.Mismatched {
			return plan.Problemf(plan.WrongMachine, "%s", id.Why)
		}
		if err := h.powerOff(ctx); err != nil {
			return err
		}
	}
	h.step("restore")
	if h.record.Outage.Held {
		return h.save(ctx, patient, func(_ *cluster.Node, r *cluster.Record) { r.Outage, r.PostOffDue = nil, false })
	}
	return h.drop(ctx, (*cluster.Node).Restore)
}

// reportCSRs names the certificate requests that nodes may be waiting on, as their
// certificates can expire during a long outage.
func (r *Runner) reportCSRs(ctx context.Context, site *Site) {
	switch pending, err := site.Signs.PendingCSRs(ctx); {
	case ctx.Err() != nil:
	case err != nil:
		r.warn("cannot list certificate signing requests: %v", err)
	case len(pending) > 0:
		r.Emit(Event{Kind: Alerted, Text: fmt.Sprintf("%s pending (%s); look at them with `kubectl get csr`",
			phrase.Count(len(pending), "certificate signing request"), phrase.Some(pending))})
	}
}
