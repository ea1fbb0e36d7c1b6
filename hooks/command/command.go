// Package command is the hook that runs a program at each stage, with no shell.
package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodepower/nodepower/hooks"
	"github.com/nodepower/nodepower/internal/phrase"
)

// Options describe a hook made of commands.
type Options struct {
	Name string
	// Commands holds an argv for each stage that has one. In an argv, {name} and
	// {node} are filled in.
	Commands map[hooks.Stage][]string
	// Dir is the commands' working folder.
	Dir string
	// Env is the base environment, already free of passwords.
	Env []string
	// Timeout bounds one stage with all its tries. Zero means five minutes.
	Timeout time.Duration
	// Retry is the pause before a failed command runs again. Zero means one try.
	Retry time.Duration
	// Optional turns a failure into a warning.
	Optional bool
	// Redact, if set, hides passwords in a line of a command's output.
	Redact func(string) string
	// Trace, if set, gets each line of output, redacted and safe to print.
	Trace func(line string)
}

const (
	codeFailed  = "hook-failed"
	codeTimeout = "hook-timeout"
)

// New returns the hook. Its failures are a *hooks.Error with the code
// hook-failed or hook-timeout.
func New(o Options) hooks.Hook {
	o.Timeout = cmp.Or(o.Timeout, 5*time.Minute)
	return hook{o}
}

type hook struct{ opts Options }

func (h hook) Name() string { return h.opts.Name }

func (h hook) Run(ctx context.Context, call hooks.Call) (hooks.Result, error) {
	argv, stage := h.opts.Commands[call.Stage], string(call.Stage)
	// Without a preOff there is nothing to undo, and a postOn is a gate that would only wait.
	if len(argv) == 0 && call.Stage == hooks.Undo && len(h.opts.Commands[hooks.PreOff]) > 0 {
		argv, stage = h.opts.Commands[hooks.PostOn], "postOn (as undo)"
	}
	if len(argv) == 0 {
		return hooks.Result{}, nil
	}
	failure := h.try(ctx, argv, call)
	if failure == nil {
		return hooks.Result{}, nil
	}
	if ctx.Err() != nil {
		return hooks.Result{}, fmt.Errorf("%s was stopped: %w", stage, context.Cause(ctx))
	}
	failure.Message = stage + " " + failure.Message
	if h.opts.Optional {
		return hooks.Result{Warnings: []string{"going on without hook " + h.opts.Name + ": " + failure.Message}}, nil
	}
	return hooks.Result{}, failure
}

// try runs argv until it passes, or may not be tried again.
func (h hook) try(ctx context.Context, argv []string, call hooks.Call) *hooks.Error {
	argv, ok := fill(argv, call.Host)
	if !ok {
		return &hooks.Error{Code: codeFailed, Message: `uses {name} or {node}, but runs once for all hosts: remove them, or "scope: run"`}
	}
	ctx, cancel := context.WithTimeout(ctx, h.opts.Timeout)
	defer cancel()
	env := environment(h.opts.Env, call)

	var last string // how the latest finished try failed
	for {
		out := &output{redact: h.opts.Redact, trace: h.opts.Trace}
		ended, err := execute(ctx, argv, h.opts.Dir, env, out)
		switch {
		case err == nil:
			return nil
		case ended == notStarted:
			return &hooks.Error{Code: codeFailed, Message: "could not start " + printable(err.Error())}
		case ended == stopped && last == "":
			return &hooks.Error{Code: codeTimeout, Message: fmt.Sprintf("did not finish within its timeout of %s%s", phrase.Duration(h.opts.Timeout), out.tail())}
		case ended == exited:
			last = fmt.Sprintf("failed (%v)%s", err, out.tail())
			if h.opts.Retry <= 0 {
				return &hooks.Error{Code: codeFailed, Message: last}
			}
			if call.Report != nil {
				call.Report(hooks.Progress{Waiting: fmt.Sprintf("%s to pass; it is tried every %s, and %s", call.Stage, phrase.Duration(h.opts.Retry), last)})
			}
		}
		select {
		case <-ctx.Done():
			return &hooks.Error{Code: codeTimeout, Message: fmt.Sprintf("did not pass within its timeout of %s; it last %s", phrase.Duration(h.opts.Timeout), last)}
		case <-time.After(h.opts.Retry):
		}
	}
}

// fill replaces the placeholders in one pass. It fails if one is used and there
// is no host, as an empty argument often means "all".
func fill(argv []string, host hooks.Host) (filled []string, ok bool) {
	replacer := strings.NewReplacer("{name}", host.Name, "{node}", cmp.Or(host.Node, host.Name))
	for _, arg := range argv {
		filled = append(filled, replacer.Replace(arg))
	}
	return filled, host.Name != "" || slices.Equal(argv, filled)
}

const labelPrefix = "NODEPOWER_LABEL_"

// environment adds the call's variables to base. Inherited ones are dropped: a
// nodepower started by a hook must not pass on another host's.
func environment(base []string, call hooks.Call) []string {
	env := slices.DeleteFunc(slices.Clone(base), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch name {
		case "NODEPOWER_HOST", "NODEPOWER_NODE", "NODEPOWER_STAGE", "NODEPOWER_ACTION", "NODEPOWER_REASON":
			return true
		}
		return strings.HasPrefix(name, labelPrefix)
	})
	env = append(env, "NODEPOWER_STAGE="+string(call.Stage), "NODEPOWER_ACTION="+call.Action, "NODEPOWER_REASON="+call.Reason)
	if call.Host.Name != "" {
		env = append(env, "NODEPOWER_HOST="+call.Host.Name, "NODEPOWER_NODE="+call.Host.Node)
	}
	for _, key := range slices.Sorted(maps.Keys(call.Host.Labels)) {
		name := strings.Map(func(r rune) rune {
			if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
				return r
			}
			return '_'
		}, strings.ToUpper(key))
		env = append(env, labelPrefix+name+"="+call.Host.Labels[key])
	}
	return env
}
