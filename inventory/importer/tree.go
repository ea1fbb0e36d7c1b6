package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// maxDepth bounds the nesting of JSON; the YAML parser has its own bound.
const maxDepth = 200

var (
	jsonStart  = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{\]])`)
	yamlLine   = regexp.MustCompile(`^yaml: (line \d+: )`)
	tabIndents = regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`)
)

// documents parses YAML or JSON into trees that know their lines. The parsers'
// own messages are not passed on, as they quote the input.
func documents(text []byte) ([]*yaml.Node, error) {
	parse := parseYAML
	if jsonStart.Match(text) {
		parse = parseJSON
	}
	roots, err := parse(text)
	if err != nil {
		return nil, err
	}
	return roots, checkKeys(roots)
}

func parseYAML(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		} else if err == nil {
			roots = append(roots, document.Content...)
			continue
		}
		if tab := tabIndents.FindIndex(text); tab != nil {
			return nil, fmt.Errorf("line %d: this line is indented with a tab, which YAML forbids; use spaces", lineAt(text, tab[0]))
		}
		if line := yamlLine.FindStringSubmatch(err.Error()); line != nil {
			return nil, errors.New(line[1] + "not valid YAML; check the indentation, quotes and brackets from this line on")
		}
		return nil, errors.New("the input is not valid YAML; check that it is UTF-8, and that values which start with * or hold \": \" are in quotes")
	}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// parseJSON exists because the YAML parser rejects some JSON, such as escaped emoji.
func parseJSON(text []byte) ([]*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, offset := 1, int64(0); ; offset = decoder.InputOffset() {
		token, err := decoder.Token()
		line += bytes.Count(text[offset:decoder.InputOffset()], []byte("\n"))
		switch {
		case errors.Is(err, io.EOF) && len(open) == 1:
			return open[0].Content, nil
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("line %d: the JSON is cut short", line)
		case err != nil:
			return nil, fmt.Errorf("line %d: not valid JSON; check the commas, quotes and brackets", line)
		case len(open) > maxDepth:
			return nil, fmt.Errorf("line %d: values are nested more than %d deep, which is the limit", line, maxDepth)
		}
		parent, n := open[len(open)-1], &yaml.Node{Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, open = yaml.MappingNode, append(open, n)
		case json.Delim('['):
			n.Kind, open = yaml.SequenceNode, append(open, n)
		case nil:
			n.Kind, n.Tag = yaml.ScalarNode, "!!null"
		default:
			n.Kind, n.Value = yaml.ScalarNode, fmt.Sprint(token)
		}
		parent.Content = append(parent.Content, n)
	}
}

// checkKeys refuses a repeated key, which would hide a value or a whole host.
func checkKeys(nodes []*yaml.Node) error {
	for _, n := range nodes {
		lines := map[string]int{}
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			key := n.Content[i]
			if first := lines[key.Value]; first != 0 && key.Kind == yaml.ScalarNode && key.Tag != "!!merge" {
				return fmt.Errorf(`line %d: this key is at line %d too; remove one, or put "---" between documents`, key.Line, first)
			}
			lines[key.Value] = key.Line
		}
		if err := checkKeys(n.Content); err != nil {
			return err
		}
	}
	return nil
}

// The functions below take nil, or a value of another kind, as empty. They never
// copy what an alias stands for.

func as(kind yaml.Kind, n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n == nil || n.Kind != kind || n.Tag == "!!null" {
		return &yaml.Node{}
	}
	return n
}

func items(n *yaml.Node) []*yaml.Node { return as(yaml.SequenceNode, n).Content }

// entries yields a map's keys and values: its own, then those that it merges in.
// Of equal keys the first counts.
func entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		seen := map[*yaml.Node]bool{}
		for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
			m := as(yaml.MappingNode, queue[0])
			if seen[m] {
				continue
			}
			seen[m] = true
			for i := 0; i+1 < len(m.Content); i += 2 {
				if key, value := m.Content[i], m.Content[i+1]; key.Tag == "!!merge" {
					queue = append(append(queue, value), items(value)...)
				} else if !yield(key, value) {
					return
				}
			}
		}
	}
}

func child(n *yaml.Node, path ...string) *yaml.Node {
	if len(path) == 0 {
		return n
	}
	for key, value := range entries(n) {
		if key.Value == path[0] {
			return child(value, path[1:]...)
		}
	}
	return nil
}

// textAt returns a value as it was typed, so that 007 stays text.
func textAt(n *yaml.Node, path ...string) string {
	return strings.TrimSpace(as(yaml.ScalarNode, child(n, path...)).Value)
}

func isTrue(text string) bool {
	text = strings.ToLower(text)
	return text == "true" || text == "yes" || text == "on"
}
