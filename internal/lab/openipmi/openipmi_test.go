package openipmi

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/nodepower/nodepower/bmc"
	"github.com/nodepower/nodepower/internal/testenv"
)

func TestEndsWithAKilledTest(t *testing.T) {
	const child = "OPENIPMI_TEST_CHILD"
	if os.Getenv(child) != "" {
		fmt.Fprintln(os.Stdout, Start(t, bmc.On).port)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	testenv.Tool(t, "openipmi", "ipmi_sim")
	b := &BMC{t: t}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), child+"=1", "TMPDIR="+t.TempDir())
	_, err := cmd.StdinPipe()
	b.check(err)
	out, err := cmd.StdoutPipe()
	b.check(err)
	b.check(cmd.Start())
	_, err = fmt.Fscan(bufio.NewReader(out), &b.port)
	b.check(err)
	testenv.Eventually(t, "ipmi_sim answers", b.answers)
	b.check(cmd.Process.Kill())
	_ = cmd.Wait()
	testenv.Eventually(t, "ipmi_sim is gone", func() bool { return !b.answers() })
}

func TestSilence(t *testing.T) {
	b := Start(t, bmc.On)
	b.Act(bmc.SoftOff)
	if got := b.Actions(); b.Power() != bmc.Off || len(got) != 1 || got[0] != bmc.SoftOff {
		t.Errorf("%v after %v, want off after a soft off", b.Power(), got)
	}
	if b.Silence(); b.answers() {
		t.Error("it still answers")
	}
}
