// Package probe holds a running nodepower at a chosen point, watches a cluster
// meanwhile, and looks for what was left behind. It knows only the documented
// names and formats, and none of nodepower's code.
package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepower/nodepower/internal/lab"
	"github.com/nodepower/nodepower/internal/lab/labtest"
)

// Gate is a hook command that blocks until Open, and passes from then on.
type Gate struct {
	fifo   string
	writer *os.File
}

// NewGate makes a closed gate. It opens when the test ends.
func NewGate(t testing.TB) *Gate {
	t.Helper()
	g := &Gate{fifo: filepath.Join(t.TempDir(), "gate")}
	must(t, syscall.Mkfifo(g.fifo, 0o600))
	// With the only writer here, a hook that outlives a killed nodepower ends with the test.
	var err error
	g.writer, err = os.OpenFile(g.fifo, os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(g.Open)
	return g
}

// Argv is the command, as YAML.
func (g *Gate) Argv() string {
	const script = `test -p "$0" || exit 0; exec <"$0" >/dev/null 2>&1; : >"$0.reached"; exec cat`
	return fmt.Sprintf("[sh, -c, %q, %q]", script, g.fifo)
}

// Reached says whether a hook has come to the closed gate.
func (g *Gate) Reached() bool {
	_, err := os.Stat(g.fifo + ".reached")
	return err == nil
}

// Open lets every hook through. It may be called again.
func (g *Gate) Open() {
	os.Remove(g.fifo)
	g.writer.Close()
}

// HoldAfterWrite lets nodepower write a phase into a host's record, and keeps the
// answer from it: the phase is then recorded but not acted on. It happens once.
func HoldAfterWrite(s *labtest.Site, m *lab.Machine, phase string) (reached func() bool) {
	var held atomic.Bool
	s.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if held.Load() || r.Method == http.MethodGet || !strings.HasSuffix(r.URL.Path, "/nodes/"+m.Node) {
			api.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		api.ServeHTTP(answer, r)
		if phaseOf(r.Context(), s, m) == phase {
			held.Store(true)
			<-r.Context().Done()
			return
		}
		for key, values := range answer.Header() {
			w.Header()[key] = values
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	return held.Load
}

// Phase returns the phase in a host's record, or "" if there is none to read.
func Phase(s *labtest.Site, m *lab.Machine) string { return phaseOf(context.Background(), s, m) }

func phaseOf(ctx context.Context, s *labtest.Site, m *lab.Machine) string {
	var record struct{ Phase string }
	if node, err := s.Client.CoreV1().Nodes().Get(ctx, m.Node, metav1.GetOptions{}); err == nil {
		_ = json.Unmarshal([]byte(node.Annotations[Record]), &record)
	}
	return record.Phase
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
