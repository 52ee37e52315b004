package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/wire"
)

const ourSecret = "the secret of our cluster"

// neighbour is a server, as a search meets it. It implements Host.
type neighbour struct {
	// secret is the datastore's server token, and staleSecret the one on this server's disk.
	secret, staleSecret string
	// quorumAt is when its datastore first answers, and goneAt when it is switched off.
	quorumAt, goneAt time.Duration
	refusal          cluster.Reason
	// released has it answer no probe, and prove nothing with a refusal.
	released bool
	// beacons has it send one as seldom as a server that has lost a peer does.
	beacons bool
	// stalls has it accept connections, and say nothing.
	stalls bool

	began time.Time
	*clustertest.Cluster
	own  clustertest.Node
	gate *Gate
}

func (n *neighbour) Membership() cluster.Membership { return n.own.Membership }

func (n *neighbour) Terms(ctx context.Context) (Terms, error) {
	record := n.Record
	if time.Since(n.began) >= n.quorumAt {
		record.ServerSecret = n.secret
		return Terms{Record: record}, nil
	}
	observe.Sleep(ctx, 5*time.Second)
	record.ServerSecret = cmp.Or(n.staleSecret, n.secret)
	return Terms{Record: record}, errors.New("no quorum")
}

func (n *neighbour) Admit(_ context.Context, a cluster.Applicant) (w Welcome, err error) {
	if n.refusal != "" {
		return w, cluster.Refuse(n.refusal, "%s", n.refusal)
	}
	w = Welcome{Record: &n.Record, Roster: &n.Roster}
	w.Membership, err = n.Cluster.Membership(cluster.Member{Key: a.Key, Name: a.Name, Role: a.Role})
	return w, err
}

func (n *neighbour) serve(ctx context.Context, raw net.Conn) {
	defer raw.Close()
	if n.stalls {
		<-ctx.Done()
		return
	}
	if !n.released {
		n.gate.Serve(ctx, raw, nil)
		return
	}
	conn, err := n.gate.endpoint.Accept(ctx, raw)
	if err != nil || wire.Send(conn, offer{CA: &n.own.Membership.Trust.CA, MembershipCert: n.own.Membership.MembershipCert}) != nil {
		return
	}
	p, _ := wire.Receive[petition](conn, wire.FromStranger)
	t, _ := newTranscript(conn, p.Role, conn.Key)
	reply, err := n.gate.admit(ctx, n, t, p)
	if err != nil {
		reply = answer{Refusal: cluster.AsRefusal(err)}
	}
	_ = wire.Send(conn, reply)
}

// street is a LAN in memory, as the searching node has it. Neighbour i is at 10.0.0.i+1.
type street struct {
	ctx        context.Context
	neighbours []*neighbour
	// Its interface comes up at upAt.
	upAt   time.Duration
	began  time.Time
	inbox  chan datagram
	closed chan struct{}
}

type datagram struct {
	from int
	data []byte
}

func addressOf(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)}), 7443)
}

// clusters are made once for many searches, since their keys take long.
type clusters struct{ ours, theirs clustertest.Cluster }

func newClusters(t *testing.T) clusters { return clusters{*clustertest.New(t), *clustertest.New(t)} }

// newStreet has to be called in a bubble. The LAN that it returns is running.
func newStreet(t *testing.T, c clusters, upAt time.Duration, neighbours ...neighbour) (*street, *LAN) {
	s := &street{ctx: t.Context(), upAt: upAt, began: time.Now(), inbox: make(chan datagram, 1000), closed: make(chan struct{})}
	for i, n := range neighbours {
		n.began = s.began
		n.Cluster = &c.ours
		if n.secret != ourSecret && n.staleSecret != ourSecret {
			n.Cluster = &c.theirs
		}
		n.own = n.Add(fmt.Sprint("s", i), cluster.Server)
		n.gate, _ = NewGate(n.own.Self.Key, slog.New(slog.DiscardHandler))
		n.gate.Open(&n)
		s.neighbours = append(s.neighbours, &n)
		go func() {
			packet, _ := beacon.Beacon{From: "lost", Port: addressOf(i).Port()}.Seal([]byte("a key"))
			for n.beacons && observe.Sleep(s.ctx, 3*time.Second) {
				s.inbox <- datagram{i, packet}
			}
		}()
	}
	lan := &LAN{Socket: s, Network: s.network}
	go lan.Run(s.ctx)
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for handshakes to time out
	return s, lan
}

