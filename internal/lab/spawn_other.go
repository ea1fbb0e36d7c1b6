//go:build !linux

package lab

import (
	"os"
	"os/exec"
)

// tie leaves the child in our process group, where Ctrl-C reaches it.
func tie(*exec.Cmd) {}

func killGroup(p *os.Process) error { return p.Kill() }
