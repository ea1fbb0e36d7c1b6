package inventory

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// document returns the top of the file's only YAML document, or nil if there is
// no such thing within the limits.
func (l *loader) document(text []byte) *yaml.Node {
	if !l.worthParsing(text) || !l.plainText(text) {
		return nil
	}
	reader := bytes.NewReader(text)
	documents, err := parseYAML(reader)
	switch {
	case err != nil:
		l.syntaxError(text[:len(text)-reader.Len()], text, err)
		return nil
	case len(documents) == 0:
		l.errorf(1, `the inventory is empty; it needs "version: 1", credentials and hosts`)
		return nil
	case len(documents) > 1:
		l.errorf(documents[1].Line, `a second YAML document starts here, and an inventory is one; remove the "---" and join them`)
	}
	root := documents[0].Content[0]
	if _, ok := l.measure(root, 0, map[*yaml.Node]extent{}); !ok {
		return nil
	}
	return root
}

// plainText reports the first line with a fault that an editor does not show.
func (l *loader) plainText(text []byte) bool {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case bytes.IndexByte(line, 0) >= 0 || !utf8.Valid(line):
			l.errorf(number, "this line is not UTF-8; save the file as UTF-8")
			return false
		case bytes.ContainsRune(line, '\u00a0') && noBreakSpace.Match(line):
			l.errorf(number, "this line has no-break spaces, as text copied from a page can be; use plain spaces")
			return false
		}
	}
	return true
}

// parseYAML returns the first two documents that are not empty.
func parseYAML(r io.Reader) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(r); len(documents) < 2; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if !isNull(document.Content[0]) {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

var (
	// parserNoise is the parser's own prefix, and any word that it repeats from
	// the file: a password that starts with * reads as an alias.
	parserNoise = regexp.MustCompile(`^yaml: (line \d+: )?| '[\w-]+' referenced`)
	// unquoted finds a placeholder, a range or an IPv6 address outside quotes.
	unquoted     = regexp.MustCompile(`^[^"']*(\{(name|node)\}|[\w./]\[\w|: \[[0-9a-fA-F:]+\]:)`)
	noBreakSpace = regexp.MustCompile(`^[ -]*(\w+: *)?\x{a0}`)
	tabIndents   = regexp.MustCompile(`^[ -]*\t`)
)

// syntaxError says where and why the parser gave up, having taken in read.
func (l *loader) syntaxError(read, text []byte, err error) {
	lines := bytes.SplitAfter(text, []byte("\n"))
	index := faultyLine(lines[:bytes.Count(read, []byte("\n"))+1], err)
	line := lines[index]
	said := parserNoise.ReplaceAllString(err.Error(), "")
	switch {
	case tabIndents.Match(line):
		l.errorf(index+1, "this line is indented with a tab, which YAML forbids; use spaces")
	case bytes.HasPrefix(line, []byte("```")):
		l.errorf(index+1, "this line is a Markdown fence, not YAML; remove it")
	case bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{")) > maxDepth:
		l.errorf(index+1, "not valid YAML: %s; values may be nested %d deep, which is the limit", said, maxDepth)
	case unquoted.Match(line):
		l.errorf(index+1, `not valid YAML: %s; put a value with [ ] or { } in quotes, as in "n[1-4]"`, said)
	default:
		l.errorf(index+1, "not valid YAML: %s; check the indentation, quotes and brackets at this line and just above", said)
	}
}

// faultyLine returns the index of the line with which the text starts to fail
// as the whole did. The parser itself names no line, or the first of the block
// around the fault, which for a host is the top of the list.
func faultyLine(lines [][]byte, err error) int {
	// The parser reads only a little ahead. That bounds the search in a long
	// file, where each try is slow.
	const longFile, readAhead = 20_000, 2048
	first := 0
	if len(lines) > longFile {
		first = len(lines) - 1
		for behind := 0; behind < readAhead; behind += len(lines[first]) {
			first--
		}
	}
	return first + sort.Search(len(lines)-1-first, func(i int) bool {
		_, got := parseYAML(bytes.NewReader(bytes.Join(lines[:first+i+1], nil)))
		return got != nil && got.Error() == err.Error()
	})
}
