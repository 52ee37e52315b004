package monitoring

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

func TestEachComponentIsATarget(t *testing.T) {
	var server, agent addrbook.Entry
	server.Member = cluster.Member{Name: "s1", Role: cluster.Server}
	agent.Member = cluster.Member{Name: "a1", Role: cluster.Agent}
	agent.Node = &cluster.NodeSpec{}
	var got []string
	for _, g := range targets("api:6443", []addrbook.Entry{server, agent}, cluster.Addons{}) {
		got = append(got, g.Targets[0]+g.Labels["__metrics_path__"])
	}
	if want := "[api:6443/nodes/s1/rove api:6443/nodes/s1/apiserver api:6443/nodes/a1/rove api:6443/nodes/a1/coredns]"; fmt.Sprint(got) != want {
		t.Errorf("got %s", got)
	}
}

// relay is a server that reaches only a1.
type relay struct{ calls wire.Mux[wire.None] }

func (r *relay) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go r.calls.Serve(ctx, wire.None{}, far)
	return near, nil
}

func TestAScrapeIsPassedOnForThoseWhoMay(t *testing.T) {
	r := &relay{}
	wire.HandleStream(&r.calls, remote.Reach, func(ctx context.Context, _ wire.None, name string) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(conn net.Conn) { r.calls.Serve(ctx, wire.None{}, conn) }, map[string]error{"a2": errors.New("no link")}[name]
	})
	sources := Sources{Rove: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("rove_moves_total 1\n")), nil
	}}
	wire.Handle(&r.calls, Scrape, func(ctx context.Context, _ wire.None, job Job) ([]byte, error) { return sources.Scrape(ctx, job) })
	handler := Endpoint{Server: r, Admit: func(_ context.Context, c *x509.Certificate) error {
		return map[string]error{"viewer": errors.New("not you")}[c.Subject.CommonName]
	}}.handler()
	for _, row := range []struct{ user, path, want string }{
		{"prometheus", "/nodes/a1/rove", "200 rove_moves_total 1\n"},
		{"prometheus", "/nodes/a1/apiserver", "503 this node runs no \"apiserver\"\n"},
		{"prometheus", "/nodes/a2/rove", "503 no link\n"},
		{"viewer", "/nodes/a1/rove", "403 not you\n"},
		{"viewer", "/targets", "403 not you\n"},
	} {
		request, response := httptest.NewRequest(http.MethodGet, row.path, nil), httptest.NewRecorder()
		certificate := &x509.Certificate{}
		certificate.Subject.CommonName = row.user
		request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{certificate}}
		handler.ServeHTTP(response, request)
		if got := fmt.Sprint(response.Code, " ", response.Body); got != row.want {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}
