package adminapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// Gateway takes commands on a server's port, from machines that are no members. It needs no API server.
type Gateway struct {
	API *Server
	// Bundle is the path of the API's certificate and key.
	Bundle   string
	ClientCA pki.Certificate
	// Public serves the callers that show no certificate.
	Public *wire.Mux[wire.None]
}

// Serve is the portmux.Handler for remote.ALPN.
func (g Gateway) Serve(ctx context.Context, raw net.Conn, settled func()) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(g.ClientCA.PEM())
	conn := tls.Server(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{remote.ALPN}, SessionTicketsDisabled: true,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: roots,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(g.Bundle, g.Bundle)
			return &certificate, err
		},
	})
	_ = conn.SetDeadline(time.Now().Add(2 * wire.SlowConnectTimeout))
	if conn.HandshakeContext(ctx) != nil {
		return
	}
	chain := conn.ConnectionState().PeerCertificates
	if len(chain) == 0 {
		g.Public.Serve(ctx, wire.None{}, conn)
		return
	}
	if err := administers(chain[0]); err != nil {
		wire.Refuse(conn, err)
		return
	}
	settled()
	g.API.shared.Serve(ctx, wire.None{}, conn)
}

// administers returns why the holder of a certificate may give no commands.
func administers(c *x509.Certificate) error {
	if c.Subject.CommonName != "system:admin" || !slices.Contains(c.Subject.Organization, "system:masters") {
		return fault.Errorf("%q is not an administrator of this cluster", c.Subject.CommonName).Remedy("use a kubeconfig from rove kubeconfig")
	}
	return nil
}
