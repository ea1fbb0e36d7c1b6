package hostrange

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var good = map[string]string{
	"n1":               "n1",
	"gpu[08-10,20]":    "gpu08 gpu09 gpu10 gpu20",
	"n[9-11].x":        "n9.x n10.x n11.x",
	"n[099-100,007]":   "n099 n100 n007",
	"r[1-2]n[1-2]":     "r1n1 r1n2 r2n1 r2n2",
	" b, a[2, 0 - 1] ": "b a2 a0 a1",
	"n[1,1]":           "n1 n1",
}

var bad = map[string]string{
	"":                          "empty",
	"a,":                        "empty",
	"n[1":                       "not closed",
	"n[[1]]":                    "not closed",
	"n1]":                       "no [",
	"n[]":                       "holds numbers",
	"n[1-]":                     "holds numbers",
	"n[1-2-3]":                  "holds numbers",
	"n[+1]":                     "holds numbers",
	"n[a-c]":                    "holds numbers",
	"n[01:16]":                  "holds numbers",
	"n[2-1]":                    "backwards",
	"n[1-016]":                  "padded",
	"n[001-16]":                 "padded",
	"n[1-99999999999999999999]": "digits",

	strings.Repeat("n", MaxLength) + "[1-2]": "longer",
}

func TestExpand(t *testing.T) {
	for list, want := range good {
		if got, err := Expand(list); strings.Join(got, " ") != want || err != nil {
			t.Errorf("Expand(%q) = %q, %v; want %s", list, got, err, want)
		}
	}
	for list, want := range bad {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%.40q): %v; want %q", list, err, want)
		}
	}
}

func TestLimit(t *testing.T) {
	if count, err := Count("n[1-200000]"); count != Max || err != nil {
		t.Errorf("at the limit: %d, %v", count, err)
	}
	for _, list := range []string{"n[0-200000]", "n[0-999999999999999999]", "n[1-200000,0]", "n[1-200000],a", strings.Repeat("[1-65536]", 4)} {
		if _, err := Expand(list); !errors.Is(err, ErrTooMany) {
			t.Errorf("Expand(%q): %v", list, err)
		}
	}
}

func TestExpandText(t *testing.T) {
	for text, want := range map[string]string{
		"https://[::1]:8/a,b": "https://[::1]:8/a,b",
		"[fd00::[8-9]]:[1-1]": "[fd00::8]:1 [fd00::9]:1",
		"10.0.[1-2].5":        "10.0.1.5 10.0.2.5",
	} {
		if got, err := ExpandText(text); strings.Join(got, " ") != want || err != nil {
			t.Errorf("ExpandText(%q) = %q, %v; want %s", text, got, err, want)
		}
	}
}

// randomPattern returns a pattern, and its names worked out apart from it.
func randomPattern(r *rand.Rand) (text string, names []string) {
	text, names = "h", []string{"h"}
	for range r.IntN(4) {
		var spans, numbers, longer []string
		for range 1 + r.IntN(3) {
			width, first := r.IntN(4), r.IntN(110)
			last := first + r.IntN(4)
			spans = append(spans, fmt.Sprintf("%0*d-%0*d", width, first, width, last))
			for n := first; n <= last; n++ {
				numbers = append(numbers, fmt.Sprintf("%0*d", width, n))
			}
		}
		after := []string{"", "-", ".x", "7"}[r.IntN(4)]
		text += "[" + strings.Join(spans, ",") + "]" + after
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+number+after)
			}
		}
		names = longer
	}
	return text, names
}

func TestRandomListsExpandToTheirNames(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		a, first := randomPattern(r)
		b, second := randomPattern(r)
		if got, err := Expand(a + "," + b); err != nil || !slices.Equal(got, slices.Concat(first, second)) {
			t.Fatalf("Expand(%q) = %q, %v", a+","+b, got, err)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for _, seeds := range []map[string]string{good, bad} {
		for list := range seeds {
			f.Add(list)
		}
	}
	f.Fuzz(func(t *testing.T, list string) {
		if texts, err := ExpandText(list); len(texts) > Max || (err == nil) == (len(texts) == 0) {
			t.Fatalf("ExpandText gave %d texts and %v", len(texts), err)
		}
		names, err := Expand(list)
		if count, countErr := Count(list); count != len(names) || count > Max || (err == nil) != (countErr == nil) {
			t.Fatalf("counted %d (%v), expanded %d (%v)", count, countErr, len(names), err)
		}
		for _, name := range names {
			if name == "" || len(name) > MaxLength || strings.ContainsAny(name, "[],") {
				t.Fatalf("bad name %q", name)
			}
		}
	})
}
