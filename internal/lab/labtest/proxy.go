package labtest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/nodepower/nodepower/internal/lab"
)

// Proxy passes one site's requests on to the API server. A test can cut it,
// read what passed, and answer in the server's place. Kubelets, controllers and
// Site.Client go around it.
type Proxy struct {
	t    testing.TB
	port *lab.Port

	mu        sync.Mutex
	tls       *tls.Config
	upstream  http.Handler
	listener  net.Listener
	server    *http.Server // nil while the port is closed
	cut, down bool
	intercept func(http.ResponseWriter, *http.Request, http.Handler)
	requests  []string
}

func newProxy(t testing.TB) *Proxy {
	t.Helper()
	port, err := lab.ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{t: t, port: port}
	t.Cleanup(func() {
		p.Cut()
		port.Close()
	})
	return p
}

var quiet = log.New(io.Discard, "", 0)

func (p *Proxy) connect(l *lab.Lab) error {
	certificate, err := tls.X509KeyPair(l.CertPEM, l.KeyPEM)
	if err != nil {
		return err
	}
	target, err := url.Parse(l.Config.Host)
	if err != nil {
		return err
	}
	upstream := httputil.NewSingleHostReverseProxy(target)
	if upstream.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(l.Config)); err != nil {
		return err
	}
	upstream.ErrorLog = quiet
	upstream.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	p.change(func() { p.upstream, p.tls = upstream, &tls.Config{Certificates: []tls.Certificate{certificate}} })
	return nil
}

// URL is the address that a kubeconfig gives for the proxy.
func (p *Proxy) URL() string { return "https://" + p.port.Addr() }

// Cut breaks every connection and refuses new ones, as a stopped API server
// would. It may be called from an interceptor.
func (p *Proxy) Cut() { p.change(func() { p.cut = true }) }

// Restore undoes Cut.
func (p *Proxy) Restore() { p.change(func() { p.cut = false }) }

// follow keeps the port closed while the real server's is.
func (p *Proxy) follow(open bool) { p.change(func() { p.down = !open }) }

// Intercept hands each request to f, on several goroutines at once; nil ends
// that. f may answer by itself, wait, or call api.ServeHTTP to pass it on.
// panic(http.ErrAbortHandler) gives the client no answer at all.
func (p *Proxy) Intercept(f func(w http.ResponseWriter, r *http.Request, api http.Handler)) {
	p.change(func() { p.intercept = f })
}

// Requests returns those so far, as "GET /api/v1/pods?watch=true".
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// change runs f under the lock, and opens or closes the port to match.
func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	switch want := p.upstream != nil && !p.cut && !p.down; {
	case want && p.server == nil:
		listener, err := p.port.Listen(context.Background())
		if err != nil {
			p.t.Errorf("opening the proxy: %v", err)
			return
		}
		server := &http.Server{Handler: http.HandlerFunc(p.serve), TLSConfig: p.tls.Clone(), ErrorLog: quiet}
		p.server, p.listener = server, listener
		go func() { _ = server.ServeTLS(listener, "", "") }()
	case !want && p.server != nil:
		// The server knows of its listener only once its goroutine has run.
		p.listener.Close()
		p.server.Close()
		p.server = nil
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.requests = append(p.requests, r.Method+" "+r.URL.RequestURI())
	intercept, upstream := p.intercept, p.upstream
	p.mu.Unlock()
	if intercept != nil {
		intercept(w, r, upstream)
	} else {
		upstream.ServeHTTP(w, r)
	}
}
