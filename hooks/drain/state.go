package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/nodepower/nodepower/hooks"
)

// state is what the drain keeps in the node's record.
type state struct {
	// Twins are the pods that a surge created, or was about to.
	Twins []twin `json:"twins,omitempty"`
	// Returning lists the owners whose pods may come back despite the cordon,
	// and Returned the pods that the drain has already warned of.
	Returning []string `json:"returning,omitempty"`
	Returned  []string `json:"returned,omitempty"`
}

// ledger writes the state through to the record, one change at a time.
type ledger struct {
	turn  turn
	state state
	keep  func(context.Context, string) error
}

func openLedger(call hooks.Call) (*ledger, error) {
	l := &ledger{turn: newTurn(), keep: call.Keep}
	if call.State == "" {
		return l, nil
	}
	if err := json.Unmarshal([]byte(call.State), &l.state); err != nil {
		return nil, fmt.Errorf("its state in the record of node %s cannot be read: %w", call.Host.Node, err)
	}
	return l, nil
}

// change edits the state and keeps it. An edit that changes nothing is free.
func (l *ledger) change(ctx context.Context, edit func(*state)) error {
	defer l.turn.take()()
	next := l.state
	next.Twins = slices.Clone(next.Twins)
	edit(&next)
	if len(next.Twins) == 0 {
		next.Twins = nil
	}
	if reflect.DeepEqual(next, l.state) {
		return nil
	}
	var text []byte
	if !reflect.DeepEqual(next, state{}) {
		var err error
		if text, err = json.Marshal(next); err != nil {
			return err
		}
	}
	if err := l.keep(ctx, string(text)); err != nil {
		return err
	}
	l.state = next
	return nil
}

// turn is a lock that may be held across a request. Unlike with a sync.Mutex,
// fake time moves on while a goroutine waits for it.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take() (release func()) {
	t <- struct{}{}
	return func() { <-t }
}
