// Package bmcsim holds what the lab's simulated BMCs have in common: the
// machine that they switch.
package bmcsim

import "github.com/nodepower/nodepower/bmc"

// Machine is the hardware behind a simulated BMC. It is safe for concurrent use.
type Machine interface {
	// Power is the true state. IPMI shows PoweringOff as on.
	Power() bmc.State
	// Act takes each action that the BMC accepts, needed or not. A button press
	// is SoftOff on a running machine, and PowerOn on a stopped one.
	Act(action bmc.Action)
	// UUID is what the BMC reports as the machine's identity.
	UUID() string
}
