package join

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/wire"
)

// admitTimeout leaves time to answer within the handshake's limit.
const admitTimeout = 7 * time.Second

// Host is the cluster behind a gate.
type Host interface {
	Membership() cluster.Membership
	// Terms returns the datastore's current ones: a token may have been made, or replaced, while this server was not
	// looking. With an error come the last that it knew, which admit nobody.
	Terms(context.Context) (Terms, error)
	Admit(context.Context, cluster.Applicant) (Welcome, error)
}

// Terms are the tokens and the settings by which a cluster admits nodes.
type Terms struct {
	Record     cluster.Record
	JoinTokens []cluster.JoinToken
	// HasGrants is whether the roster has any, or has revoked the shared administrator's certificates.
	HasGrants bool
}

// Gate answers petitions at a server. Until Open, it answers as a new one.
type Gate struct {
	endpoint wire.Endpoint
	log      *slog.Logger
	// guesses bounds how fast tokens can be tried.
	guesses *rate.Limiter
	numbers Numbers

	mu    sync.Mutex
	host  Host
	voter *Voter
}

// NewGate returns the gate of a new server.
func NewGate(key identity.Key, log *slog.Logger) (*Gate, error) {
	endpoint, err := wire.NewEndpoint(key, ALPN)
	return &Gate{endpoint: endpoint, log: log, guesses: rate.NewLimiter(50, 100)}, err
}

// Open makes the gate admit nodes to host.
func (g *Gate) Open(host Host) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.host = host
}

// Host returns the one that the gate was opened with.
func (g *Gate) Host() Host {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.host
}

// Elect makes the gate exchange ballots for voter until it is opened.
func (g *Gate) Elect(voter *Voter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.voter = voter
}

// Serve answers a connection that asked for ALPN. It never settles, so it counts as a handshake throughout.
func (g *Gate) Serve(ctx context.Context, raw net.Conn, _ func()) {
	conn, err := g.endpoint.Accept(ctx, raw)
	if err != nil {
		return
	}
	g.mu.Lock()
	host, voter := g.host, g.voter
	g.mu.Unlock()

	o := offer{Protocol: protocol, Capabilities: cluster.OwnCapabilities()}
	if host != nil {
		m := host.Membership()
		o.CA, o.MembershipCert = &m.Trust.CA, m.MembershipCert
	}
	if wire.Send(conn, o) != nil {
		return
	}
	p, err := wire.Receive[petition](conn, wire.FromStranger)
	if err != nil {
		return
	}
	t, err := newTranscript(conn, p.Role, conn.Key)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()

	var reply answer
	switch from := wire.AddrPort(conn.RemoteAddr()).Addr(); {
	case !g.guesses.Allow():
		err = cluster.Refuse(cluster.Busy, "it has too many joins at once")
	case host != nil:
		reply, err = g.admit(ctx, host, t, p)
		g.log.Info("join", "name", p.Name, "from", from, "error", err)
	default:
		reply, err = exchange(voter, t, p, from)
	}
	if err != nil {
		reply = answer{Refusal: cluster.AsRefusal(err), Proof: reply.Proof, TokenUnknown: reply.TokenUnknown}
	}
	_ = wire.Send(conn, reply)
}

func (g *Gate) admit(ctx context.Context, host Host, t transcript, p petition) (answer, error) {
	if p.Role != cluster.Server && p.Role != cluster.Agent {
		return answer{}, cluster.Refuse(cluster.Protocol, "there is no role %.20q", p.Role)
	}
	terms, stale := host.Terms(ctx)
	key, refusal := terms.provedKey(t, p)
	var reply answer
	if key != nil {
		reply.Proof = key.Prove(t.parts(fromServer)...)
	}
	if stale != nil {
		reply.TokenUnknown = key == nil
		cause, _ := fault.Split(stale.Error())
		return reply, cluster.Refuse(cluster.Busy, "%s", cause)
	}
	if refusal != nil {
		return reply, refusal
	}
	if err := terms.suit(t, p); err != nil {
		return reply, err
	}
	applicant := cluster.Applicant{Key: t.node, Name: p.Name, Role: p.Role}
	if p.Capabilities.Has(cluster.KeepsState) {
		applicant.Number = g.numbers.Take()
	}
	welcome, err := host.Admit(ctx, applicant)
	if applicant.Number != 0 && leftUnused(applicant, welcome, err) {
		g.numbers.Return(applicant.Number)
	}
	reply.Welcome = &welcome
	return reply, err
}

