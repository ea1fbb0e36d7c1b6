// Package labtest gives each test a Site: its own machines, BMCs, namespace and
// inventory on a real control plane, and the real nodepower binary to run.
//
//	func TestMain(m *testing.M) { labtest.Main(m) }
//
//	func TestOff(t *testing.T) {
//		t.Parallel()
//		s := labtest.New(t, labtest.Workers(2)...)
//		n1 := s.Hosts[0]
//		s.Deployment(labtest.Workload{Name: "web", Replicas: 2, On: n1})
//		s.Run("off", n1.Name, "--yes").Want(0)
//		if got := n1.Requests(); len(got) != 1 || !got[0].Drained() {
//			t.Errorf("the BMC got %v", got)
//		}
//	}
//
// The sites that New makes share one cluster, and nodepower sees all its nodes.
// A test whose outcome depends on the whole cluster (quorum, the count of
// unavailable nodes, free capacity, "cluster down") must have it alone: leave
// out t.Parallel, which costs nothing to set up, or use NewPrivate.
//
// Helpers fail the test rather than return errors, so call them from its goroutine.
package labtest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/nodepower/nodepower/internal/lab"
)

// process holds what the tests of one package share.
var process struct {
	dir string // set by Main
	lab *lab.Lab
}

// Main runs a package's tests, and then stops the control plane if any of them
// started it. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if process.dir, err = os.MkdirTemp("", "labtest-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if process.lab != nil {
		if err := process.lab.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.RemoveAll(process.dir)
	os.Exit(code)
}

var sharedLab = sync.OnceValues(func() (l *lab.Lab, err error) {
	if _, err := lab.Build(context.Background(), func(line string) { fmt.Fprintln(os.Stderr, line) }); err != nil {
		return nil, err
	}
	process.lab, err = lab.Start(context.Background(), lab.Options{})
	return process.lab, err
})

func needMain(t testing.TB) {
	t.Helper()
	if process.dir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { labtest.Main(m) }")
	}
}

// Workers describes n workers, whose BMCs speak Redfish and IPMI in turn.
func Workers(n int) []lab.Spec {
	specs := make([]lab.Spec, n)
	for i := range specs {
		specs[i].Protocol = []lab.Protocol{lab.Redfish, lab.IPMI}[i%2]
	}
	return specs
}

// ControlPlanes is Workers for control-plane nodes.
func ControlPlanes(n int) []lab.Spec {
	specs := Workers(n)
	for i := range specs {
		specs[i].ControlPlane = true
	}
	return specs
}

// EachProtocol runs test as a parallel subtest for Redfish and for IPMI.
func EachProtocol(t *testing.T, test func(t *testing.T, protocol lab.Protocol)) {
	for _, protocol := range []lab.Protocol{lab.Redfish, lab.IPMI} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}