func (s *street) network() (nodeip.Snapshot, error) {
	eth0 := nodeip.Interface{Name: "eth0", Up: time.Since(s.began) >= s.upAt, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.0.0.99/24")}}}
	return nodeip.Snapshot{Interfaces: []nodeip.Interface{eth0}}, nil
}

func (s *street) Connect(_ context.Context, to netip.AddrPort, _ time.Duration) (net.Conn, error) {
	for i, n := range s.neighbours {
		if to == addressOf(i) && (n.goneAt == 0 || time.Since(s.began) < n.goneAt) {
			near, far := net.Pipe()
			go n.serve(s.ctx, far)
			return near, nil
		}
	}
	return nil, os.ErrDeadlineExceeded
}

func (*street) Resolve(_ context.Context, target string) ([]netip.AddrPort, error) {
	addr, err := netip.ParseAddrPort(target)
	return []netip.AddrPort{addr}, err
}

func (*street) Holds(netip.Addr) bool            { return false }
func (*street) SetWriteDeadline(time.Time) error { return nil }

func (s *street) Close() error {
	close(s.closed)
	return nil
}

func (s *street) ReadFromUDPAddrPort(p []byte) (int, netip.AddrPort, error) {
	select {
	case d := <-s.inbox:
		return copy(p, d.data), netip.AddrPortFrom(addressOf(d.from).Addr(), 6443), nil
	case <-s.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (s *street) WriteToUDPAddrPort(p []byte, to netip.AddrPort) (int, error) {
	for i, n := range s.neighbours {
		if to.String() == "10.0.0.255:6443" && beacon.IsProbe(p) && !n.released {
			s.inbox <- datagram{i, beacon.AnswerProbe(addressOf(i).Port())}
		}
	}
	return len(p), nil
}

func TestServerLooksBeforeItCreatesACluster(t *testing.T) {
	const s, never = time.Second, time.Hour
	both := newClusters(t)
	ours, theirs := neighbour{secret: ourSecret}, neighbour{secret: "another secret"}
	for name, row := range map[string]struct {
		lan   []neighbour
		named string
		upAt  time.Duration
		held  bool
		// want is joins, creates, a refusal's reason, or a part of why it waits.
		want        string
		after, upTo time.Duration
	}{
		"alone":                          {want: "creates", after: lookFor, upTo: 4 * s},
		"offline":                        {upAt: never, want: "creates", after: networkPatience, upTo: 32 * s},
		"its old peers":                  {lan: []neighbour{ours, ours}, want: "joins", upTo: s},
		"a late address":                 {lan: []neighbour{ours}, upAt: 20 * s, want: "joins", upTo: 22 * s},
		"an outdated name":               {lan: []neighbour{ours}, named: "10.0.0.77:6443", want: "joins", upTo: s},
		"a name now another's":           {lan: []neighbour{theirs, ours}, named: "10.0.0.1:7443", want: "joins", upTo: s},
		"a name, and one with its token": {lan: []neighbour{{secret: ourSecret, refusal: cluster.Busy}, ours}, named: "10.0.0.1:7443", want: "which knows the token"},
		"the named has another token":    {lan: []neighbour{theirs}, named: "10.0.0.1:7443", want: "wrong-token", upTo: 4 * s},
		"another cluster":                {lan: []neighbour{theirs}, want: "creates", upTo: 4 * s},
		"another, with no quorum":        {lan: []neighbour{{secret: "another", quorumAt: never}}, want: "creates", upTo: 6 * s},
		"a stranger that stalls":         {lan: []neighbour{{stalls: true}}, want: "creates", upTo: 11 * s},
		"that, beside its peers":         {lan: []neighbour{{stalls: true}, {secret: ourSecret, beacons: true, released: true}}, want: "joins", upTo: 6 * s},
		"peers with no quorum":           {lan: []neighbour{{secret: ourSecret, quorumAt: never}}, want: "which knows the token: no quorum"},
		"peers that regain it":           {lan: []neighbour{{secret: ourSecret, quorumAt: 90 * s}}, want: "joins", after: 90 * s, upTo: 100 * s},
		"peers that are busy, then go":   {lan: []neighbour{{secret: ourSecret, refusal: cluster.Busy, goneAt: 2 * s}}, want: "knows the token, but no longer answers"},
		"peers that refuse it":           {lan: []neighbour{{secret: ourSecret, refusal: cluster.NameTaken}}, want: "name-taken", upTo: 4 * s},
		"a token rotated unawares":       {lan: []neighbour{{secret: "rotated", staleSecret: ourSecret, quorumAt: 20 * s}}, want: "wrong-token", after: 20 * s, upTo: 30 * s},
		"released peers":                 {lan: []neighbour{{secret: ourSecret, released: true, beacons: true}}, want: "joins", upTo: 4 * s},
		"released, and busy a while":     {lan: []neighbour{{secret: ourSecret, released: true, beacons: true, quorumAt: 40 * s}}, want: "joins", after: 40 * s, upTo: 50 * s},
		"released, and always busy":      {lan: []neighbour{{released: true, beacons: true, quorumAt: never}}, want: "creates", after: doubtPatience, upTo: 80 * s},
		"released, and refusing":         {lan: []neighbour{{secret: ourSecret, released: true, beacons: true, refusal: cluster.Conflict}}, want: "conflict", upTo: 4 * s},
		"released, and another's":        {lan: []neighbour{{secret: "another", released: true, beacons: true}}, want: "creates", upTo: 4 * s},
		"held":                           {held: true, want: "it is held"},
		"held, beside its peers":         {held: true, lan: []neighbour{ours}, want: "joins", upTo: s},
	} {
		for _, electing := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/electing=", electing), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					network, lan := newStreet(t, both, row.upAt, row.lan...)
					search := Search{Applicant: newServer(network), LAN: lan, MayCreate: !electing, Targets: func() []string { return strings.Fields(row.named) }}
					upTo := row.upTo
					if electing {
						search.Voter, _ = NewVoter(search.Key.ID(), search.TokenKey, filepath.Join(t.TempDir(), "ballot"), 1, 1)
						upTo += 11 * s // two more rounds, to vote and to count
					}
					if row.held {
						search.Hold = func() error { return errors.New("it is held") }
					}
					got := outcome(t, search)
					took := time.Since(network.began)
					if !strings.Contains(got, row.want) || took < row.after || row.upTo != 0 && took > upTo {
						t.Errorf("after %s: %s", took, got)
					}
				})
			})
		}
	}
}

