package address

// Owners knows who has each BMC system. An address that names no System stands
// for every System of its BMC, as any of them may be the one that is found.
type Owners[T any] map[string]T

// Of returns the owner of an address that may lead to the same system as a.
func (o Owners[T]) Of(a Address) (owner T, taken bool) {
	if a.System == "" {
		owner, taken = o[a.bmcKey()+anySystem]
	} else {
		owner, taken = o[a.bmcKey()]
	}
	if !taken {
		owner, taken = o[a.Key()]
	}
	return owner, taken
}

// Give makes owner the owner of a.
func (o Owners[T]) Give(a Address, owner T) {
	o[a.Key()] = owner
	if a.System != "" {
		o[a.bmcKey()+anySystem] = owner
	}
}

// anySystem ends the key of a BMC of which some System has an owner.
const anySystem = " *"

func (a Address) bmcKey() string {
	a.System = ""
	return a.Key()
}
