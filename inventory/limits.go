package inventory

import (
	"bytes"
	"regexp"

	"gopkg.in/yaml.v3"

	"github.com/nodepower/nodepower/internal/hostrange"
)

const (
	// maxFileSize bounds the file, and also what it would be with every alias
	// written out.
	maxFileSize = 64 << 20
	// maxItems bounds lines and commas, and so the parser's memory.
	maxItems  = 4_000_000
	maxDepth  = 32
	maxHosts  = hostrange.Max
	maxLabels = 128
)

func (l *loader) tooManyHosts(line int) {
	l.errorf(line, "the inventory has more than %d hosts, which is the limit; split it", maxHosts)
}

// worthParsing refuses at a glance what the parser would spend seconds on. It
// may miss hosts, as all are counted again later.
func (l *loader) worthParsing(text []byte) bool {
	if at, found := excessHostInBrackets(text); found {
		l.tooManyHosts(1 + bytes.Count(text[:at], []byte("\n")))
		return false
	}
	var number, items, hosts, hostIndent int
	inHosts := false
	for line := range bytes.Lines(text) {
		number++
		if items += 1 + bytes.Count(line, []byte(",")); items > maxItems {
			l.errorf(number, "the inventory has more than %d lines and commas, which is the limit; split it", maxItems)
			return false
		}
		content := bytes.TrimLeft(line, " \r\n")
		indent := len(line) - len(content)
		switch {
		case len(content) == 0 || content[0] == '#':
		case content[0] != '-':
			if indent == 0 {
				inHosts = bytes.HasPrefix(content, []byte("hosts:"))
			}
		case inHosts && (hosts == 0 || indent == hostIndent):
			hostIndent = indent
			if hosts++; hosts > maxHosts {
				l.tooManyHosts(number)
				return false
			}
		}
	}
	return true
}

var hostsInBrackets = regexp.MustCompile(`hosts"?\s*:\s*\[`)

// excessHostInBrackets finds the first host past the limit in a list that is
// written as in JSON. It need not know quotes: the brackets in a host's values
// come in pairs.
func excessHostInBrackets(text []byte) (at int, found bool) {
	start := hostsInBrackets.FindIndex(text)
	if start == nil {
		return 0, false
	}
	depth, hosts, last, comment := 1, 0, byte('['), false
	for at = start[1]; at < len(text) && depth > 0; at++ {
		c := text[at]
		if comment = c == '#' || comment && c != '\n'; comment || c <= ' ' {
			continue
		}
		if c == '{' && depth == 1 && (last == '[' || last == ',') {
			if hosts++; hosts > maxHosts {
				return at, true
			}
		}
		switch last = c; c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return 0, false
}

// extent is how large and how deep a value is with its aliases written out.
type extent struct{ bytes, depth int }

// measure checks a value's extent without expanding it. It keeps that of each
// anchor, which YAML defines before any alias of it.
func (l *loader) measure(n *yaml.Node, level int, anchors map[*yaml.Node]extent) (extent, bool) {
	// A value takes a separator and a space beside its own text.
	e := extent{bytes: len(n.Value) + 2}
	if n.Kind == yaml.AliasNode {
		var complete bool
		if e, complete = anchors[n.Alias]; !complete {
			l.errorf(n.Line, "this alias is inside its own anchor, so it would never end")
			return e, false
		}
	}
	if level+e.depth > maxDepth {
		l.errorf(n.Line, "values are nested more than %d deep, which is the limit", maxDepth)
		return e, false
	}
	for _, child := range n.Content {
		inner, ok := l.measure(child, level+1, anchors)
		if !ok {
			return e, false
		}
		e = extent{e.bytes + inner.bytes, max(e.depth, inner.depth+1)}
		if e.bytes > maxFileSize {
			l.errorf(child.Line, "with its aliases written out the inventory is larger than %d MiB, which is the limit", maxFileSize>>20)
			return e, false
		}
	}
	if n.Anchor != "" {
		anchors[n] = e
	}
	return e, true
}
