package kube

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepower/nodepower/internal/cluster"
	"github.com/nodepower/nodepower/internal/process"
)

const (
	holderAnnotation = "nodepower/holder"
	nodeLeaseSeconds = 30
	// The counting Lease is held for a few requests, and others queue for it.
	countLeaseSeconds = 15
	// lockTries is how many failed requests in a row end an attempt to lock. More
	// than one, as a Lease may be ours although the reply was lost.
	lockTries = 4
)

// holderNote is the value of holderAnnotation.
type holderNote struct {
	Who     string         `json:"who"`
	Action  cluster.Action `json:"action"`
	Process process.ID     `json:"process"`
}

func leaseName(node string) string {
	if node == cluster.CountLock || node == cluster.RunLock {
		return "nodepower" + node
	}
	if name := "nodepower-" + node; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return fmt.Sprintf("nodepower-%x", sha256.Sum256([]byte(node)))
}

// Lock takes the Lease of a node. A holder on this machine is looked up among
// its processes. Any other is alive if its Lease is seen to change and dead if it
// is seen not to, so no two clocks are ever compared.
func (c *Client) Lock(ctx context.Context, node string, holder cluster.Holder, mode cluster.LockMode) (cluster.Lock, error) {
	self := process.Self()
	note, err := json.Marshal(holderNote{fmt.Sprintf("%s (process %d)", holder.Who, self.PID), holder.Action, self})
	if err != nil {
		return nil, err
	}
	l := &lease{
		client: c, api: c.api.CoordinationV1().Leases(c.lockNamespace),
		name: leaseName(node), identity: holder.Who + "_" + rand.Text()[:8], note: string(note), seconds: nodeLeaseSeconds,
	}
	if node == cluster.CountLock {
		l.seconds = countLeaseSeconds
	}
	c.held.Store(l.identity, true)

	var seen sighting
	for failures, wait := 0, 20*time.Millisecond; ; wait = min(2*wait, 500*time.Millisecond) {
		done, err := l.attempt(ctx, mode, &seen)
		if failures++; !errors.Is(err, cluster.ErrUnreachable) {
			failures = 0
		}
		if done && l.taken {
			l.keepAlive()
			return l, nil
		}
		if done || err != nil && (failures == 0 || failures == lockTries) {
			c.held.Delete(l.identity)
			return nil, err
		}
		select {
		case <-ctx.Done():
			c.held.Delete(l.identity)
			return nil, ctx.Err()
		case <-time.After(wait):
		}
	}
}

// sighting is when another holder's Lease was first seen as it is now.
type sighting struct {
	version string
	at      time.Time
}

// attempt looks at the Lease once, and takes it if it is free.
func (l *lease) attempt(ctx context.Context, mode cluster.LockMode, seen *sighting) (done bool, err error) {
	looking := mode == cluster.Probe || mode == cluster.Sweep
	current, err := l.api.Get(ctx, l.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && looking:
		return true, nil
	case apierrors.IsNotFound(err):
		_, err = l.api.Create(ctx, l.fill(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}}), metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return false, fmt.Errorf("the lockNamespace %s does not exist", l.client.lockNamespace)
		}
		return l.wrote(ctx, err)
	case err != nil:
		return false, l.client.classify(ctx, err)
	case holderOf(current) == l.identity:
		return l.wrote(ctx, nil)
	}

	note := holderNote{Who: holderOf(current)}
	// A Lease without the note is still judged by its renewals.
	_ = json.Unmarshal([]byte(current.Annotations[holderAnnotation]), &note)
	alive, known := l.client.judge(current, note, seen)
	switch {
	case mode == cluster.Steal || known && !alive && !looking:
		_, err = l.api.Update(ctx, l.fill(current), metav1.UpdateOptions{})
		return l.wrote(ctx, err)
	case !known || alive && mode == cluster.Queue:
		return false, nil
	case alive:
		return false, &cluster.HeldError{Holder: cluster.Holder{Who: note.Who, Action: note.Action}}
	case mode == cluster.Sweep:
		return true, l.client.classify(ctx, l.remove(ctx, current))
	}
	return true, nil
}

// wrote takes a lost race for a reason to look again.
func (l *lease) wrote(ctx context.Context, err error) (done bool, _ error) {
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	}
	l.taken = err == nil
	return l.taken, l.client.classify(ctx, err)
}

func (c *Client) judge(current *coordinationv1.Lease, note holderNote, seen *sighting) (alive, known bool) {
	if holderOf(current) == "" {
		return false, true
	}
	if note.Process == process.Self() && note.Process.Machine != "" {
		_, alive := c.held.Load(holderOf(current))
		return alive, true
	}
	if alive, known := note.Process.Alive(); known {
		return alive, true
	}
	if seen.version != current.ResourceVersion {
		renewed := seen.version != ""
		*seen = sighting{current.ResourceVersion, time.Now()}
		return renewed, renewed
	}
	seconds := int32(nodeLeaseSeconds)
	if current.Spec.LeaseDurationSeconds != nil {
		seconds = *current.Spec.LeaseDurationSeconds
	}
	return false, time.Since(seen.at) > time.Duration(seconds)*time.Second
}

func holderOf(l *coordinationv1.Lease) string {
	if l.Spec.HolderIdentity == nil {
		return ""
	}
	return *l.Spec.HolderIdentity
}
