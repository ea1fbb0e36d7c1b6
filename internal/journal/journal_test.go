package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, dir string, wantSkipped int) []Entry {
	t.Helper()
	entries, skipped, err := Read(t.Context(), dir)
	if err != nil || skipped != wantSkipped {
		t.Fatalf("Read skipped %d, %v; want %d", skipped, err, wantSkipped)
	}
	return entries
}

func hosts(entries []Entry) string {
	var names []string
	for _, e := range entries {
		names = append(names, e.Host)
	}
	return strings.Join(names, " ")
}

func line(host string) string { return fmt.Sprintf(`{"version":1,"host":%q}`+"\n", host) }

// The file in testdata never changes: every later release must read it.
func TestVersion1(t *testing.T) {
	t.Parallel()
	start := time.Date(2026, 3, 2, 22, 0, 1, 0, time.UTC)
	want := []Entry{
		{Version: 1, Time: start, Run: "7f3a9c21", Command: "reboot", Host: "n1", Result: "started"},
		{
			Version: 1, Time: start.Add(900500 * time.Millisecond), Run: "7f3a9c21", Command: "reboot", Host: "n1", Node: "n1.example.net",
			By: "root@admin1", Reason: "kernel", Tag: "night", Campaign: "march", Result: "failed", Code: "drain-timeout", Power: "on",
			Error: "drain: 1 pod is left after 15m", Steps: []Step{{"drain", 900.5}},
		},
	}
	if diff := cmp.Diff(want, read(t, "testdata/v1", 0)); diff != "" {
		t.Error(diff)
	}
	dir := filepath.Join(t.TempDir(), "new", "state")
	for _, e := range want {
		e.Version = 0
		must(t, Append(t.Context(), dir, e))
	}
	frozen, err := os.ReadFile("testdata/v1/journal.jsonl")
	must(t, err)
	written, err := os.ReadFile(filepath.Join(dir, currentFile))
	must(t, err)
	if diff := cmp.Diff(string(frozen), string(written)); diff != "" {
		t.Error(diff)
	}
}

func TestDamage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file, want string
		skipped    int
	}{
		"empty":               {"", "next", 0},
		"torn":                {line("a") + line("b")[:15], "a next", 1},
		"torn at the newline": {strings.TrimSpace(line("a")), "a next", 0},
		"zeros from a crash":  {line("a") + "\x00\x00\x00", "a next", 1},
		"not entries":         {"text\n\n{}\nnull\n[1]\n" + line("a"), "a next", 4},
		"newer":               {`{"version":2,"host":"b"}` + "\n" + line("a"), "a next", 1},
		"an added field":      {`{"version":1,"host":"a","extra":[1]}` + "\r\n", "a next", 0},
		"endless":             {strings.Repeat("x", 3*maxLine) + "\n" + line("a"), "a next", 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, currentFile), []byte(c.file), 0o600))
			read(t, dir, c.skipped)
			must(t, Append(t.Context(), dir, Entry{Host: "next"}))
			if got := hosts(read(t, dir, c.skipped)); got != c.want {
				t.Errorf("hosts = %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheLargestEntryIsReadBack(t *testing.T) {
	t.Parallel()
	dir, x := t.TempDir(), strings.Repeat("\x01\n", maxLine)
	must(t, Append(t.Context(), dir, Entry{
		Run: x, Command: x, Host: x, Node: x, By: x, Reason: x, Tag: x, Campaign: x, Result: x, Code: x, Power: x,
		Error: strings.Repeat("€", maxLine), Steps: slices.Repeat([]Step{{Name: x}}, 1000),
	}))
	if got := read(t, dir, 0); len(got) != 1 || !strings.HasSuffix(got[0].Error, "€...") || got[0].Time.IsZero() {
		t.Errorf("got %d entries, want one with a time and its error cut between characters", len(got))
	}
}

func TestRotationKeepsTheNewest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, host := range strings.Fields("a b c d e f g h") {
		must(t, appendLine(t.Context(), dir, []byte(line(host)), int64(3*len(line(host))+1)))
	}
	if got := hosts(read(t, dir, 0)); got != "d e f g h" {
		t.Errorf("hosts = %q", got)
	}
}

func TestSeveralProcesses(t *testing.T) {
	const writers, each = 4, 25
	if dir := os.Getenv("JOURNAL_TEST_DIR"); dir != "" {
		for i := range each {
			text := line(fmt.Sprintf("%s-%02d", os.Getenv("JOURNAL_TEST_WRITER"), i))
			// One rotation happens on the way; a second would lose entries.
			must(t, appendLine(t.Context(), dir, []byte(text), int64(len(text)*writers*each*2/3)))
		}
		return
	}
	t.Parallel()
	dir := t.TempDir()
	var group errgroup.Group
	for w := range writers {
		cmd := exec.Command(os.Args[0], "-test.run=^TestSeveralProcesses$")
		cmd.Env = append(os.Environ(), "JOURNAL_TEST_DIR="+dir, "JOURNAL_TEST_WRITER="+strconv.Itoa(w))
		group.Go(cmd.Run)
	}
	must(t, group.Wait())
	entries, next := read(t, dir, 0), map[byte]int{}
	for _, e := range entries {
		if want := fmt.Sprintf("%c-%02d", e.Host[0], next[e.Host[0]]); e.Host != want {
			t.Fatalf("got %s, want %s", e.Host, want)
		}
		next[e.Host[0]]++
	}
	if len(entries) != writers*each {
		t.Errorf("%d entries, want %d", len(entries), writers*each)
	}
}

func TestCancellationEndsOnlyAWait(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, Append(ctx, dir, Entry{Host: "a"}))
	lock := flock.New(filepath.Join(dir, lockFile))
	must(t, lock.Lock())
	defer lock.Close()
	if err := Append(ctx, dir, Entry{Host: "b"}); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
	if got := hosts(read(t, dir, 0)); got != "a" {
		t.Errorf("hosts = %q", got)
	}
}

func TestReadingWritesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, olderFile), []byte(line("a")), 0o400))
	must(t, os.Chmod(dir, 0o500))
	defer func() { must(t, os.Chmod(dir, 0o700)) }()
	if missing, old := read(t, filepath.Join(dir, "missing"), 0), read(t, dir, 0); len(missing) != 0 || hosts(old) != "a" {
		t.Errorf("got %v and %v", missing, old)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the folder now holds %v", files)
	}
}
