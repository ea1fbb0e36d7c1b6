package inventory

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodepower/nodepower/internal/hostrange"
)

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const clean = head + `- name: "007"
  labels: {spare: "no", slot: "1.10", row: "0x1F"}
  bmc: {address: "https://{name}.example.net", insecure: true}
- name: "no"
  labels: {spare: "no", slot: "2", row: "0x1F"}
  bmc: {address: "https://{name}.example.net", insecure: true}
windows: {"1": {days: [sat], start: "22:00", end: "04:00", timezone: UTC}}
`
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	dir := t.TempDir()
	want, err := Load(write(t, dir, "i.yaml", clean))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":           crlf,
		"BOM":            "\ufeff" + crlf,
		"UTF-16LE":       utf16(t, unicode.LittleEndian, crlf),
		"UTF-16BE":       utf16(t, unicode.BigEndian, clean),
		"markers":        "---\n" + clean + "...\n",
		"trailing ---":   "# hosts\n---\n" + clean + "---\n",
		"empty sections": clean + "hooks:\ndefaults:\nclusters:\n",
		"tabs elsewhere": strings.ReplaceAll(clean, "\n", "\t# note\n"),
		"no quotes, anchors and merge keys": head + `- &first
  name: 007
  labels: &labels {spare: no, slot: 1.10, row: 0x1F}
  bmc: {address: "https://{name}.example.net", insecure: Yes}
- name: no
  <<: *first
  labels: {<<: [{slot: 2}, *labels]}
windows: {1: {days: [SATURDAY, sat], start: 22:00, end: 4:00, timezone: UTC}}`,
	} {
		got, err := Load(write(t, dir, "i.yaml", text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, got, sameInventory); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestLinesAreTheSameInEveryEncoding(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll(oneHost+"defaults:\n\tcluster: none\n", "\n", "\r\n")
	fault{utf16(t, unicode.LittleEndian, text), 6, "tab"}.check(t)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	laughs := "a0: &a0 [" + strings.Repeat("x,", 99) + "x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 100))
	}
	chain := "a0: &a0 {}\n"
	for i := 1; i < 50; i++ {
		chain += fmt.Sprintf("a%d: &a%d {<<: *a%d}\n", i, i, i-1)
	}
	var labels string
	for i := range maxLabels + 1 {
		labels += fmt.Sprintf("k%d: v,", i)
	}
	for _, f := range []fault{
		{withHost("name: 'n[1-999999999]', bmc: {address: '{name}'}"), 4, "200000 hosts"},
		{withHost("name: 'a[1-150000]'") + "- name: b[1-50001]\n", 5, "200000 hosts"},
		{head + strings.Repeat("- a\n", maxHosts+9), maxHosts + 4, "200000 hosts"},
		{withHost("name: n1, bmc: {address: b}, labels: {" + labels + "}"), 4, "128 labels"},
		{laughs, 4, "aliases written out"},
		{chain, 33, "nested more than 32"},
		{"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), 1, "nested more than 32"},
		{"a: " + strings.Repeat("[", 20_000), 1, "nested 32 deep"},
		{"a: [" + strings.Repeat("x,", maxItems) + "]", 1, "lines and commas"},
	} {
		t.Run(f.says, func(t *testing.T) { f.check(t) })
	}
}

func TestHostsInBracketsAreCountedBeforeParsing(t *testing.T) {
	t.Parallel()
	const host = `{"name": "n[1]", "bmc": {"address": "{name}"}, "labels": {}}, # {}, {}` + "\n"
	full := `{"hosts": [` + strings.Repeat(host, maxHosts)
	fault{full + "{ not YAML", maxHosts + 1, "200000 hosts"}.check(t)
	for name, text := range map[string]string{
		"at the limit": full + `], "hooks": [{}, {}]}`,
		"in a comment": "# hosts: [\nhosts:\n" + strings.Repeat("- bmc: {}\n  labels: {}\n", maxHosts),
	} {
		if _, found := excessHostInBrackets([]byte(text)); found {
			t.Errorf("%s: refused", name)
		}
	}
}

func TestLargeFileIsRefusedUnread(t *testing.T) {
	t.Parallel()
	path := write(t, t.TempDir(), "i.yaml", oneHost)
	if err := os.Truncate(path, maxFileSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestSyntaxErrorInALongFile(t *testing.T) {
	t.Parallel()
	fault{head + strings.Repeat("- a\n", 21_000) + "- b: 1\n c: 2\n" + strings.Repeat("- a\n", 1000), 21_005, "indentation"}.check(t)
}

func FuzzLoad(f *testing.F) {
	frozen, err := os.ReadFile("testdata/version1.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(frozen))
	for _, fault := range faultsOfYAML {
		f.Add(fault.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := Load(write(t, t.TempDir(), "i.yaml", text))
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' && r != '\n' }) {
				t.Fatalf("got %T %q", err, err)
			}
			return
		}
		if len(inv.Hosts) == 0 {
			t.Fatal("no hosts, and no error")
		}
		for _, h := range inv.Hosts {
			if !hostrange.IsName(h.Name) || h.BMC.Address == "" || h.BMC.Credentials == nil || (h.Cluster == "") != (h.Node == "") {
				t.Fatalf("incomplete host %+v", h)
			}
		}
	})
}
