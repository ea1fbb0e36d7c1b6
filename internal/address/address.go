// Package address parses BMC addresses in the forms that Metal3 writes.
package address

import (
	"net"
	"strconv"
	"strings"
)

// Protocol names the driver that serves an address.
type Protocol string

// The protocols.
const (
	Redfish Protocol = "redfish"
	IPMI    Protocol = "ipmi"
)

// Address is a parsed BMC address.
type Address struct {
	Protocol Protocol
	// Host is a lower-case name or an IP address, without brackets.
	Host string
	// Port is the protocol's own where the address gives none.
	Port int
	// PlainHTTP is set by a "+http" scheme.
	PlainHTTP bool
	// System is the Redfish System's path as written; empty to discover it.
	System string
	// Privilege is IPMI's privilegelevel in upper case; empty for the default.
	Privilege string
}

// Endpoint returns host:port, ready to dial.
func (a Address) Endpoint() string {
	return net.JoinHostPort(a.Host, strconv.Itoa(a.Port))
}

// Key is equal for two spellings of the same BMC system. It looks no name up,
// so a name and its IP address have different keys.
func (a Address) Key() string {
	a.Host = strings.TrimSuffix(a.Host, ".")
	if a.PlainHTTP && a.Port == httpPort {
		a.Port = httpsPort // two doors of one BMC
	}
	return string(a.Protocol) + "://" + a.Endpoint() + strings.TrimRight(a.System, "/")
}
