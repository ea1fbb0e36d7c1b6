package main

import "testing"

func TestVersionOf(t *testing.T) {
	for description, want := range map[string]string{
		"":                        "0.0.0",
		"798fc48":                 "0.0.0+g798fc48",
		"798fc48.dirty":           "0.0.0+g798fc48.dirty",
		"v1.2.3-0-g798fc48":       "1.2.3",
		"v1.2.3-0-g798fc48.dirty": "1.2.3+0.g798fc48.dirty",
		"v1.2.3-14-g798fc48":      "1.2.3+14.g798fc48",
		"v1.2.3-rc.1-0-g798fc48":  "1.2.3-rc.1",
		"v1.2.3-rc.1-2-g798fc48":  "1.2.3-rc.1+2.g798fc48",
	} {
		if got := versionOf(description); got != want || !semantic.MatchString(got) {
			t.Errorf("versionOf(%q) = %q, want %q", description, got, want)
		}
	}
}

func TestAskedVersion(t *testing.T) {
	for asked, want := range map[string]string{"1.2.3": "1.2.3", "v1.2.3-rc.1": "1.2.3-rc.1", "1.2": "", "../1.2.3": "", "1.2.3 -X": ""} {
		if got, err := chooseVersion(t.Context(), asked); got != want || (err != nil) != (want == "") {
			t.Errorf("chooseVersion(%q) = %q, %v; want %q", asked, got, err, want)
		}
	}
}
