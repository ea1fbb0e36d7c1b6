package command_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/hooks/command"
	"github.com/nodepower/nodepower/internal/phrase"
)

var n1 = hooks.Host{Name: "n1", Node: "n1.example.net", Labels: map[string]string{"rack": "r1", "example.net/gpu-kind": "a100"}}

func preOff(argv ...string) command.Options {
	return command.Options{Name: "test", Commands: map[hooks.Stage][]string{hooks.PreOff: argv}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func script(text string) command.Options { return preOff("sh", "-c", text) }

// run returns the command's output lines and the hook's error.
func run(t *testing.T, o command.Options, call hooks.Call) (lines []string, err error) {
	o.Trace = func(line string) { lines = append(lines, line) }
	_, err = command.New(o).Run(t.Context(), call)
	return lines, err
}

func wantError(t *testing.T, err error, code, message string) {
	t.Helper()
	if got, ok := errors.AsType[*hooks.Error](err); !ok || got.Code != code || got.Message != message {
		t.Errorf("error = %#v\nwant %s: %s", err, code, message)
	}
}

func TestArguments(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		host hooks.Host
		want []string
	}{
		{n1, []string{"n1", "on=n1.example.net", "$HOME; * {other}"}},
		{hooks.Host{Name: "backup"}, []string{"backup", "on=backup", "$HOME; * {other}"}},
		{hooks.Host{Name: "{node}", Node: "a b"}, []string{"{node}", "on=a b", "$HOME; * {other}"}},
	} {
		got, err := run(t, preOff("printf", `%s\n`, "{name}", "on={node}", "$HOME; * {other}"), hooks.Call{Stage: hooks.PreOff, Host: c.host})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q, %v; want %q", c.host, got, err, c.want)
		}
	}
	_, err := run(t, preOff("echo", "{name}"), hooks.Call{Stage: hooks.PreOff})
	wantError(t, err, "hook-failed", `preOff uses {name} or {node}, but runs once for all hosts: remove them, or "scope: run"`)
}

func TestEnvironment(t *testing.T) {
	t.Setenv("BMC_PASSWORD", "must not be inherited")
	o := preOff("env")
	o.Env = []string{"KEPT=1", "NODEPOWER_HOST=old", "NODEPOWER_NODE=old", "NODEPOWER_LABEL_OLD=old", "NODEPOWER_REASON=old"}
	always := []string{"KEPT=1", "NODEPOWER_STAGE=preOff", "NODEPOWER_ACTION=off", "NODEPOWER_REASON=new $(DIMM)"}
	for _, c := range []struct {
		host hooks.Host
		want []string
	}{
		{hooks.Host{}, nil},
		{n1, []string{"NODEPOWER_HOST=n1", "NODEPOWER_NODE=n1.example.net", "NODEPOWER_LABEL_EXAMPLE_NET_GPU_KIND=a100", "NODEPOWER_LABEL_RACK=r1"}},
	} {
		got, err := run(t, o, hooks.Call{Stage: hooks.PreOff, Host: c.host, Action: "off", Reason: "new $(DIMM)"})
		if diff := cmp.Diff(slices.Concat(always, c.want), got); diff != "" || err != nil {
			t.Error(err, diff)
		}
	}
}

func TestStages(t *testing.T) {
	t.Parallel()
	o := command.Options{Commands: map[hooks.Stage][]string{hooks.PostOn: {"sh", "-c", "echo postOn as $NODEPOWER_STAGE"}}}
	check := func(stage hooks.Stage, want ...string) {
		t.Helper()
		if got, err := run(t, o, hooks.Call{Stage: stage, Host: n1}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", stage, got, err, want)
		}
	}
	check(hooks.PreOff)
	check(hooks.Recheck)
	check(hooks.PostOn, "postOn as postOn")
	check(hooks.Undo)
	o.Commands[hooks.PreOff] = []string{"true"}
	check(hooks.Undo, "postOn as undo")
	o.Commands[hooks.Undo] = []string{"echo", "own undo"}
	check(hooks.Undo, "own undo")
}

func TestProgramIsFoundFromTheFolderAndHasNoInput(t *testing.T) {
	t.Parallel()
	o := preOff("./shell", "-c", "cat; ls")
	o.Dir = t.TempDir()
	if err := os.Symlink("/bin/sh", filepath.Join(o.Dir, "shell")); err != nil {
		t.Fatal(err)
	}
	if got, err := run(t, o, hooks.Call{Stage: hooks.PreOff}); err != nil || !slices.Equal(got, []string{"shell"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		o    command.Options
		want string
	}{
		"silent":            {script("exit 3 # token"), "failed (exit status 3)"},
		"last lines":        {script("seq 20000; echo; printf bad >&2; exit 1"), "failed (exit status 1): 19999 | 20000 | bad"},
		"signal":            {script("kill -KILL $$"), "failed (signal: killed)"},
		"terminal codes":    {script(`printf '\033[31mred\033[0m\r\nbell\007x\n'; exit 1`), "failed (exit status 1): red | bell x"},
		"endless line":      {script("printf %0999999d 0; exit 1"), "failed (exit status 1): " + strings.Repeat("0", 200) + "..."},
		"password at a cut": {script("printf %0196dhun 0; printf ter2; exit 1"), "failed (exit status 1): " + strings.Repeat("0", 196) + "***"},
		"not on the path":   {preOff("no-such-program", "token"), `could not start "no-such-program": executable file not found in $PATH`},
		"no such file":      {preOff("./gone", "token"), `could not start "./gone": no such file or directory`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.o.Redact = func(s string) string { return strings.ReplaceAll(s, "hunter2", "***") }
			lines, err := run(t, c.o, hooks.Call{Stage: hooks.PreOff, Host: n1})
			wantError(t, err, "hook-failed", "preOff "+c.want)
			if strings.Contains(strings.Join(lines, ""), "hun") {
				t.Error("the trace holds the password")
			}
		})
	}
}

