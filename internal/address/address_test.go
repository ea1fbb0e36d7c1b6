package address

import (
	"net"
	"strings"
	"testing"
)

const system = "/redfish/v1/Systems/1"

var good = map[string]Address{
	"bmc1":                  {Protocol: IPMI, Host: "bmc1", Port: 623},
	" BMC1.Example.net\r\n": {Protocol: IPMI, Host: "bmc1.example.net", Port: 623},
	"192.0.2.1:6230":        {Protocol: IPMI, Host: "192.0.2.1", Port: 6230},
	"[2001:DB8:0::1]:624":   {Protocol: IPMI, Host: "2001:db8::1", Port: 624},
	"ipmi://[fe80::1%25e0]": {Protocol: IPMI, Host: "fe80::1%e0", Port: 623},
	"IPMI://b_1/":           {Protocol: IPMI, Host: "b_1", Port: 623},

	"ipmi://b:1?privilegelevel=operator": {Protocol: IPMI, Host: "b", Port: 1, Privilege: "OPERATOR"},

	"https://b":                         {Protocol: Redfish, Host: "b", Port: 443},
	"redfish://b/redfish/v1/":           {Protocol: Redfish, Host: "b", Port: 443},
	"redfish://b/redfish/v1/Systems":    {Protocol: Redfish, Host: "b", Port: 443},
	"redfish://[::1]:8" + system + "/":  {Protocol: Redfish, Host: "::1", Port: 8, System: system + "/"},
	"redfish+http://b:8000" + system:    {Protocol: Redfish, Host: "b", Port: 8000, PlainHTTP: true, System: system},
	"redfish://b/redfish/v1/Systems/Ab": {Protocol: Redfish, Host: "b", Port: 443, System: "/redfish/v1/Systems/Ab"},
}

var bad = map[string]string{
	"":                            "empty",
	"redfish://":                  "no host",
	"redfish://root:hunter2@b":    "credentials",
	"redfish://root:hunter2/x@b":  "credentials",
	"root:hunter2":                "port",
	"b:0":                         "port",
	"b:65536":                     "port",
	"b:":                          "port",
	"redfish:/b":                  "redfish://",
	"b" + system:                  "redfish://",
	"2001:db8::1":                 "brackets",
	"[192.0.2.1]":                 "IPv6",
	"[::1":                        "IPv6",
	"192.0.2.010":                 "leading zeros",
	"192.0.2":                     "four numbers",
	"a..b":                        "dot",
	"ipmi://{nme}-bmc":            "'{'",
	"ipmi://a b":                  "' '",
	"ipmi://a\x1b[2J":             `'\x1b'`,
	"ipmi://a\u2011b":             `'\u2011'`,
	"ipmi://b?password=hunter2":   "one option",
	"ipmi://b?privilegelevel=top": "OPERATOR",
	"ipmi+http://b":               "unknown scheme",
	"https+http://b":              "unknown scheme",
	"redfish+ftp://b":             "unknown scheme",
	"http://b":                    "redfish+http://",
	"irmc://b":                    "Metal3's irmc scheme is not supported",
	"idrac+https://b":             "Metal3's idrac scheme is not supported",
	"redfish://b/a?hunter2":       "no options",
	"redfish://b/a/../c":          "path",
	"redfish://b/Systems/{id}":    "placeholder",
	strings.Repeat("a", 2000):     "longer",
}

func TestParse(t *testing.T) {
	for text, want := range good {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestEveryRedfishScheme(t *testing.T) {
	for _, name := range strings.Fields("redfish idrac-redfish ilo5-redfish redfish-virtualmedia idrac-virtualmedia ilo5-virtualmedia redfish-uefihttp") {
		for suffix, port := range map[string]int{"": 443, "+https": 443, "+http": 80} {
			want := Address{Protocol: Redfish, Host: "b", Port: port, PlainHTTP: port == 80, System: system}
			if got, err := Parse(name + suffix + "://b" + system); got != want || err != nil {
				t.Errorf("%s%s: got %+v, %v", name, suffix, got, err)
			}
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range bad {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%.40q): %v; want %q and no password", text, err, want)
		}
	}
}

func TestKey(t *testing.T) {
	systems := [][]string{
		{"b", "B.:623", "ipmi://b?privilegelevel=USER"},
		{"b:624"},
		{"[2001:db8::1]", "ipmi://[2001:DB8:0:0::1]:623"},
		{"192.0.2.1", "[::ffff:192.0.2.1]"},
		{"https://b", "redfish://b:443/redfish/v1/"},
		{"redfish://b" + system, "idrac-virtualmedia+http://B" + system + "/"},
		{"redfish://b/redfish/v1/Systems/2"},
	}
	keys := map[string]bool{}
	for i, spellings := range systems {
		for _, text := range spellings {
			a, err := Parse(text)
			keys[a.Key()] = true
			if err != nil || len(keys) != i+1 {
				t.Fatalf("%q has the key %q (%v), among %v", text, a.Key(), err, keys)
			}
		}
	}
}

func TestOwners(t *testing.T) {
	const whole, one, two = "redfish://b", "redfish://b" + system, "redfish://b/redfish/v1/Systems/2"
	for pair, want := range map[[2]string]bool{
		{whole, whole}: true, {one, one}: true, {whole, one}: true, {one, whole}: true,
		{one, two}: false, {whole, "redfish://b:8443" + system}: false, {one, "redfish://c"}: false,
	} {
		first, _ := Parse(pair[0])
		second, _ := Parse(pair[1])
		owners := Owners[string]{}
		owners.Give(first, "n1")
		if owner, taken := owners.Of(second); taken != want || (owner == "n1") != want {
			t.Errorf("%v: got %q, %v", pair, owner, taken)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range good {
		f.Add(text)
	}
	for text := range bad {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Parse(text)
		if err != nil {
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("unprintable error %q", err)
			}
			return
		}
		if host, _, err := net.SplitHostPort(a.Endpoint()); err != nil || host != a.Host {
			t.Fatalf("endpoint %q of %+v: %v", a.Endpoint(), a, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		if _, err := Parse("redfish://n1-bmc.example.net" + system); err != nil {
			b.Fatal(err)
		}
	}
}
