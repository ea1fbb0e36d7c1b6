package adoption

import (
	"regexp"
	"strings"
)

// block is a fenced block, with the heading above it.
type block struct{ heading, language, text string }

// page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	headings []string
	blocks   []block
	prose    string
}

var headingLine = regexp.MustCompile(`^#+ (.*)`)

func parsePage(text string) page {
	var p page
	var open *block
	var heading, indent string
	for line := range strings.Lines(text) {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open, indent = &block{heading: heading, language: language}, line[:strings.Index(line, "`")]
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent)
		default:
			if m := headingLine.FindStringSubmatch(line); m != nil {
				heading = m[1]
				p.headings = append(p.headings, heading)
			}
			p.prose += line
		}
	}
	return p
}

// script joins the commands under a heading, but for those that set up a machine with sudo.
func (p page) script(heading string) (script string) {
	for _, b := range p.blocks {
		if b.heading == heading && b.language == "sh" && !strings.HasPrefix(b.text, "sudo ") {
			script += b.text
		}
	}
	return script
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchor is the fragment that links to a heading.
func anchor(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}
