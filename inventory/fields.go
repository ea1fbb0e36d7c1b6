package inventory

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/nodepower/nodepower/internal/suggest"
)

// field is a key with its value, or an item of a list under that key. The zero
// field is a key that is absent. One with a line and no node was misspelt: that
// is reported already, so it is neither missing nor usable.
type field struct {
	key  string
	line int
	node *yaml.Node
}

func (f field) given() bool { return f.line != 0 }

type fields []field

func (fs fields) get(key string) field {
	for _, f := range fs {
		if f.key == key {
			return f
		}
	}
	return field{}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func isKind(f field, kind yaml.Kind) bool { return f.node != nil && f.node.Kind == kind }

// isEmpty reports whether a list or map is absent or has nothing in it.
func isEmpty(f field) bool {
	return !f.given() || f.node != nil && (isNull(f.node) || f.node.Kind != yaml.ScalarNode && len(f.node.Content) == 0)
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// list returns a list's items.
func (l *loader) list(f field) fields {
	if f.node == nil || isNull(f.node) {
		return nil
	}
	if f.node.Kind != yaml.SequenceNode {
		l.errorf(f.line, `%s must be a list: [a, b], or lines that start with "- "`, f.key)
		return nil
	}
	key := "an item of " + f.key
	items := make(fields, len(f.node.Content))
	for i, n := range f.node.Content {
		items[i] = field{key, n.Line, followAlias(n)}
	}
	return items
}

// entries returns a map's keys: its own, then those that "<<" merges in.
func (l *loader) entries(f field) fields {
	if f.node == nil || isNull(f.node) {
		return nil
	}
	if f.node.Kind != yaml.MappingNode {
		l.errorf(f.line, "%s must be a map of keys and values, as in {key: value}", f.key)
		return nil
	}
	all := make(fields, 0, len(f.node.Content)/2)
	lines := map[string]int{}
	var merged fields
	for pair := range slices.Chunk(f.node.Content, 2) {
		key := followAlias(pair[0])
		entry := field{key.Value, pair[0].Line, followAlias(pair[1])}
		first, repeated := lines[entry.key]
		switch {
		case key.Kind != yaml.ScalarNode:
			l.errorf(entry.line, "a key must be a plain word")
			continue
		case repeated:
			l.errorf(entry.line, "the key %s is given twice, first at line %d", quote(entry.key), first)
			continue
		case key.Tag != "!!merge":
			all = append(all, entry)
		case isKind(entry, yaml.SequenceNode):
			merged = l.list(entry)
		default:
			merged = fields{entry}
		}
		lines[entry.key] = entry.line
	}
	for _, source := range merged {
		for _, entry := range l.entries(source) {
			if _, overridden := lines[entry.key]; !overridden {
				lines[entry.key] = entry.line
				all = append(all, entry)
			}
		}
	}
	return all
}

// object returns the entries of a map that may have only the known keys.
func (l *loader) object(f field, known []string) fields {
	all := l.entries(f)
	var misspelt fields
	all = slices.DeleteFunc(all, func(entry field) bool {
		if slices.Contains(known, entry.key) {
			return false
		}
		misspelt = append(misspelt, field{key: l.unknownKey(entry, f.key, known), line: entry.line})
		return true
	})
	return append(all, misspelt...)
}

// unknownKey reports a key, and returns the one that was probably meant.
func (l *loader) unknownKey(f field, in string, known []string) string {
	// What follows the first word may be a password, as in {password:abc}.
	word := f.key
	if end := strings.IndexAny(word, ":= "); end >= 0 {
		word = word[:end]
	}
	meant := suggest.Closest(word, known)
	nearLogin := slices.Contains(known, "password") || in == "password"
	switch {
	case meant != "" && meant == word:
		l.errorf(f.line, `write "%s: " with a colon and a space before its value`, meant)
	case meant != "":
		l.errorf(f.line, "unknown key %s in %s; did you mean %q?", quote(word), in, meant)
	case nearLogin:
		l.errorf(f.line, "unknown key in %s (not shown, in case it is a password); the keys are %s", in, strings.Join(known, ", "))
	case word == "username" || word == "password":
		l.errorf(f.line, "unknown key %q in %s; a login goes under credentials, at the top of the file", word, in)
	default:
		l.errorf(f.line, "unknown key %s in %s; the keys are %s", quote(word), in, strings.Join(known, ", "))
	}
	return meant
}

// require reports each key that a map lacks.
func (l *loader) require(owner field, fs fields, keys ...string) {
	if !isEmpty(owner) && !isKind(owner, yaml.MappingNode) {
		return
	}
	for _, key := range keys {
		if !fs.get(key).given() {
			l.errorf(owner.line, "%s needs the key %q", owner.key, key)
		}
	}
}

// named returns the entries of a section whose keys are names of the user's
// choice. A bad name is reported, and left out.
func (l *loader) named(section field) fields {
	return slices.DeleteFunc(l.entries(section), func(f field) bool {
		if entryName.MatchString(f.key) {
			return false
		}
		l.errorf(f.line, "a name under %s %s", section.key, entryNameRule)
		return true
	})
}

// as gives a field the name that messages call it by.
func (f field) as(kind string) field {
	f.key = kind + " " + quote(f.key)
	return f
}
