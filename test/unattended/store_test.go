package unattended

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
	"github.com/nodepower/nodepower/internal/lab/probe"
)

func TestUnreadableRecordRefusesItsHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ record, says, advice string }{
		"cut short":     {`{"version":1,"action":"off","pha`, "damaged", probe.Record + "-"},
		"empty":         {``, "damaged", probe.Record + "-"},
		"unknown phase": {`{"version":1,"action":"off","phase":"melting"}`, "melting", probe.Record + "-"},
		"newer":         {`{"version":99,"phase":{"step":3}}`, "format 99", "release"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := labtest.New(t, labtest.Workers(2)...)
			bad, good := s.Hosts[0], s.Hosts[1]
			value, err := json.Marshal(c.record)
			must(t, err)
			s.PatchNode(bad, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, probe.Record, value))

			for _, command := range []string{"off", "on", "drain"} {
				probe.WantResult(t, s.Run(command, bad.Name, "--yes", "-o", "json").Want(3, c.says, c.advice), bad, "refused", "record")
			}
			probe.WantResult(t, s.Run("reboot", bad.Name, "--yes", "-o", "json").Want(4, c.says, c.advice), bad, "deferred", "record")
			s.Run("status").Want(0, c.says)
			probe.WantResult(t, s.Run("off", "--all", "--keep-going", "--yes", "-o", "json").Want(1), good, "done", "")
			wantUntouched(t, bad)
			if got, ok := s.Node(bad).Annotations[probe.Record]; !ok || got != c.record {
				t.Errorf("the record became %q", got)
			}

			s.Kubectl("annotate", "node", bad.Node, probe.Record+"-")
			s.Run("off", bad.Name, "--yes").Want(0)
		})
	}
}

func TestDamagedRecordInTheStateFolder(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, lab.Spec{NoNode: true})
	m := s.Hosts[0]
	s.Run("off", m.Name, "--yes").Want(0)
	path := filepath.Join(s.StateDir, "hosts", m.Name+".json")
	must(t, os.Truncate(path, 20))

	s.Run("on", m.Name, "--yes").Want(3, "damaged", filepath.Base(path))
	probe.WantActions(t, m, bmc.SoftOff)

	must(t, os.Remove(path))
	s.Run("on", m.Name, "--yes").Want(0)
	probe.WantActions(t, m, bmc.SoftOff, bmc.PowerOn)
}

// Permissions do not stop root, so two of these spoil a state folder in ways that stop anyone.
var spoilers = map[string]func(t *testing.T, dir string){
	"read-only": func(t *testing.T, dir string) {
		must(t, os.RemoveAll(dir))
		must(t, os.Mkdir(dir, 0o500))
		if os.Mkdir(filepath.Join(dir, "try"), 0o700) == nil {
			t.Skip("this user can write to a read-only folder")
		}
	},
	"nothing can be made in it": func(t *testing.T, dir string) {
		must(t, os.RemoveAll(dir))
		must(t, os.WriteFile(dir, nil, 0o400))
	},
	"full": func(t *testing.T, dir string) {
		if _, err := os.Stat("/dev/full"); err != nil {
			t.Skip("this system has no device that is always full")
		}
		must(t, os.MkdirAll(dir, 0o700))
		must(t, os.RemoveAll(filepath.Join(dir, "journal.jsonl")))
		must(t, os.Symlink("/dev/full", filepath.Join(dir, "journal.jsonl")))
	},
}

func TestUnusableStateFolderStrandsNoNode(t *testing.T) {
	t.Parallel()
	for name, spoil := range spoilers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := labtest.New(t, labtest.Workers(1)...)
			m := s.Hosts[0]
			p, gate := startHeld(t, s, "preOff", "off", m.Name, "--yes")
			spoil(t, s.StateDir)
			gate.Open()

			p.Wait().Want(0, "journal", s.StateDir)
			s.Run("on", m.Name, "--yes").Want(0, "journal", s.StateDir)
			wantRebooted(t, m)
			probe.WantInService(t, s, m)
		})
	}
}

// The record of a host in no cluster is in the state folder itself.
func TestUnusableStateFolderStrandsNoStandaloneHost(t *testing.T) {
	t.Parallel()
	s := labtest.New(t, lab.Spec{NoNode: true})
	m := s.Hosts[0]
	p, gate := startHeld(t, s, "postOff", "reboot", m.Name, "--yes")
	spoilers["nothing can be made in it"](t, s.StateDir)
	gate.Open()

	p.Wait()
	probe.WantActions(t, m, bmc.SoftOff, bmc.PowerOn)

	// What cannot be recorded is not begun.
	if r := s.Run("off", m.Name, "--yes"); r.Code == 0 {
		t.Errorf("off went on without a record: %s", r)
	} else {
		r.Want(r.Code, "--state-dir")
	}
	probe.WantActions(t, m, bmc.SoftOff, bmc.PowerOn)
}
