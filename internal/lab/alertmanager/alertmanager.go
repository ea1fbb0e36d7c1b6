// Package alertmanager runs the real Alertmanager for a test, on loopback.
package alertmanager

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodepower/nodepower/internal/testenv"
)

// Server is a running Alertmanager that notifies nobody.
type Server struct {
	// URL is its base address.
	URL string
}

// Silence is a silence that has not expired.
type Silence struct {
	ID, CreatedBy, Comment string
	Matchers               []Matcher
	StartsAt, EndsAt       time.Time
	Status                 struct{ State string }
}

// Matcher is one condition of a Silence.
type Matcher struct {
	Name, Value      string
	IsRegex, IsEqual bool
}

// Start runs an Alertmanager until the test ends, or skips the test if none is
// installed.
func Start(t testing.TB) *Server {
	t.Helper()
	program := testenv.Tool(t, "prometheus-alertmanager", "prometheus-alertmanager", "alertmanager")
	var log []byte
	// Another process may take the port before Alertmanager does.
	for range 3 {
		dir := t.TempDir()
		if server := start(t, program, dir); server != nil {
			return server
		}
		log, _ = os.ReadFile(filepath.Join(dir, "log"))
	}
	t.Fatalf("Alertmanager did not start:\n%s", log)
	return nil
}

func start(t testing.TB, program, dir string) *Server {
	t.Helper()
	config := filepath.Join(dir, "config.yaml")
	must(t, os.WriteFile(config, []byte("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	must(t, listener.Close())

	server := &Server{URL: "http://" + address}
	cmd := exec.Command(program, "--config.file="+config, "--storage.path="+dir,
		"--web.listen-address="+address, "--web.external-url="+server.URL, "--cluster.listen-address=")
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	ready := false
	testenv.Eventually(t, "Alertmanager answers", func() bool {
		select {
		case <-exited:
			return true
		default:
			_, err := server.list()
			ready = err == nil
			return ready
		}
	})
	if !ready {
		return nil
	}
	return server
}

// Silences returns those that are active or pending.
func (s *Server) Silences(t testing.TB) []Silence {
	t.Helper()
	all, err := s.list()
	must(t, err)
	var live []Silence
	for _, silence := range all {
		if silence.Status.State != "expired" {
			live = append(live, silence)
		}
	}
	return live
}

func (s *Server) list() (all []Silence, err error) {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(s.URL + "/api/v2/silences")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&all)
	return all, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
