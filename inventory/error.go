package inventory

import (
	"fmt"
	"strings"
)

// shownProblems is how many problems an Error lists. It counts the rest.
const shownProblems = 50

// Error is what is wrong with an inventory, or with a credential that it names.
// Its text has a line for each problem: "file:line: message".
type Error struct {
	path     string
	problems []problem
	cause    error
}

// problem is one fault. Its line is 0 if it concerns the whole file.
type problem struct {
	line    int
	message string
}

func (e *Error) Error() string {
	var lines []string
	for i, p := range e.problems {
		if i == shownProblems {
			lines = append(lines, fmt.Sprintf("%s: and %d more", e.path, len(e.problems)-i))
			break
		}
		place := e.path
		if p.line > 0 {
			place = fmt.Sprintf("%s:%d", e.path, p.line)
		}
		lines = append(lines, place+": "+p.message)
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns the reason why the inventory could not be read, if it could not.
func (e *Error) Unwrap() error { return e.cause }

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	const longest = 80
	if len(text) > longest {
		return fmt.Sprintf("%q...", strings.ToValidUTF8(text[:longest], ""))
	}
	return fmt.Sprintf("%q", text)
}
