package address

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// form is how the addresses of one protocol are written.
type form struct {
	protocol Protocol
	port     int
	// overHTTP permits a path, and +http or +https after the scheme.
	overHTTP bool
	schemes  []string
}

// forms has a row for each driver.
var forms = []form{
	{IPMI, 623, false, []string{"ipmi"}},
	{Redfish, httpsPort, true, []string{
		"redfish", "https", "idrac-redfish", "ilo5-redfish", "redfish-virtualmedia", "idrac-virtualmedia", "ilo5-virtualmedia", "redfish-uefihttp",
	}},
}

// metal3Only are Metal3's schemes for vendors' own protocols.
var metal3Only = []string{"idrac", "ilo4", "ilo4-virtualmedia", "ilo5", "irmc", "ibmc", "libvirt"}

// parseScheme returns the protocol with its own port.
func parseScheme(scheme string) (Address, form, error) {
	name, transport, hasTransport := strings.Cut(scheme, "+")
	for _, f := range forms {
		switch {
		case !slices.Contains(f.schemes, name), hasTransport && (!f.overHTTP || name == "https"):
		case transport == "http":
			return Address{Protocol: f.protocol, Port: httpPort, PlainHTTP: true}, f, nil
		case transport == "https", !hasTransport:
			return Address{Protocol: f.protocol, Port: f.port}, f, nil
		}
	}
	switch {
	case slices.Contains(metal3Only, name):
		return Address{}, form{}, fmt.Errorf("Metal3's %s scheme is not supported; reach this BMC through Redfish or IPMI: %s", name, goodForms)
	case scheme == "http":
		return Address{}, form{}, errors.New("http:// would send the password unencrypted; write redfish://, or redfish+http:// if that is what you want")
	}
	return Address{}, form{}, fmt.Errorf("unknown scheme %.32q; %s", scheme, goodForms)
}

// UsesTLS reports whether the BMC is reached over TLS.
func (a Address) UsesTLS() bool {
	return !a.PlainHTTP && slices.ContainsFunc(forms, func(f form) bool { return f.protocol == a.Protocol && f.overHTTP })
}
