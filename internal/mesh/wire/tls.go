package wire

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"rove/internal/cluster/identity"
)

const (
	// ConnectTimeout allows for one lost SYN. Callers try again, so that a path that comes back is found soon.
	ConnectTimeout = 1500 * time.Millisecond
	// SlowConnectTimeout allows for an uplink whose queue is full.
	SlowConnectTimeout = 10 * time.Second
	// handshakeTimeout bounds everything from the first byte of TLS to Settle. A slow path gets more.
	handshakeTimeout = 10 * time.Second
)

// Endpoint speaks one protocol over TLS, as a node. Certificates only carry keys here: whether a key is
// welcome is for the protocol to decide, so no clock or CA is involved.
type Endpoint struct{ config *tls.Config }

// NewEndpoint returns an endpoint for the protocol with this ALPN name.
func NewEndpoint(key identity.Key, protocol string) (Endpoint, error) {
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key.PrivateKey)
	return Endpoint{&tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key.PrivateKey}},
		NextProtos:             []string{protocol},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
	}}, err
}

// Conn is a connection to the holder of a key.
type Conn struct {
	*tls.Conn
	Key identity.PublicKey
	// Handshake is how long that took, which is at least one round trip.
	Handshake time.Duration
}

// Dial connects, never through a proxy.
func (e Endpoint) Dial(ctx context.Context, via Transport, to netip.AddrPort) (*Conn, error) {
	return e.DialWithin(ctx, via, to, ConnectTimeout)
}

// DialWithin is Dial with another limit on the wait for TCP.
func (e Endpoint) DialWithin(ctx context.Context, via Transport, to netip.AddrPort, limit time.Duration) (*Conn, error) {
	began := time.Now()
	raw, err := via.Connect(ctx, to, limit)
	if err != nil {
		return nil, err
	}
	return e.shake(ctx, tls.Client(raw, e.config), handshakeTimeout+4*time.Since(began))
}

// Call is the dialling side of a connection.
func (e Endpoint) Call(ctx context.Context, raw net.Conn) (*Conn, error) {
	return e.shake(ctx, tls.Client(raw, e.config), handshakeTimeout)
}

// Accept answers a connection.
func (e Endpoint) Accept(ctx context.Context, raw net.Conn) (*Conn, error) {
	return e.shake(ctx, tls.Server(raw, e.config), handshakeTimeout)
}

func (e Endpoint) shake(ctx context.Context, conn *tls.Conn, limit time.Duration) (*Conn, error) {
	began := time.Now()
	_ = conn.SetDeadline(began.Add(limit))
	err := conn.HandshakeContext(ctx)
	if state := conn.ConnectionState(); err == nil {
		if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); ok && state.NegotiatedProtocol == e.config.NextProtos[0] {
			return &Conn{conn, identity.PublicKey(key), time.Since(began)}, nil
		}
		err = errors.New("it speaks another protocol")
	}
	conn.Close()
	return nil, fmt.Errorf("no rove server answers at %s: %w", conn.RemoteAddr(), err)
}

// Settle lifts the time limit of the handshake.
func (c *Conn) Settle() { _ = c.SetDeadline(time.Time{}) }

// Close does not say goodbye, which on a dead path would block.
func (c *Conn) Close() error { return c.NetConn().Close() }

// Binding is a secret that only the two ends of this connection share.
func (c *Conn) Binding() ([]byte, error) {
	state := c.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-rove-binding", nil, 32)
}
