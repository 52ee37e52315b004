package adminapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"rove/internal/cluster/pki"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// lastWords is how long a call goes on once its certificate is revoked: it may be the one that revokes it.
const lastWords = 4 * time.Second

// Gateway takes commands on a server's port, from machines that are no members. It needs no API server.
type Gateway struct {
	API *Server
	// Bundle is the path of the API's certificate and key.
	Bundle   string
	ClientCA pki.Certificate
	Guard    *Guard
	// Public serves the callers that show no certificate.
	Public *wire.Mux[wire.None]
}

// TLS returns what shows the API's certificate, and checks a caller's against the cluster's CA.
func (g Gateway) TLS(auth tls.ClientAuthType, protocol string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(g.ClientCA.PEM())
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocol}, SessionTicketsDisabled: true, ClientAuth: auth, ClientCAs: roots,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(g.Bundle, g.Bundle)
			return &certificate, err
		},
	}
}

// Serve is the portmux.Handler for remote.ALPN.
func (g Gateway) Serve(ctx context.Context, raw net.Conn, settled func()) {
	const patience = 2 * wire.SlowConnectTimeout
	conn := tls.Server(raw, g.TLS(tls.VerifyClientCertIfGiven, remote.ALPN))
	_ = conn.SetDeadline(time.Now().Add(patience))
	if conn.HandshakeContext(ctx) != nil {
		return
	}
	chain := conn.ConnectionState().PeerCertificates
	if len(chain) == 0 {
		g.Public.Serve(ctx, wire.None{}, conn)
		return
	}
	confirmed, err := g.Guard.Admit(ctx, chain[0])
	if err != nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
		wire.Refuse(conn, err)
		return
	}
	settled()
	admitted, stop := g.Guard.While(ctx, chain[0])
	defer stop()
	defer context.AfterFunc(admitted, func() { time.AfterFunc(lastWords, func() { raw.Close() }) })()
	g.API.serveShared(ctx, forwarding{ViewOnly: !confirmed}, conn)
}
