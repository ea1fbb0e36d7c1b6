package inventory

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/nodepower/nodepower/internal/hostrange"
	"github.com/nodepower/nodepower/internal/suggest"
)

const (
	drainHook   = "drain"
	silenceHook = "silence"

	defaultHookTimeout     = 5 * time.Minute
	defaultSilenceTimeout  = 30 * time.Second
	defaultSilenceDuration = 4 * time.Hour
)

var (
	stageKeys       = []string{"check", "preOff", "postOff", "preOn", "postOn", "undo"}
	commandHookKeys = slices.Concat([]string{"name"}, stageKeys, []string{"selector", "timeout", "retry", "optional", "scope"})
	drainHookKeys   = []string{"builtin"}
	silenceHookKeys = []string{"builtin", "name", "selector", "optional", "timeout", "url", "matchers", "duration"}

	alertLabel = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func (l *loader) hooks(section field) {
	lines := map[string]int{}
	for _, item := range l.list(section) {
		hook := l.hook(item)
		first, repeated := lines[hook.Name]
		switch {
		case hook.Name == "":
		case hook.Name == drainHook && hook.Builtin != drainHook:
			l.errorf(item.line, `the name "drain" is taken; "- builtin: drain" says where the drain goes`)
		case repeated && hook.Builtin == drainHook:
			l.errorf(item.line, "the drain is placed twice, first at line %d", first)
		case repeated:
			l.errorf(item.line, "the hook at line %d is called %q too; give each its own name", first, hook.Name)
		default:
			lines[hook.Name] = item.line
			l.inventory.Hooks = append(l.inventory.Hooks, hook)
		}
	}
	if _, placed := lines[drainHook]; !placed {
		l.inventory.Hooks = append(l.inventory.Hooks, Hook{Name: drainHook, Builtin: drainHook})
	}
}

// hook returns one with no name if the item is too wrong to have one.
func (l *loader) hook(item field) Hook {
	if !isKind(item, yaml.MappingNode) {
		l.errorf(item.line, `a hook must be a map, as in "- name: ceph" or "- builtin: drain"`)
		return Hook{}
	}
	entries := l.entries(item)
	f := entries.get("builtin")
	if !f.given() {
		item.key = "a hook"
		return l.commandHook(item)
	}
	switch builtin, ok := l.text(f); {
	case builtin == drainHook:
		for _, other := range entries {
			if !slices.Contains(drainHookKeys, other.key) {
				l.errorf(other.line, `"builtin: drain" takes no other key; the drain's settings go under drain, in defaults or a host`)
			}
		}
		return Hook{Name: drainHook, Builtin: drainHook}
	case builtin == silenceHook:
		item.key = "a silence"
		return l.silenceHook(item)
	case ok:
		l.errorf(f.line, "builtin must be drain or silence%s", suggest.Hint(builtin, []string{drainHook, silenceHook}))
	}
	return Hook{}
}

// sharedKeys lays the keys that commands and silences both have over hook.
func (l *loader) sharedKeys(hook Hook, keys fields) Hook {
	f := keys.get("name")
	if name, ok := l.text(f); ok {
		if hook.Name = name; !hostrange.IsName(name) {
			l.errorf(f.line, "%s cannot be a hook's name, which %s", quote(name), hostrange.NameRule)
		}
	}
	hook.Selector = l.selector(keys.get("selector"))
	hook.Timeout = l.duration(keys.get("timeout"), hook.Timeout)
	hook.Optional, _ = l.boolean(keys.get("optional"))
	return hook
}

func (l *loader) commandHook(item field) Hook {
	// builtin is absent, and is listed so that a slip in it is recognised.
	keys := l.object(item, slices.Concat(commandHookKeys, drainHookKeys))
	if keys.get("builtin").given() {
		return Hook{}
	}
	l.require(item, keys, "name")
	hook := l.sharedKeys(Hook{Timeout: defaultHookTimeout, Commands: map[string][]string{}}, keys)
	retry := keys.get("retry")
	if hook.Retry = l.duration(retry, 0); hook.Retry >= hook.Timeout {
		l.errorf(retry.line, "retry is the pause between tries, so it must be shorter than the timeout of %v", hook.Timeout)
	}
	scope := keys.get("scope")
	if text, ok := l.text(scope); ok {
		if hook.OncePerRun = text == "run"; text != "run" && text != "host" {
			l.errorf(scope.line, "scope must be host or run")
		}
	}
	for _, stage := range stageKeys {
		f := keys.get(stage)
		if !f.given() {
			continue
		}
		hook.Commands[stage] = l.argv(f)
		if hook.OncePerRun && slices.ContainsFunc(hook.Commands[stage], namesHost) {
			l.errorf(f.line, `a hook with "scope: run" has no host to fill {name} or {node} in with`)
		}
	}
	if len(hook.Commands) == 0 {
		l.errorf(item.line, "a hook needs a command for at least one of %s", strings.Join(stageKeys, ", "))
	}
	if undo := keys.get("undo"); undo.given() && !keys.get("preOff").given() {
		l.errorf(undo.line, "undo takes back preOff, and this hook has none")
	}
	return hook
}

func namesHost(word string) bool {
	return strings.Contains(word, "{name}") || strings.Contains(word, "{node}")
}

func (l *loader) silenceHook(item field) Hook {
	keys := l.object(item, silenceHookKeys)
	l.require(item, keys, "url")
	hook := l.sharedKeys(Hook{Name: silenceHook, Builtin: silenceHook, Timeout: defaultSilenceTimeout}, keys)
	hook.Silence = Silence{
		URL:      l.alertmanager(keys.get("url")),
		Matchers: l.matchers(keys.get("matchers")),
		Duration: l.duration(keys.get("duration"), defaultSilenceDuration),
	}
	return hook
}

// alertmanager never repeats the address, which may hold a login.
func (l *loader) alertmanager(f field) string {
	text, ok := l.text(f)
	u, err := url.Parse(text)
	if ok && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "") {
		l.errorf(f.line, "url must be Alertmanager's base address, such as http://alertmanager.example.net:9093")
	}
	return text
}

func (l *loader) matchers(f field) map[string]string {
	if !f.given() {
		return map[string]string{"node": "{node}"}
	}
	if isEmpty(f) {
		l.errorf(f.line, `matchers is empty; name an alert's label, as in {node: "{node}"}`)
	}
	matchers := map[string]string{}
	for _, entry := range l.entries(f) {
		if !alertLabel.MatchString(entry.key) {
			l.errorf(entry.line, "%s cannot be an alert's label, which has only letters, digits and _", quote(entry.key))
			continue
		}
		matchers[entry.key] = l.template(entry, "{name}", "{node}")
	}
	return matchers
}
