package suggest

import "testing"

func TestClosest(t *testing.T) {
	known := []string{"address", "caFile", "name", "node", "gpu01", "gpu02", "readyTimeout", "a"}
	for word, want := range map[string]string{
		"addrss": "address", "CAFILE": "caFile", "ndoe": "node", "nodes": "node", "ready-time-out": "readyTimeout",
		"gpu2": "gpu02", "gpu03": "gpu01", "node": "node", "colour": "", "b": "", "": "",
	} {
		if got := Closest(word, known); got != want {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}

func TestHint(t *testing.T) {
	known := []string{"name"}
	if near, far := Hint("nam", known), Hint("zzz", known); near != `; did you mean "name"?` || far != "" {
		t.Errorf("got %q and %q", near, far)
	}
}
