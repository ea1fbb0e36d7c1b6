package ipmisim

import (
	"slices"

	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/types"
	"github.com/google/uuid"

	"github.com/nodepower/nodepower/bmc"
)

// Completion codes.
const (
	done           = 0x00
	aboveLimit     = 0x81
	nodeBusy       = 0xc0
	unknownCommand = 0xc1
	timedOut       = 0xc3
	invalidData    = 0xcc
	lowPrivilege   = 0xd4
	notNow         = 0xd5
)

// execute returns a completion code followed by data, or nil for no reply.
func (s *Server) execute(id uint32, command types.CommandKey, data []byte) []byte {
	c := s.sessions[id]
	if command.NetFn == types.NetFnChassisRequest {
		if s.busy = s.has(BusyAtTimes) && !s.busy; s.busy || s.has(Busy) {
			return []byte{nodeBusy}
		}
	}
	switch command {
	case types.CommandSetSessionPrivilegeLevel.Key():
		if len(data) != 1 || types.PrivilegeLevel(data[0]) > c.hello.RequestedMaximumPrivilegeLevel {
			return []byte{aboveLimit}
		}
		c.level = types.PrivilegeLevel(data[0])
		return []byte{done, data[0]}
	case types.CommandCloseSession.Key():
		delete(s.sessions, id)
		return []byte{done}
	case types.CommandGetDeviceID.Key():
		// Firmware 1.05 for IPMI 2.0, from the enterprise number 32473 that is
		// set aside for examples.
		return []byte{done, 0x20, 1, 1, 0x05, 0x02, 0x88, 0xd9, 0x7e, 0, 1, 0}
	case types.CommandGetSystemGUID.Key():
		if s.has(NoGUID) {
			return []byte{unknownCommand}
		}
		return append([]byte{done}, s.guid()...)
	case types.CommandGetFRUInventoryAreaInfo.Key():
		return []byte{done, byte(len(fru())), 0, 0}
	case types.CommandReadFRUData.Key():
		if len(data) != 4 || data[2] != 0 || int(data[1])+int(data[3]) > len(fru()) {
			return []byte{invalidData}
		}
		return append([]byte{done, data[3]}, fru()[data[1]:][:data[3]]...)
	case types.CommandGetChassisStatus.Key():
		if s.machine.Power() == bmc.Off {
			return []byte{done, 0, 0, 0}
		}
		return []byte{done, 1, 0, 0}
	case types.CommandChassisControl.Key():
		return s.control(c, data)
	default:
		return []byte{unknownCommand}
	}
}

func (s *Server) control(c *session, data []byte) []byte {
	action := map[string]bmc.Action{"\x00": bmc.HardOff, "\x01": bmc.PowerOn, "\x05": bmc.SoftOff}[string(data)]
	switch {
	case s.has(LostAction):
		return nil
	case c.level < types.PrivilegeLevelOperator:
		return []byte{lowPrivilege}
	case action == 0, action == bmc.SoftOff && s.has(NoSoftOff):
		return []byte{invalidData}
	case s.has(RefusesActions):
		return []byte{notNow}
	}
	s.machine.Act(action)
	switch {
	case s.has(LostActionReply):
		return nil
	case s.has(ActionTimesOut):
		return []byte{timedOut}
	default:
		return []byte{done}
	}
}

// guid returns the machine's UUID in the byte order of SMBIOS, which most BMCs
// copy. A machine without a UUID has zeros.
func (s *Server) guid() []byte {
	id, _ := uuid.Parse(s.machine.UUID())
	if s.has(PlaceholderGUID) {
		id = uuid.MustParse("00000000-0000-0000-0000-00005e005301")
	}
	if s.has(ReversedGUID) {
		slices.Reverse(id[:])
		return id[:]
	}
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id[:]
}

// fru returns an inventory that names the product. Each field starts with 0xc0
// plus its length, and 0xc1 ends them.
func fru() []byte {
	header := []byte{1, 0, 0, 0, 1, 0, 0}
	product := make([]byte, 47)
	copy(product, "\x01\x06\x00\xcdnodepower lab\xd1Simulated machine\xc0\xc0\xc0\xc0\xc0\xc1")
	return slices.Concat(header, []byte{protocol.Checksum(header)}, product, []byte{protocol.Checksum(product)})
}