func newServer(network wire.Transport) Applicant {
	return Applicant{Key: identity.NewKey(), Name: "new", Role: cluster.Server, TokenKey: token.Derive(ourSecret), Transport: network}
}

// outcome runs a search for up to three minutes.
func outcome(t *testing.T, s Search) (why string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	s.Waiting = func(latest string) { why = latest }
	result, err := s.Run(ctx)
	switch {
	case ctx.Err() != nil:
		return why
	case err != nil:
		return string(cluster.AsRefusal(err).Reason)
	case result.Welcome != nil:
		return "joins"
	}
	return "creates"
}

func TestSearchTellsOfEachClusterOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusters(t)
		busy := neighbour{secret: ourSecret, refusal: cluster.Busy}
		network, lan := newStreet(t, c, 0, busy, busy, neighbour{secret: "another"})
		met := map[string]int{}
		outcome(t, Search{Applicant: newServer(network), LAN: lan, Targets: func() []string { return nil }, Met: func(id cluster.ID, knowsToken bool) {
			met[fmt.Sprint(id == c.ours.ID(), knowsToken)]++
		}})
		if got := fmt.Sprint(met); got != "map[false false:1 true true:1]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestLocateGoesByThePin(t *testing.T) {
	for secret, want := range map[string]bool{ourSecret: true, "another": false} {
		synctest.Test(t, func(t *testing.T) {
			c := newClusters(t)
			network, lan := newStreet(t, c, 0, neighbour{secret: secret})
			s := Search{Applicant: Applicant{Key: identity.NewKey(), Pin: c.ours.Token("").Pin, Transport: network}, LAN: lan, Targets: func() []string { return nil }}
			if got := s.Locate(t.Context()); got != want || time.Since(network.began) > 4*time.Second {
				t.Errorf("%s: got %t after %s", secret, got, time.Since(network.began))
			}
		})
	}
}

func TestStaleServerAdmitsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, _ := newStreet(t, newClusters(t), 0, neighbour{secret: "rotated", staleSecret: ourSecret, quorumAt: time.Minute})
		old, rotated := newServer(network), newServer(network)
		rotated.TokenKey = token.Derive("rotated")
		var got [2]string
		var wg sync.WaitGroup
		for i, a := range []Applicant{old, rotated} {
			wg.Go(func() {
				got[i] = outcome(t, Search{Applicant: a, Targets: func() []string { return []string{addressOf(0).String()} }})
			})
		}
		wg.Wait()
		if got != [2]string{"wrong-token", "joins"} {
			t.Errorf("the old token and the new: %q", got)
		}
	})
}

func TestSkewedServerIsNotAdmitted(t *testing.T) {
	defer func(was string) { version.Kubernetes = was }(version.Kubernetes)
	version.Kubernetes = "v1.40.0"
	for _, row := range []struct {
		role       cluster.Role
		kubernetes string
		fits       bool
	}{{cluster.Server, "v1.41.0", true}, {cluster.Server, "v1.42.0", false}, {cluster.Server, "", true}, {cluster.Agent, "v1.42.0", true}} {
		if err := (Terms{}).suit(transcript{}, petition{Role: row.role, Build: version.Build{Kubernetes: row.kubernetes}}); (err == nil) != row.fits {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestServerWithoutGrantsIsNotAdmittedOnceThereAreAny(t *testing.T) {
	for _, row := range []struct {
		role           cluster.Role
		capabilities   cluster.Capabilities
		grants, admits bool
	}{
		{cluster.Server, nil, false, true}, {cluster.Server, nil, true, false},
		{cluster.Server, cluster.OwnCapabilities(), true, true}, {cluster.Agent, nil, true, true},
	} {
		err := Terms{HasGrants: row.grants}.suit(transcript{}, petition{Role: row.role, Capabilities: row.capabilities, Build: version.This()})
		if (err == nil) != row.admits {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestCandidatesAreBoundedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lan LAN
		for port := range uint16(2 * maxCandidates) {
			lan.hear(netip.AddrPortFrom(netip.IPv6Loopback(), port))
		}
		most := len(lan.Candidates())
		time.Sleep(2 * candidateLife)
		if left := len(lan.Candidates()); most != maxCandidates || left != 0 {
			t.Errorf("there were %d, and %d are left", most, left)
		}
	})
}
