package bmcsim

import (
	"slices"
	"sync"

	"github.com/nodepower/nodepower/bmc"
)

// Box is a Machine with nothing on it, which obeys at once and remembers what
// it was asked.
type Box struct {
	uuid string

	mu      sync.Mutex
	state   bmc.State
	actions []bmc.Action
}

// NewBox returns a Box in the given state.
func NewBox(uuid string, state bmc.State) *Box { return &Box{uuid: uuid, state: state} }

// UUID implements Machine.
func (b *Box) UUID() string { return b.uuid }

// Power implements Machine.
func (b *Box) Power() bmc.State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Act implements Machine.
func (b *Box) Act(action bmc.Action) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.actions = append(b.actions, action)
	b.state = bmc.Off
	if action == bmc.PowerOn {
		b.state = bmc.On
	}
}

// Actions returns what the Box was asked, oldest first.
func (b *Box) Actions() []bmc.Action {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.actions)
}
