package join

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/wire"
)

// Applicant is a node that wants to join.
type Applicant struct {
	Key      identity.Key
	Name     string
	Role     cluster.Role
	Settings cluster.Settings
	// Pin is the digest of the CA that the token is for, or empty.
	Pin string
	// CAKeyHashes pin the CA as kubeadm does.
	CAKeyHashes []string
	TokenKey    token.Key
	// AgentKey is nil unless a server states an agent token.
	AgentKey token.Key
	// Transport is nil for the machine's own network.
	Transport wire.Transport
}

// Result is what came of asking one server.
type Result struct {
	Server identity.ID
	// Local and Remote are the ends of the connection.
	Local, Remote netip.AddrPort
	// InCluster means that a member of some cluster answered.
	InCluster bool
	// Cluster is set once the server has shown whose it is, if the token and ca-cert-hash allow that cluster.
	Cluster cluster.ID
	// Proved means that the server knows the token.
	Proved bool
	// TokenUnknown means that it does not, but cannot tell whether the token has changed lately.
	TokenUnknown bool
	Welcome      *Welcome
	// Poll is a new server's, once it has proved the token.
	Poll *Poll
}

// errNoCluster is the answer of a server that has no cluster to offer.
var errNoCluster = errors.New("it has no cluster yet")

// visit is a connection to a server that has made its offer.
type visit struct {
	*wire.Conn
	offer offer
}

// call connects to a server, reads its offer, and has talk do the rest.
func (a Applicant) call(ctx context.Context, to netip.AddrPort, talk func(visit, Result) (Result, error)) (Result, error) {
	endpoint, err := wire.NewEndpoint(a.Key, ALPN)
	if err != nil {
		return Result{}, err
	}
	conn, err := endpoint.Dial(ctx, wire.OrSystem(a.Transport), to)
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	o, err := wire.Receive[offer](conn, wire.FromStranger)
	if err != nil {
		return Result{}, err
	}
	if conn.Key.ID() == a.Key.ID() {
		return Result{}, errors.New("that is this node")
	}
	return talk(visit{conn, o}, Result{Server: conn.Key.ID(), Local: wire.AddrPort(conn.LocalAddr()), Remote: to, InCluster: o.CA != nil})
}

// look only finds out which cluster's server is at an address.
func (a Applicant) look(ctx context.Context, to netip.AddrPort) (Result, error) {
	return a.call(ctx, to, a.identify)
}

func (a Applicant) identify(v visit, r Result) (Result, error) {
	if !r.InCluster {
		return r, errNoCluster
	}
	if err := a.checkOffer(v.offer, v.Key); err != nil {
		return r, err
	}
	r.Cluster = cluster.IDOf(v.offer.CA.Digest())
	return r, nil
}

// Ask petitions the server at an address. poll, if any, is shown to a new one.
func (a Applicant) Ask(ctx context.Context, to netip.AddrPort, poll *Poll) (Result, error) {
	return a.call(ctx, to, func(v visit, r Result) (Result, error) { return a.apply(v, r, poll) })
}

func (a Applicant) apply(v visit, r Result, poll *Poll) (_ Result, err error) {
	if r.InCluster && poll != nil && poll.Ballot.Won {
		return r, nil // the winner only calls to tell the new servers
	}
	if r.InCluster || poll == nil {
		if r, err = a.identify(v, r); err != nil {
			return r, err
		}
	}
	reply, err := a.petition(v.Conn, poll)
	r.Proved = reply.proved
	r.TokenUnknown = reply.TokenUnknown
	switch {
	case err != nil && !r.InCluster:
		// A new server's word is not final: the cluster that this node is meant for may be yet to come.
		return r, errors.New(cluster.AsRefusal(err).Detail)
	case err != nil:
		return r, err
	case !r.InCluster:
		r.Poll = reply.Poll
		return r, nil
	}
	if err := a.checkWelcome(reply.Welcome, v.offer); err != nil {
		return r, fmt.Errorf("its welcome is faulty: %w", err)
	}
	r.Welcome = reply.Welcome
	return r, nil
}

func (a Applicant) checkOffer(o offer, key identity.PublicKey) error {
	if digest := o.CA.Digest(); a.Pin != "" && a.Pin != digest {
		return cluster.Refuse(cluster.OtherCluster, "it is a server of another cluster, %s; the token is for cluster %s", cluster.IDOf(digest), cluster.IDOf(a.Pin))
	}
	if err := cluster.CheckKey(*o.CA, a.CAKeyHashes); err != nil {
		return err
	}
	if claim, err := o.MembershipCert.Open(*o.CA); err != nil || !claim.IsServer() || !slices.Equal(claim.Key, key) {
		return errors.New("it is not a server of the cluster that it names")
	}
	return nil
}

func (a Applicant) petition(conn *wire.Conn, poll *Poll) (reply answer, err error) {
	t, err := newTranscript(conn, a.Role, a.Key.PublicKey())
	if err != nil {
		return reply, err
	}
	p := petition{Proof: a.TokenKey.Prove(t.parts(fromNode)...), Role: a.Role, Name: a.Name, Settings: a.Settings, Poll: poll}
	p.Capabilities = cluster.OwnCapabilities()
	p.Build = version.This()
	if a.AgentKey != nil {
		p.AgentTokenProof = a.AgentKey.Prove(t.parts(ofAgentToken)...)
	}
	if err := wire.Send(conn, p); err != nil {
		return reply, err
	}
	if reply, err = wire.Receive[answer](conn, wire.FromMember); err != nil {
		return reply, err
	}
	reply.proved = a.TokenKey.Proved(reply.Proof, t.parts(fromServer)...)
	switch {
	case reply.Refusal != nil:
		return reply, reply.Refusal
	case !reply.proved:
		return reply, errors.New("it does not know the token")
	}
	return reply, nil
}

func (a Applicant) checkWelcome(w *Welcome, o offer) error {
	if w == nil || w.Membership.Trust.CA.Digest() != o.CA.Digest() {
		return errors.New("it is not for the cluster that was offered")
	}
	if _, err := w.Membership.Open(a.Key.ID()); err != nil || a.Role != cluster.Server {
		return err
	}
	if w.Record == nil || w.Roster == nil {
		return errors.New("it has no record")
	}
	return w.Record.Validate()
}
