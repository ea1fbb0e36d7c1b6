package phrase

import (
	"testing"
	"time"
)

func TestPhrases(t *testing.T) {
	for want, got := range map[string]string{
		"a, b, c":            Some([]string{"a", "b", "c"}),
		"a, b, c and 2 more": Some([]string{"a", "b", "c", "d", "e"}),
		"1 pod":              Count(1, "pod"),
		"0 pods":             Count(0, "pod"),
		"15m":                Duration(15 * time.Minute),
		"2h":                 Duration(2 * time.Hour),
		"1h30m":              Duration(90 * time.Minute),
		"1m30s":              Duration(90*time.Second + 300*time.Millisecond),
		"2.3s":               Duration(2345 * time.Millisecond),
		"250ms":              Duration(250 * time.Millisecond),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
