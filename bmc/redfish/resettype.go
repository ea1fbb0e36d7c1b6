package redfish

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/redfish"

	"github.com/nodepower/nodepower/bmc"
)

const (
	graceful   = string(redfish.GracefulShutdownResetType)
	pushButton = string(redfish.PushPowerButtonResetType)
	forceOff   = string(redfish.ForceOffResetType)
	plainOn    = string(redfish.OnResetType)
	forceOn    = string(redfish.ForceOnResetType)
	plainOff   = "Off" // not in the standard
)

// neverSoftOff are the standard's reset types that are no graceful shutdown.
var neverSoftOff = []string{
	forceOff, plainOn, forceOn, "ForceRestart", "GracefulRestart", "PowerCycle", "FullPowerCycle", "Nmi", "Pause", "Resume", "Suspend",
}

// checkShutdownType keeps a setting from turning every soft off into a hard one.
func checkShutdownType(name string) error {
	if slices.ContainsFunc(neverSoftOff, func(other string) bool { return strings.EqualFold(name, other) }) {
		return fail(bmc.NoSoftOff, "bmc.shutdownType %s is not a graceful shutdown; name one such as %s or %s, and use --hard to cut the power", name, graceful, pushButton)
	}
	if name != pushButton && strings.EqualFold(name, pushButton) { // it would pass for one that does not toggle
		return fail(bmc.NoSoftOff, "bmc.shutdownType %s must be written %s", name, pushButton)
	}
	return nil
}

// offers finds name in a list, also where it is run together with another type.
func offers(types []string, name string) bool {
	standard := func(rest string) bool {
		return rest == graceful || rest == pushButton || slices.Contains(neverSoftOff, rest)
	}
	return slices.ContainsFunc(types, func(value string) bool {
		after, first := strings.CutPrefix(value, name)
		before, last := strings.CutSuffix(value, name)
		return value == name || first && standard(after) || last && standard(before)
	})
}

// chooseSoftOff returns the gentlest way to shut down, or nothing.
func chooseSoftOff(types []string) string {
	switch {
	case len(types) == 0, offers(types, graceful):
		return graceful
	case offers(types, plainOff) && offers(types, forceOff): // alone, Off might cut the power
		return plainOff
	case offers(types, pushButton):
		return pushButton
	default:
		return ""
	}
}

func choosePowerOn(types []string) string {
	for _, name := range []string{plainOn, forceOn, pushButton} {
		if offers(types, name) {
			return name
		}
	}
	return plainOn
}

func decodeActionInfo(doc document) []string {
	for _, parameter := range doc.children("Parameters") {
		if parameter.text("Name") == "ResetType" {
			return parameter.texts("AllowableValues")
		}
	}
	return nil
}

// resetTypes merges the System's list with its ActionInfo, which is not read if
// the list has the best type already. An ActionInfo that the BMC advertises but
// does not serve lists nothing.
func (c *client) resetTypes(ctx context.Context, sys system, best string) ([]string, error) {
	if sys.actionInfo == "" || offers(sys.resetTypes, best) {
		return sys.resetTypes, nil
	}
	path, err := c.resolve(c.path, sys.actionInfo)
	if err != nil {
		return nil, err
	}
	doc, err := c.read(ctx, path)
	if errors.Is(err, bmc.Unreachable) || errors.Is(err, bmc.Busy) {
		return nil, err
	}
	return slices.Concat(sys.resetTypes, decodeActionInfo(doc)), nil
}

// softOffType is empty if the System has no soft off.
func (c *client) softOffType(ctx context.Context, sys system) (string, error) {
	switch {
	case sys.reset == "":
		return "", nil
	case c.shutdownType != "":
		return c.shutdownType, nil
	case c.softOff != "":
		return c.softOff, nil
	}
	types, err := c.resetTypes(ctx, sys, graceful)
	if err == nil {
		c.softOff = chooseSoftOff(types)
	}
	return c.softOff, err
}

func (c *client) resetType(ctx context.Context, sys system, action bmc.Action) (string, error) {
	if action == bmc.SoftOff {
		name, err := c.softOffType(ctx, sys)
		if err == nil && name == "" {
			err = c.noSoftOff("offers no graceful shutdown")
		}
		return name, err
	}
	if sys.reset == "" {
		return "", fail(bmc.Rejected, "the BMC at %s offers no Reset action for %s; name the machine's own System in bmc.address, or use IPMI", c.endpoint, c.clean(c.path))
	}
	if action == bmc.HardOff {
		return forceOff, nil
	}
	types, err := c.resetTypes(ctx, sys, plainOn)
	return choosePowerOn(types), err
}

func (c *client) noSoftOff(why string) error {
	return fail(bmc.NoSoftOff, "the BMC at %s %s; give the host an ipmi:// address, name a type in bmc.shutdownType, or cut the power with --hard", c.endpoint, why)
}
