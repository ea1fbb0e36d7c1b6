package address

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const (
	maxLength = 1024
	goodForms = "write redfish://bmc.example.net/redfish/v1/Systems/1 or ipmi://bmc.example.net"
)

// Parse reads an address. Its errors quote at most the scheme or one character,
// as a mistyped address may hold a password.
func Parse(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if err := checkText(text); err != nil {
		return Address{}, err
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "ipmi", text
	}
	a, form, err := parseScheme(strings.ToLower(scheme))
	if err != nil {
		return Address{}, err
	}
	rest, query, _ := strings.Cut(rest, "?")
	hostPort, path := rest, ""
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		hostPort, path = rest[:i], rest[i:]
	}
	if !form.overHTTP && path != "" && path != "/" {
		return Address{}, errors.New("only a Redfish address has a path, and it starts with redfish://; " + goodForms)
	}
	if a.Host, a.Port, err = parseHostPort(hostPort, a.Port); err != nil {
		return Address{}, err
	}
	if a.System, err = parseSystem(path); err != nil {
		return Address{}, err
	}
	switch {
	case a.Protocol == IPMI:
		a.Privilege, err = parsePrivilege(query)
	case query != "":
		err = errors.New("this kind of address takes no options; remove the part from the ? on")
	}
	if err != nil {
		return Address{}, err
	}
	return a, nil
}

func checkText(text string) error {
	switch {
	case text == "":
		return errors.New("the address is empty; " + goodForms)
	case len(text) > maxLength:
		return fmt.Errorf("the address is longer than %d bytes; %s", maxLength, goodForms)
	case strings.Contains(text, "@"):
		return errors.New("an address may not hold a user name or password; remove the part up to the @, and put the login under credentials")
	}
	for _, r := range text {
		if r <= ' ' || r > '~' || r == '#' || r == '\\' {
			return fmt.Errorf("an address may not hold %+q; %s", r, goodForms)
		}
	}
	return nil
}

func parseHostPort(text string, port int) (string, int, error) {
	host := text
	if i := strings.LastIndexByte(text, ':'); i > strings.LastIndexByte(text, ']') {
		host = text[:i]
		if strings.Contains(host, ":") && host[0] != '[' {
			return "", 0, errors.New("an IPv6 address needs brackets, as in ipmi://[2001:db8::1]:623")
		}
		n, err := strconv.ParseUint(text[i+1:], 10, 16)
		if err != nil || n == 0 {
			return "", 0, errors.New("the port, after the colon, must be a number from 1 to 65535; " + goodForms)
		}
		port = int(n)
	}
	host, err := parseHost(host)
	return host, port, err
}

func parseHost(host string) (string, error) {
	if host == "" {
		return "", errors.New("the address names no host; " + goodForms)
	}
	if host[0] == '[' {
		inner, closed := strings.CutSuffix(host[1:], "]")
		ip, err := netip.ParseAddr(strings.Replace(inner, "%25", "%", 1))
		if !closed || err != nil || !ip.Is6() || strings.ContainsFunc(ip.Zone(), notInName) {
			return "", errors.New("brackets must hold an IPv6 address, as in ipmi://[2001:db8::1]:623")
		}
		return ip.Unmap().String(), nil
	}
	if i := strings.IndexFunc(host, notInName); i >= 0 {
		return "", fmt.Errorf("a host name may not hold %q; %s", host[i], goodForms)
	}
	if host[0] == '.' || strings.Contains(host, "..") {
		return "", errors.New("the host name has a dot too many; " + goodForms)
	}
	// Resolvers disagree on numbers such as 10.0.0.010, so they could reach the wrong machine.
	if !strings.ContainsFunc(host, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }) {
		if _, err := netip.ParseAddr(host); err != nil {
			return "", errors.New("an IPv4 address is four numbers from 0 to 255 with no leading zeros, as in 192.0.2.10")
		}
	}
	return strings.ToLower(host), nil
}

func notInName(r rune) bool {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		return false
	default:
		return r != '-' && r != '.' && r != '_'
	}
}

func parsePrivilege(query string) (string, error) {
	if query == "" {
		return "", nil
	}
	level, found := strings.CutPrefix(strings.ToUpper(query), "PRIVILEGELEVEL=")
	if !found || strings.Contains(level, "&") {
		return "", errors.New("an IPMI address takes one option, as in ipmi://bmc.example.net?privilegelevel=OPERATOR")
	}
	switch level {
	case "ADMINISTRATOR", "OPERATOR", "USER", "CALLBACK":
		return level, nil
	}
	return "", errors.New("privilegelevel must be ADMINISTRATOR, OPERATOR, USER or CALLBACK")
}

func parseSystem(path string) (string, error) {
	switch {
	case strings.Contains(path, "//"), strings.Contains(path+"/", "/./"), strings.Contains(path+"/", "/../"):
		return "", errors.New("the System's path may not hold //, . or ..; " + goodForms)
	case strings.ContainsAny(path, "{}"):
		return "", errors.New("the System's path holds a placeholder that was not filled in; " + goodForms)
	}
	switch strings.TrimSuffix(path, "/") {
	case "", "/redfish", "/redfish/v1", "/redfish/v1/Systems":
		return "", nil
	}
	return path, nil
}
