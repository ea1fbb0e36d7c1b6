package lab

import (
	"os/exec"
	"runtime"
)

// Spawn starts cmd and returns a channel that gets the result of waiting for
// it. On Linux the child dies with this process, however that ends.
func Spawn(cmd *exec.Cmd) (<-chan error, error) {
	tie(cmd)
	started, done := make(chan error), make(chan error, 1)
	go func() {
		// The parent whose death Linux signals is a thread, not a process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			done <- cmd.Wait()
		}
	}()
	return done, <-started
}

// Run is Spawn, and waits.
func Run(cmd *exec.Cmd) error {
	done, err := Spawn(cmd)
	if err != nil {
		return err
	}
	return <-done
}
