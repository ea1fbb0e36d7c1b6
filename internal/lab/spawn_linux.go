package lab

import (
	"os"
	"os/exec"
	"syscall"
)

// tie also takes the child out of the terminal's process group, so that Ctrl-C
// reaches the lab alone and it can stop things in order.
func tie(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

func killGroup(p *os.Process) error { return syscall.Kill(-p.Pid, syscall.SIGKILL) }
