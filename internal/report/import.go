package report

import (
	"fmt"
	"io"
)

// PrintImportNotes says what an import left out, and what is left to do.
func PrintImportNotes(w io.Writer, skipped, notes []string) {
	for _, line := range skipped {
		fmt.Fprintln(w, "skipped:", Line(line))
	}
	for _, line := range notes {
		fmt.Fprintln(w, "note:", Line(line))
	}
}