func TestOptionalWarns(t *testing.T) {
	t.Parallel()
	o := script("echo down; exit 1")
	o.Optional = true
	result, err := command.New(o).Run(t.Context(), hooks.Call{Stage: hooks.PreOff})
	if want := []string{"going on without hook test: preOff failed (exit status 1): down"}; err != nil || !slices.Equal(result.Warnings, want) {
		t.Errorf("got %q, %v", result.Warnings, err)
	}
}

func TestRetry(t *testing.T) {
	t.Parallel()
	o := script(`echo >>tries; [ $(wc -l <tries) -ge 3 ] || { echo HEALTH_WARN; exit 1; }`)
	o.Dir, o.Retry = t.TempDir(), time.Millisecond
	var waits []string
	_, err := run(t, o, hooks.Call{Stage: hooks.PreOff, Report: func(p hooks.Progress) { waits = append(waits, p.Waiting) }})
	want := slices.Repeat([]string{"preOff to pass; it is tried every 1ms, and failed (exit status 1): HEALTH_WARN"}, 2)
	if err != nil || !slices.Equal(waits, want) {
		t.Errorf("got %q, %v", waits, err)
	}
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	o := preOff("sleep", "600")
	o.Timeout = 50 * time.Millisecond
	_, err := run(t, o, hooks.Call{Stage: hooks.PreOff})
	wantError(t, err, "hook-timeout", "preOff did not finish within its timeout of 50ms")
}

func TestGateThatNeverPasses(t *testing.T) {
	t.Parallel()
	o := script("echo HEALTH_ERR; exit 2")
	o.Retry = time.Hour
	// A busy machine may need longer for one try.
	for o.Timeout = 100 * time.Millisecond; o.Timeout < time.Minute; o.Timeout *= 2 {
		tried := false
		_, err := run(t, o, hooks.Call{Stage: hooks.PreOff, Report: func(hooks.Progress) { tried = true }})
		if tried {
			wantError(t, err, "hook-timeout", "preOff did not pass within its timeout of "+phrase.Duration(o.Timeout)+"; it last failed (exit status 2): HEALTH_ERR")
			return
		}
	}
	t.Fatal("no try was reported")
}

func TestCancellationEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	// Every process holds the FIFO open, so it reads EOF when all are gone.
	for name, c := range map[string]struct{ script, heard string }{
		"TERM comes first":        {`trap 'echo bye >&3; exit' TERM; echo ready; while :; do sleep 0.1; done`, "bye\n"},
		"a child that ignores it": {`(trap '' TERM; echo ready; sleep 600) & wait`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := script("exec 3>fifo; " + c.script)
			o.Dir, o.Optional = t.TempDir(), true
			fifo := filepath.Join(o.Dir, "fifo")
			if err := syscall.Mkfifo(fifo, 0o600); err != nil {
				t.Fatal(err)
			}
			heard := make(chan []byte, 1)
			go func() {
				file, err := os.OpenFile(fifo, os.O_RDONLY, 0)
				if err == nil {
					defer file.Close()
				}
				text, _ := io.ReadAll(file)
				heard <- text
			}()
			ctx, cancel := context.WithCancelCause(t.Context())
			signal := errors.New("interrupted")
			o.Trace = func(string) { cancel(signal) }
			if _, err := command.New(o).Run(ctx, hooks.Call{Stage: hooks.PreOff}); !errors.Is(err, signal) {
				t.Fatalf("error = %v, want the cause even from an optional hook", err)
			}
			select {
			case text := <-heard:
				if string(text) != c.heard {
					t.Errorf("heard %q, want %q", text, c.heard)
				}
			case <-time.After(2 * time.Minute):
				t.Error("a process outlived the hook")
			}
		})
	}
}

func TestBackgroundChildIsLeftAlone(t *testing.T) {
	t.Parallel()
	lines, err := run(t, script("sleep 600 & echo $!"), hooks.Call{Stage: hooks.PreOff})
	if err != nil || len(lines) != 1 {
		t.Fatalf("got %q, %v", lines, err)
	}
	pid, err := strconv.Atoi(lines[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the child is gone: %v", err)
	}
}
