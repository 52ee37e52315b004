package apihooks

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/cluster"
)

// RefuseRevoked turns away the certificates that were revoked, ahead of authentication and of any group that needs no
// authorization. It notes the others, so that their watches and shells end when they are. Barred has to be called first.
func (h *Hooks) RefuseRevoked(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		certificate := r.TLS.PeerCertificates[0]
		if !cluster.IsRevocable(certificate.Subject.CommonName, certificate.Subject.Organization) {
			next.ServeHTTP(w, r)
			return
		}
		_ = h.members.load() // so that once revoke has returned, no request gets in
		if err := h.members.judgeCertificate(certificate); err != nil {
			unauthorized(w, err)
			return
		}
		h.callers.note(r, certificate)
		next.ServeHTTP(w, r)
	})
}

func (f *memberFile) judgeCertificate(c *x509.Certificate) error {
	if time.Now().After(c.NotAfter) {
		return errors.New("this kubeconfig has expired")
	}
	return f.judge(c.Subject.CommonName, c.Subject.Organization)
}

func unauthorized(w http.ResponseWriter, why error) {
	status := apierrors.NewUnauthorized(why.Error()).Status()
	status.TypeMeta = meta.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Connection", "close") // a client whose certificate was renewed shows that on its next one
	w.WriteHeader(http.StatusUnauthorized)
	_ = json.NewEncoder(w).Encode(status)
}

// callers are the API server's connections. To end a request is not enough: a shell has taken its connection over.
type callers struct {
	mu   sync.Mutex
	open map[ends]*caller
}

// ends tell one TCP connection from every other.
type ends struct{ local, remote string }

type caller struct {
	net.Conn
	ends ends
	all  *callers
	// certificate is nil unless a request that was let in has shown one that can be revoked.
	certificate *x509.Certificate
}

type callerListener struct {
	net.Listener
	all *callers
}

func (l callerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &caller{Conn: conn, ends: ends{fmt.Sprint(conn.LocalAddr()), fmt.Sprint(conn.RemoteAddr())}, all: l.all}
	l.all.mu.Lock()
	defer l.all.mu.Unlock()
	if l.all.open == nil {
		l.all.open = map[ends]*caller{}
	}
	l.all.open[c.ends] = c
	return c, nil
}

func (c *caller) Close() error {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.all.open[c.ends] == c {
		delete(c.all.open, c.ends)
	}
	return c.Conn.Close()
}

func (cs *callers) note(r *http.Request, certificate *x509.Certificate) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.open[ends{fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)), r.RemoteAddr}]; c != nil {
		c.certificate = certificate
	}
}

// cut closes the connections whose certificates no longer count.
func (cs *callers) cut(judge func(*x509.Certificate) error) {
	noted := map[*caller]*x509.Certificate{}
	cs.mu.Lock()
	for _, c := range cs.open {
		if c.certificate != nil {
			noted[c] = c.certificate
		}
	}
	cs.mu.Unlock()
	for c, certificate := range noted {
		if judge(certificate) != nil {
			c.Close()
		}
	}
}