// suit returns why a node with the right token does not fit the cluster.
func (terms Terms) suit(t transcript, p petition) error {
	if err := terms.Record.Settings.Agrees(p.Settings); err != nil {
		return err
	}
	if s := terms.Record.Settings; (s.Backend == cluster.WireGuard || s.Changed.Revision > 0) && !p.Capabilities.Has(cluster.HasWireGuard) {
		return cluster.Refuse(cluster.Conflict, "this rove is too old for the cluster's pod network (flannel-backend %s): upgrade it", s.CurrentBackend())
	}
	if terms.HasGrants && p.Role == cluster.Server && !p.Capabilities.Has(cluster.KeepsGrants) {
		return cluster.Refuse(cluster.VersionSkew, "this rove is too old to be a server here: it would drop the cluster's grants, and let revoked kubeconfigs in")
	}
	if terms.Record.Settings.ResizesNodeRanges() && p.Role == cluster.Server && !p.Capabilities.Has(cluster.SizesPodRanges) {
		return cluster.Refuse(cluster.Conflict, "this rove is too old for the size of the cluster's pod ranges (node-cidr-mask-size): upgrade it")
	}
	if p.AgentTokenProof != nil && !token.Derive(terms.Record.AgentSecret).Proved(p.AgentTokenProof, t.parts(ofAgentToken)...) {
		return cluster.ErrAgentTokenDiffers
	}
	// An agent's links wait until the versions fit. A server would by then have the keys, and perhaps another's name.
	if skew := version.This().Serves(p.Build, true); skew != nil && p.Role == cluster.Server {
		return cluster.Refuse(cluster.VersionSkew, "%v", skew)
	}
	return nil
}

// leftUnused reports whether an applicant certainly did not get its number: it was refused, or was a member already.
// After any other error the roster may have been written all the same.
func leftUnused(a cluster.Applicant, w Welcome, err error) bool {
	if err != nil {
		return cluster.AsRefusal(err).Reason != cluster.Busy
	}
	claim, err := w.Membership.Open(a.Key.ID())
	return err == nil && claim.Number != a.Number
}

// provedKey returns the key of the token that the petition proves, if any, and a refusal unless that admits it.
func (terms Terms) provedKey(t transcript, p petition) (token.Key, error) {
	proves := func(key token.Key) bool { return key.Proved(p.Proof, t.parts(fromNode)...) }
	forAgent := func(key token.Key) (token.Key, error) {
		if p.Role != cluster.Agent {
			return key, cluster.Refuse(cluster.AgentToken, "this token admits agents only")
		}
		return key, nil
	}
	if key := token.Derive(terms.Record.ServerSecret); proves(key) {
		return key, nil
	}
	if key := token.Derive(terms.Record.AgentSecret); proves(key) {
		return forAgent(key)
	}
	for _, joinToken := range terms.JoinTokens {
		if !proves(joinToken.Key) {
			continue
		}
		if joinToken.Expired(clock.Now()) {
			return joinToken.Key, cluster.Refuse(cluster.ExpiredToken, "the token expired at %s", joinToken.Expires.Format(time.RFC3339))
		}
		return forAgent(joinToken.Key)
	}
	return nil, cluster.Refuse(cluster.WrongToken, "the token is wrong for cluster %s", terms.Record.ID())
}

func exchange(voter *Voter, t transcript, p petition, from netip.Addr) (answer, error) {
	if voter == nil || p.Poll == nil || p.Role != cluster.Server {
		return answer{}, errNoCluster
	}
	if !voter.key.Proved(p.Proof, t.parts(fromNode)...) {
		return answer{}, cluster.Refuse(cluster.Busy, "it has no cluster yet, and has another token")
	}
	poll, err := voter.hear(t.node.ID(), *p.Poll, netip.AddrPortFrom(from, p.Poll.Port))
	return answer{Proof: voter.key.Prove(t.parts(fromServer)...), Poll: &poll}, err
}
