package importer

import (
	"errors"
	"net/netip"
	"strings"
)

// fold reduces a name to its lower-case letters and digits, so that "BMC IP"
// and bmc_ip are the same.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(name))
}

// field is something that a column or a variable says about a host.
type field string

const (
	fieldName     field = "host's name"
	fieldNode     field = "node's name"
	fieldCluster  field = "cluster"
	fieldRole     field = "role"
	fieldGroups   field = "groups"
	fieldLabels   field = "labels"
	fieldAddress  field = "BMC address"
	fieldPort     field = "BMC port"
	fieldProtocol field = "protocol"
	fieldUser     field = "user name"
	fieldPassword field = "password"
	fieldInsecure field = "insecure"
	fieldVerify   field = "verify"
)

// controller is a word for a BMC, with the protocol that it implies.
type controller struct{ word, scheme string }

// controllers are in order of preference.
var controllers = []controller{
	{"redfish", "redfish"}, {"bmc", ""}, {"idrac", "redfish"}, {"ilo", "redfish"}, {"xcc", "redfish"},
	{"cimc", "redfish"}, {"oob", ""}, {"ipmi", "ipmi"},
}

// bmcWords follow a controller's word, as in idrac_user. Each list is in order
// of preference.
var bmcWords = []struct {
	field field
	words []string
}{
	{fieldAddress, []string{"url", "uri", "baseuri", "endpoint", "address", "addr", "ip", "ipaddress", "ipaddr", "host", "hostname", "fqdn", ""}},
	{fieldPort, []string{"port"}},
	{fieldProtocol, []string{"protocol", "driver", "type"}},
	{fieldUser, []string{"username", "user", "login"}},
	{fieldPassword, []string{"password", "pass", "passwd", "pwd", "pw"}},
	{fieldInsecure, []string{"insecure", "disablecertificateverification"}},
	{fieldVerify, []string{"validatecerts", "verify", "verifyssl", "verifytls"}},
}

// schemeOf returns the scheme for a protocol's or a controller's name, or "".
func schemeOf(protocol string) string {
	protocol = fold(protocol)
	if protocol == "lanplus" {
		return "ipmi"
	}
	for _, c := range controllers {
		if c.scheme != "" && strings.HasPrefix(protocol, c.word) {
			return c.scheme
		}
	}
	return ""
}

// setBMC takes the fields of a row, or of a host's variables. implied is the
// scheme that the name of the address's column or variable suggests.
func (h *host) setBMC(values map[field]string, implied string) error {
	h.login.username = values[fieldUser]
	for _, f := range []field{fieldInsecure, fieldVerify} {
		switch strings.ToLower(values[f]) {
		case "":
		case "true", "yes", "y", "on", "1":
			h.insecure = f == fieldInsecure
		case "false", "no", "n", "off", "0":
			h.insecure = f == fieldVerify
		default:
			return errors.New("its " + string(f) + " setting must be true or false")
		}
	}
	if values[fieldAddress] == "" {
		return nil
	}
	scheme, rest, found := strings.Cut(values[fieldAddress], "://")
	if !found {
		scheme, rest = implied, scheme
		if protocol := values[fieldProtocol]; protocol != "" {
			if scheme = schemeOf(protocol); scheme == "" {
				return errors.New("its protocol must be redfish or ipmi")
			}
		}
	}
	if scheme == "" && strings.Contains(rest, "/redfish/") {
		scheme = "redfish"
	} else if scheme == "" {
		scheme = "ipmi"
		h.note("The address names no protocol, so it is IPMI's; write redfish:// if the BMC has Redfish")
	}
	end := strings.IndexAny(rest+"/", "/?")
	hostPort, path := rest[:end], rest[end:]
	if ip, err := netip.ParseAddr(hostPort); err == nil && ip.Is6() {
		hostPort = "[" + hostPort + "]"
	}
	if port := values[fieldPort]; port != "" && strings.LastIndex(hostPort, ":") <= strings.LastIndex(hostPort, "]") {
		hostPort += ":" + port
	}
	h.address = scheme + "://" + hostPort + path
	return nil
}

const ownNodeNote = `The node is taken to have the host's name; if it has another, set node, or "cluster: none" if there is none`
