package labtest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// Result is how a command ended.
type Result struct {
	// Code is the exit code, or -1 if a signal killed the process.
	Code           int
	Stdout, Stderr string

	t    testing.TB
	args []string
}

func (r Result) command() string {
	return filepath.Base(r.args[0]) + " " + strings.Join(r.args[1:], " ")
}

func (r Result) String() string {
	return fmt.Sprintf("$ %s\n%s%s[exit %d]", r.command(), r.Stderr, r.Stdout, r.Code)
}

// Want ends the test unless the exit code is code, and each text is in standard
// output or standard error.
func (r Result) Want(code int, texts ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s: exit %d, want %d", r.command(), r.Code, code)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("%s: the output lacks %q", r.command(), text)
		}
	}
	return r
}

// Decode reads standard output, which must be one JSON document, into v.
func (r Result) Decode(v any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), v); err != nil {
		r.t.Fatalf("%s: the output is not one JSON document: %v", r.command(), err)
	}
}

// JSON decodes the output of a command that had "-o json".
func (r Result) JSON() Report {
	r.t.Helper()
	var report Report
	r.Decode(&report)
	return report
}

// Host returns one host's part of JSON.
func (r Result) Host(name string) HostReport {
	r.t.Helper()
	for _, host := range r.JSON().Hosts {
		if host.Name == name {
			return host
		}
	}
	r.t.Fatalf("%s: the output has no host %s", r.command(), name)
	return HostReport{}
}

// Report has the fields that all commands' JSON shares. It is kept apart from
// nodepower's own types, as a script's idea of them would be. For other fields,
// use Decode.
type Report struct {
	Version  int
	Command  string
	ExitCode int
	Error    string
	Hosts    []HostReport
}

// HostReport is an entry of Report.Hosts.
type HostReport struct {
	Name, Node, Result, Code, Power, Error string

	Warnings []string
	Blockers []struct{ Pod, Reason, Detail string }
	Steps    []struct {
		Name    string
		Seconds float64
	}
}
