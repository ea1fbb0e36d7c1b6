package adoption

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/nodepower/nodepower/internal/testenv"
)

const completionInventory = `version: 1
credentials:
  default: {username: admin, password: {env: BMC_PASSWORD}}
hosts:
  - {name: storage7, bmc: {address: "ipmi://127.0.0.1:1"}, labels: {rack: r42}}
`

// completions maps what is typed before the tab to the word that it must become.
var completions = map[string]string{
	"nodepower off sto":         "storage7",
	"nodepower reboot -l ra":    "rack=r42",
	"nodepower status -l rack=": "rack=r42",
}

// testCompletion tries the scripts below an installation's prefix in real shells.
func testCompletion(t *testing.T, prefix string) {
	home := t.TempDir()
	write(t, filepath.Join(home, "inventory.yaml"), completionInventory)
	env := []string{
		"HOME=" + home, "TERM=dumb", "NODEPOWER_INVENTORY=" + filepath.Join(home, "inventory.yaml"),
		"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"),
	}
	t.Run("bash", func(t *testing.T) {
		helper := testenv.Tool(t, "bash-completion", "dh_bash-completion")
		library := filepath.Join(filepath.Dir(helper), "../share/bash-completion/bash_completion")
		pressTab(t, env, ". "+library+"; . "+prefix+"/share/bash-completion/completions/nodepower", testenv.Tool(t, "bash", "bash"), "--norc", "-i")
	})
	t.Run("zsh", func(t *testing.T) {
		pressTab(t, env, "bindkey -e; fpath+=("+prefix+"/share/zsh/site-functions); autoload compinit; compinit -u -D", testenv.Tool(t, "zsh", "zsh"), "-f", "-i")
	})
	t.Run("fish", func(t *testing.T) {
		fish := testenv.Tool(t, "fish", "fish")
		for typed, want := range completions {
			script := fmt.Sprintf("source %s/share/fish/vendor_completions.d/nodepower.fish; complete -C %q", prefix, typed)
			if got := output(t, home, env, fish, "--no-config", "-c", script); !strings.Contains(got, want) {
				t.Errorf("%q completes to %q, want %q", typed, got, want)
			}
		}
	})
}

// pressTab types each line and a tab at an interactive shell. It then goes to the
// line's start and makes it an echo, so that the shell says what the line became.
func pressTab(t *testing.T, env []string, setup, shell string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), shell, args...)
	cmd.Dir, cmd.Env = dir, env
	terminal, err := pty.Start(cmd)
	must(t, err)
	defer terminal.Close()
	t.Cleanup(func() { _ = cmd.Wait() })
	go func() { _, _ = io.Copy(io.Discard, terminal) }()

	answer := filepath.Join(dir, "answer")
	ask := func(keys string) (text string) {
		_, err := io.WriteString(terminal, keys+" >answer\n")
		must(t, err)
		testenv.Eventually(t, "the shell answers "+keys, func() bool {
			data, _ := os.ReadFile(answer)
			text = string(data)
			return strings.HasSuffix(text, "\n")
		})
		must(t, os.Remove(answer))
		return strings.TrimSpace(text)
	}
	ask(setup + "; echo")
	const toStart, toEnd = "\x01", "\x05"
	for typed, word := range completions {
		want := typed[:strings.LastIndex(typed, " ")+1] + word
		if got := ask(typed + "\t" + toStart + "echo " + toEnd); got != want {
			t.Errorf("%q completes to %q, want %q", typed, got, want)
		}
	}
}
