package kube

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/nodepower/nodepower/internal/cluster"
)

// renewEvery is also how long it takes to learn that another machine's holder lives.
const renewEvery = 3 * time.Second

// lease is a Lease that this process holds.
type lease struct {
	client         *Client
	api            typed.LeaseInterface
	name, identity string
	note           string
	seconds        int32
	taken          bool

	stop          context.CancelFunc
	lost, stopped chan struct{}
}

func (l *lease) fill(object *coordinationv1.Lease) *coordinationv1.Lease {
	now := metav1.NowMicro()
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, holderAnnotation, l.note)
	object.Spec = coordinationv1.LeaseSpec{HolderIdentity: &l.identity, LeaseDurationSeconds: &l.seconds, AcquireTime: &now, RenewTime: &now}
	return object
}

// keepAlive renews the Lease until it is released or seen in other hands. An API
// server that is away loses nobody a lock: no one else can take it meanwhile.
func (l *lease) keepAlive() {
	ctx, stop := context.WithCancel(context.Background())
	l.stop, l.lost, l.stopped = stop, make(chan struct{}), make(chan struct{})
	go func() {
		defer close(l.stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(renewEvery):
			}
			if errors.Is(l.Confirm(ctx), cluster.ErrLockLost) {
				close(l.lost)
				return
			}
		}
	}()
}

func (l *lease) Lost() <-chan struct{} { return l.lost }

// Confirm renews as well, so that a whole duration lies ahead of the caller.
func (l *lease) Confirm(ctx context.Context) error {
	return l.update(ctx, func(current *coordinationv1.Lease) error {
		current.Spec.RenewTime = new(metav1.NowMicro())
		_, err := l.api.Update(ctx, current, metav1.UpdateOptions{})
		return err
	})
}

func (l *lease) Release(ctx context.Context) error {
	l.stop()
	<-l.stopped
	defer l.client.held.Delete(l.identity)
	err := l.update(ctx, func(current *coordinationv1.Lease) error { return l.remove(ctx, current) })
	if errors.Is(err, cluster.ErrLockLost) {
		return nil
	}
	return err
}

// update applies write to the Lease as it is, if it is still ours.
func (l *lease) update(ctx context.Context, write func(*coordinationv1.Lease) error) error {
	for {
		current, err := l.api.Get(ctx, l.name, metav1.GetOptions{})
		if err == nil && holderOf(current) == l.identity {
			err = write(current)
		} else if err == nil {
			return cluster.ErrLockLost
		}
		if apierrors.IsNotFound(err) {
			return cluster.ErrLockLost
		} else if !apierrors.IsConflict(err) {
			return l.client.classify(ctx, err)
		}
	}
}

func (l *lease) remove(ctx context.Context, current *coordinationv1.Lease) error {
	return l.api.Delete(ctx, l.name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &current.UID, ResourceVersion: &current.ResourceVersion},
	})
}
