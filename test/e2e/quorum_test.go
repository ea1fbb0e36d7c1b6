package e2e

import (
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// Quorum is counted over the whole cluster, so no test here is parallel.

func TestQuorum(t *testing.T) {
	s := newSite(t, labtest.ControlPlanes(3)...)
	n1, n2, n3 := s.Hosts[0], s.Hosts[1], s.Hosts[2]

	s.run("off", n1.Name, n2.Name, "--yes").Want(3, "--allow quorum")
	s.wantOnlyReads()

	// A node with a record is unavailable, though it still runs.
	s.run("drain", n1.Name, "--yes").Want(0)
	wantRefused(t, s.do("off", n2.Name), n2, n1.Node, "--allow quorum")
	s.run("on", n1.Name, "--yes").Want(0)

	s.MarkDead(n3)
	wantRefused(t, s.do("off", n2.Name), n2, n3.Node, "--allow quorum")
	wantActions(t, n2)
	s.run("off", n2.Name, "--yes", "--allow", "quorum").Want(0)
	wantActions(t, n2, bmc.SoftOff)

	s.run("fence", n3.Name, "--yes").Want(0)
	wantActions(t, n3, bmc.HardOff)
}

func TestQuorumLostDuringTheDrain(t *testing.T) {
	s := newSite(t, labtest.ControlPlanes(3)...)
	n1 := s.Hosts[0]
	s.pinned("db", n1)
	wantAsBefore := s.remember(n1)

	off := s.begin("off", n1.Name)
	off.Until("it tries an eviction", s.evicting)
	s.MarkDead(s.Hosts[2])
	s.Kubectl("delete", "pdb", "db")
	wantAll(t, wantResult(t, s.wait(off).Want(1), n1, "failed", "on").Error, "quorum")
	wantActions(t, n1)
	wantAsBefore()
}

func TestOnlyControlPlane(t *testing.T) {
	s, n1 := single(t, lab.Spec{ControlPlane: true})

	s.Configure(`credentials: {default: {password: {env: null, secret: ` + s.passwordSecret() + `}}}`)
	wantRefused(t, s.do("off", n1.Name, "--allow", "unmanaged,quorum,self,metal3,no-cluster,unverified,capacity"), n1, "only copy", "password")
	s.wantOnlyReads()
	wantActions(t, n1)

	s.Configure(`credentials: {default: {password: {secret: null, env: ` + lab.PasswordEnv + `}}}`)
	host := wantResult(t, s.do("off", n1.Name).Want(0), n1, "done", "off")
	wantAll(t, warnings(host), "only control")
}
