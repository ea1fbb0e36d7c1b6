package ipmisim

import "slices"

// Fault names a way in which real BMCs, or the networks before them, misbehave.
type Fault string

// The faults. Faults describes each.
const (
	Silent          Fault = "silent"
	OnlySuite3      Fault = "only-suite-3"
	IgnoresSuite17  Fault = "ignores-suite-17"
	OnlyUnencrypted Fault = "only-unencrypted"
	DropsEncryption Fault = "drops-encryption"
	OnlyIPMI15      Fault = "only-ipmi-1.5"
	BMCKey          Fault = "bmc-key"
	OperatorOnly    Fault = "operator-only"
	ReadOnly        Fault = "read-only"
	NoFreeSession   Fault = "no-free-session"
	ExpiringSession Fault = "expiring-session"
	LostReplies     Fault = "lost-replies"
	RepeatedReplies Fault = "repeated-replies"
	DamagedReplies  Fault = "damaged-replies"
	BadIntegrity    Fault = "bad-integrity"
	UnsignedReplies Fault = "unsigned-replies"
	LostAction      Fault = "lost-action"
	LostActionReply Fault = "lost-action-reply"
	ActionTimesOut  Fault = "action-times-out"
	RefusesActions  Fault = "refuses-actions"
	NoSoftOff       Fault = "no-soft-off"
	Busy            Fault = "busy"
	BusyAtTimes     Fault = "busy-at-times"
	PlaceholderGUID Fault = "placeholder-guid"
	ReversedGUID    Fault = "reversed-guid"
	NoGUID          Fault = "no-guid"
)

// Faults returns each fault with a line that describes it.
func Faults() map[Fault]string {
	return map[Fault]string{
		Silent:          "answers nothing",
		OnlySuite3:      "refuses every cipher suite but 3",
		IgnoresSuite17:  "does not answer a request for cipher suite 17",
		OnlyUnencrypted: "refuses every cipher suite that encrypts",
		DropsEncryption: "agrees to any cipher suite, but leaves out its encryption",
		OnlyIPMI15:      "speaks IPMI 1.5 alone",
		BMCKey:          "demands a BMC key (Kg) besides the password",
		OperatorOnly:    "the account may not log in above the OPERATOR level",
		ReadOnly:        "the account may not log in above the USER level, which cannot switch power",
		NoFreeSession:   "has no room for another session",
		ExpiringSession: "forgets a session that is idle for a second",
		LostReplies:     "every second reply is lost",
		RepeatedReplies: "sends its earlier replies again before each new one",
		DamagedReplies:  "sends cut and garbled copies before each reply",
		BadIntegrity:    "signs the replies in a session wrongly",
		UnsignedReplies: "neither signs nor encrypts the replies in a session",
		LostAction:      "a power request is lost on its way",
		LostActionReply: "carries out a power request, but the reply is lost",
		ActionTimesOut:  "carries out a power request, but reports a timeout",
		RefusesActions:  "refuses power requests as not possible in the present state",
		NoSoftOff:       "refuses a soft shutdown as an invalid request",
		Busy:            "answers every chassis command with busy",
		BusyAtTimes:     "answers every second chassis command with busy",
		PlaceholderGUID: "its system GUID is zeros and a MAC address",
		ReversedGUID:    "sends its system GUID last byte first",
		NoGUID:          "does not know Get System GUID",
	}
}

// remembered is more replies than there are request numbers, so that a
// repeated one can carry the number of the request that is waiting.
const remembered = 70

// network returns the packets that reach the client when the BMC sends reply.
func (s *Server) network(reply []byte) [][]byte {
	var packets [][]byte
	if s.has(RepeatedReplies) {
		packets = slices.Clone(s.sent)
		s.sent = append(s.sent[max(0, len(s.sent)-remembered):], reply)
	}
	if s.has(DamagedReplies) {
		packets = append(packets, damage(reply)...)
	}
	if s.has(LostReplies) {
		if s.lost = !s.lost; s.lost {
			return packets
		}
	}
	return append(packets, reply)
}

func damage(reply []byte) [][]byte {
	copies := [][]byte{{}, reply[:5], reply[:headerSize], reply[:len(reply)-1]}
	if reply[5]&signed == 0 {
		// Only UDP's checksum guards the bits of an unsigned packet.
		return copies
	}
	for _, at := range []int{14, headerSize + 7, len(reply) - 1} {
		garbled := slices.Clone(reply)
		garbled[at] ^= 1
		copies = append(copies, garbled)
	}
	return copies
}
