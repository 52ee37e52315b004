package join

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/wire"
)

type host struct {
	*clustertest.Cluster
	own clustertest.Node
}

func (h host) Membership() cluster.Membership { return h.own.Membership }
func (h host) Terms(context.Context) (Terms, error) {
	return Terms{Record: h.Record, JoinTokens: h.Roster.JoinTokens}, nil
}

func (h host) Admit(context.Context, cluster.Applicant) (Welcome, error) {
	return Welcome{Membership: h.own.Membership}, nil
}

// connect returns a connection to serve, past the offer.
func connect(t *testing.T, key identity.Key, serve func(net.Conn)) *wire.Conn {
	t.Helper()
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go serve(far)
	endpoint, _ := wire.NewEndpoint(key, ALPN)
	conn, err := endpoint.Call(t.Context(), near)
	if err == nil {
		_, err = wire.Receive[offer](conn, wire.FromStranger)
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func newGate(t *testing.T) (host, func(net.Conn)) {
	t.Helper()
	c := clustertest.New(t)
	h := host{c, c.Add("server", cluster.Server)}
	gate, err := NewGate(h.own.Self.Key, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	gate.Open(h)
	return h, func(conn net.Conn) { gate.Serve(t.Context(), conn, nil) }
}

func TestWhichTokenAdmitsWhom(t *testing.T) {
	h, serve := newGate(t)
	h.Roster.JoinTokens = []cluster.JoinToken{{Key: token.Derive("live")}, {Key: token.Derive("old"), Expires: time.Unix(1, 0)}}
	for _, row := range []struct {
		secret string
		role   cluster.Role
		want   cluster.Reason
	}{
		{h.ServerSecret, cluster.Server, ""},
		{h.ServerSecret, cluster.Agent, ""},
		{h.AgentSecret, cluster.Agent, ""},
		{h.AgentSecret, cluster.Server, cluster.AgentToken},
		{"live", cluster.Agent, ""},
		{"live", cluster.Server, cluster.AgentToken},
		{"old", cluster.Agent, cluster.ExpiredToken},
		{"guess", cluster.Agent, cluster.WrongToken},
		{h.ServerSecret, "king", cluster.Protocol},
	} {
		a := Applicant{Key: identity.NewKey(), Name: "new", Role: row.role, TokenKey: token.Derive(row.secret)}
		var got cluster.Reason
		if _, err := a.petition(connect(t, a.Key, serve), nil); err != nil {
			got = cluster.AsRefusal(err).Reason
		}
		if got != row.want {
			t.Errorf("%s with %.4s: got %q, want %q", row.role, row.secret, got, row.want)
		}
	}
}

func TestProofHoldsForOneConnection(t *testing.T) {
	h, serve := newGate(t)
	key := identity.NewKey()
	first, second := connect(t, key, serve), connect(t, key, serve)
	transcript, _ := newTranscript(first, cluster.Agent, key.PublicKey())
	p := petition{Proof: token.Derive(h.ServerSecret).Prove(transcript.parts(fromNode)...), Role: cluster.Agent}
	for conn, admits := range map[*wire.Conn]bool{first: true, second: false} {
		_ = wire.Send(conn, p)
		if reply, err := wire.Receive[answer](conn, wire.FromMember); err != nil || (reply.Welcome != nil) != admits {
			t.Errorf("want admitted to be %t, got %+v, %v", admits, reply, err)
		}
	}
}

func TestServerHasToProveTheTokenToo(t *testing.T) {
	a := Applicant{Key: identity.NewKey(), Role: cluster.Agent, TokenKey: token.Derive("secret")}
	echo := func(raw net.Conn) {
		endpoint, _ := wire.NewEndpoint(identity.NewKey(), ALPN)
		if conn, err := endpoint.Accept(t.Context(), raw); err == nil && wire.Send(conn, offer{}) == nil {
			p, _ := wire.Receive[petition](conn, wire.FromStranger)
			_ = wire.Send(conn, answer{Proof: p.Proof})
		}
	}
	if _, err := a.petition(connect(t, a.Key, echo), nil); err == nil || err.Error() != "it does not know the token" {
		t.Errorf("got %v", err)
	}
}

func TestNoElectionBesideACluster(t *testing.T) {
	for _, sawCluster := range []bool{false, true} {
		v, err := NewVoter("a", nil, filepath.Join(t.TempDir(), "ballot"), 1, 1)
		if err != nil {
			t.Fatal(err)
		}
		v.allow(true)
		if sawCluster {
			v.abstain()
		}
		_, _, _ = v.step()
		if own, _, err := v.step(); err != nil || own.Ballot.Won == sawCluster {
			t.Errorf("with a cluster seen being %t: %+v, %v", sawCluster, own, err)
		}
	}
}
