package process

import (
	"os/exec"
	"testing"

	"github.com/nodepower/nodepower/internal/testenv"
)

func TestAlive(t *testing.T) {
	self := Self()
	for name, c := range map[string]struct {
		id           ID
		alive, known bool
	}{
		"this process":           {self, true, true},
		"an earlier one's PID":   {ID{self.Machine, self.PID, "1"}, false, true},
		"another machine or pod": {ID{"elsewhere", self.PID, self.Started}, false, false},
		"no machine":             {ID{PID: self.PID}, false, false},
		"a process group":        {ID{self.Machine, -1, ""}, false, false},
	} {
		if alive, known := c.id.Alive(); alive != c.alive || known != c.known {
			t.Errorf("%s: got alive %t, known %t", name, alive, known)
		}
	}
}

func TestAProcessIsDeadBeforeAndAfterItIsReaped(t *testing.T) {
	child := exec.CommandContext(t.Context(), testenv.Tool(t, "coreutils", "cat"))
	stdin, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	id := ID{Machine: Self().Machine, PID: child.Process.Pid}
	id.Started, _ = stat(id.PID)
	dead := func() bool { alive, known := id.Alive(); return known && !alive }

	if dead() {
		t.Error("it is dead while it runs")
	}
	stdin.Close()
	testenv.Eventually(t, "the zombie counts as dead", dead)
	if err := child.Wait(); err != nil || !dead() {
		t.Errorf("once reaped: dead %t, %v", dead(), err)
	}
}
