// Package process identifies processes and boots, so that nodepower can tell the
// machine it runs on, and whether a lock's holder on it is dead. It needs Linux's
// /proc; elsewhere it knows nothing, and says so.
package process

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// BootID returns the running kernel's boot ID, as a kubelet reports it.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// ID names one process for all time.
type ID struct {
	// Machine names the boot and the PID namespace within which PID has a meaning.
	Machine string `json:"machine,omitempty"`
	PID     int    `json:"pid"`
	// Started tells the process from a later one with its PID.
	Started string `json:"started,omitempty"`
}

// Self returns this process's ID.
func Self() ID {
	id := ID{PID: os.Getpid()}
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if boot := BootID(); err == nil && boot != "" {
		id.Machine = boot + "/" + namespace
		id.Started, _ = stat(id.PID)
	}
	return id
}

// Alive reports whether the process runs, if that can be known from here.
func (id ID) Alive() (alive, known bool) {
	if id.Machine == "" || id.PID <= 0 || id.Machine != Self().Machine {
		return false, false
	}
	if errors.Is(syscall.Kill(id.PID, 0), syscall.ESRCH) {
		return false, true
	}
	// /proc may hide other users' processes.
	started, zombie := stat(id.PID)
	return started == id.Started && !zombie, started != ""
}

func stat(pid int) (started string, zombie bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields after the program's name, which may hold anything, start with the third.
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) < 20 {
		return "", false
	}
	return fields[19], fields[0] == "Z"
}
