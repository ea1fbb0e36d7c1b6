package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepower/nodepower/internal/address"
	"github.com/nodepower/nodepower/internal/hostrange"
)

// host is one machine as a format's reader found it.
type host struct {
	line int
	// node is the name in lower case if empty.
	name, node string
	noCluster  bool
	address    string
	insecure   bool
	login      login
	labels     map[string]string
	// notes are shown only if the host is kept, each once with the hosts that have it.
	notes []string

	usesTLS bool
}

// site gathers the hosts that an inventory can hold, and says why it took no others.
// Its messages repeat only a valid name, as any other text may be a misplaced password.
type site struct {
	hosts   []*host
	skipped []string
	notes   []string
	claims  map[string]*host
	systems address.Owners[*host]
}

func newSite() *site { return &site{claims: map[string]*host{}, systems: address.Owners[*host]{}} }

// full tells a reader to stop.
func (s *site) full() bool { return len(s.hosts)+len(s.skipped) > maxHosts }

func (h *host) String() string {
	if hostrange.IsName(h.name) {
		return fmt.Sprintf("line %d (%s)", h.line, h.name)
	}
	return fmt.Sprintf("line %d", h.line)
}

// add keeps a host, unless its reader found a problem or there is one here.
func (s *site) add(h *host, problem error) {
	if problem == nil {
		problem = s.admit(h)
	}
	if problem != nil {
		s.skipped = append(s.skipped, fmt.Sprintf("%v: %v", h, problem))
	}
}

func (s *site) admit(h *host) error {
	if err := cmp.Or(h.checkNames(), h.checkLogin()); err != nil {
		return err
	}
	if h.address == "" {
		return errors.New("it has no BMC address")
	}
	at, err := address.Parse(h.address)
	if err != nil {
		return err
	}
	if expanded, _ := hostrange.ExpandText(h.address); !slices.Equal(expanded, []string{h.address}) {
		return errors.New("its BMC address holds brackets, which an inventory reads as a range")
	}
	h.usesTLS = at.UsesTLS()
	h.insecure = h.insecure && h.usesTLS

	claims := [][2]string{{"name", strings.ToLower(h.name)}, {"node", h.node}}
	if h.noCluster {
		claims = claims[:1]
	}
	for _, c := range claims {
		if first := s.claims[c[0]+" "+c[1]]; first != nil {
			return fmt.Errorf("it has the same %s as %v, which was kept", c[0], first)
		}
	}
	if first, taken := s.systems.Of(at); taken {
		return fmt.Errorf("it has the same BMC as %v, which was kept", first)
	}
	s.systems.Give(at, h)
	for _, c := range claims {
		s.claims[c[0]+" "+c[1]] = h
	}
	if h.insecure {
		h.note("The BMC's certificate is not verified, as in the input; prefer bmc.caFile or bmc.fingerprint")
	}
	s.hosts = append(s.hosts, h)
	return nil
}

func (h *host) checkNames() error {
	h.node = strings.ToLower(cmp.Or(h.node, h.name))
	switch {
	case h.name == "":
		return errors.New("it has no name")
	case !hostrange.IsName(h.name):
		return errors.New("a host's name " + hostrange.NameRule)
	case !h.noCluster && !isObjectName(h.node):
		return errors.New("a node's name has only letters, digits, dashes and dots; give the name that \"kubectl get nodes\" shows")
	}
	return nil
}

func (h *host) checkLogin() error {
	user := h.login.username
	switch {
	case !utf8.ValidString(user) || strings.ContainsFunc(user, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("its user name is not printable UTF-8")
	case user == "" && h.login.secret == "":
		h.login.username = "admin"
		h.note(`The input gives no readable BMC user name, so "admin" is a guess; correct it under credentials`)
	}
	return nil
}

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func (h *host) note(text string) {
	if !slices.Contains(h.notes, text) {
		h.notes = append(h.notes, text)
	}
}

// allNotes returns the hosts' notes, grouped, and then the site's own.
func (s *site) allNotes() []string {
	var order []string
	names := map[string][]string{}
	for _, h := range s.hosts {
		for _, text := range h.notes {
			if names[text] == nil {
				order = append(order, text)
			}
			names[text] = append(names[text], h.name)
		}
	}
	var notes []string
	for _, text := range order {
		notes = append(notes, fmt.Sprintf("%s (%s).", text, some(names[text])))
	}
	if !slices.ContainsFunc(s.hosts, func(h *host) bool { return h.labels[roleLabel] == controlPlane }) {
		notes = append(notes, `No host is known to be a control plane. Give those the label "role: control-plane", by which "cluster up" starts them first.`)
	}
	return append(notes, s.notes...)
}

// some names three and counts the rest.
func some(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
