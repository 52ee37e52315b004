package enrol

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/host/nodeip"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/join"
	"rove/internal/mesh/wire"
	"rove/internal/node/console"
	"rove/internal/store/datastore"
)

const secret = "the-secret-of-the-cluster"

// memory is a datastore.
type memory struct {
	mu        sync.Mutex
	values    map[string][]byte
	revisions map[string]int64
}

func newMemory() *memory { return &memory{values: map[string][]byte{}, revisions: map[string]int64{}} }

func (m *memory) Get(_ context.Context, key string) ([]byte, int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key], m.revisions[key], nil
}

func (m *memory) Swap(_ context.Context, key string, value []byte, revision int64) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.revisions[key] != revision {
		return false, nil
	}
	m.values[key] = value
	m.revisions[key]++
	return true, nil
}

func (*memory) Await(context.Context, string, int64) {}

// neighbours is a LAN on which these servers answer each probe. It implements wire.PacketConn.
type neighbours struct {
	servers []*server
	inbox   chan netip.AddrPort
}

func (n neighbours) WriteToUDPAddrPort(p []byte, _ netip.AddrPort) (int, error) {
	for _, s := range n.servers {
		n.inbox <- s.address
	}
	return len(p), nil
}

func (n neighbours) ReadFromUDPAddrPort(p []byte) (int, netip.AddrPort, error) {
	from, open := <-n.inbox
	if !open {
		return 0, from, net.ErrClosed
	}
	return copy(p, beacon.AnswerProbe(from.Port())), from, nil
}

func (neighbours) SetWriteDeadline(time.Time) error { return nil }

func (n neighbours) Close() error {
	close(n.inbox)
	return nil
}

// newNode returns a new node beside these servers, with a datastore of its own.
func newNode(t *testing.T, line string, lan ...*server) (Enrolment, *memory) {
	t.Helper()
	store := newMemory()
	e := Enrolment{
		Config: settings(t, newDir(t), line), Key: identity.NewKey(), Hints: func() []string { return nil },
		Conditions: &health.Conditions{}, Console: console.New(io.Discard), Fail: func(err error) { t.Error(err) },
	}
	e.Gate, _ = join.NewGate(e.Key, slog.New(slog.DiscardHandler))
	e.OpenLAN = func() (*join.LAN, error) {
		eth0 := nodeip.Interface{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("192.0.2.1/24")}}}
		network := func() (nodeip.Snapshot, error) { return nodeip.Snapshot{Interfaces: []nodeip.Interface{eth0}}, nil }
		return &join.LAN{Socket: neighbours{lan, make(chan netip.AddrPort, 100)}, Network: network}, nil
	}
	e.Bootstrap = func(ctx context.Context, b datastore.Bootstrapper) (bool, error) {
		if !Held(b.Dir) {
			b.Check = nil // the rest of it depends on this machine's networks
		}
		return b.Run(ctx, store)
	}
	return e, store
}

// server is s1, of a cluster of its own. It admits nodes on loopback.
type server struct {
	*Host
	store   *memory
	address netip.AddrPort
	stated  observe.Value[bool]
}

func newServer(t *testing.T) *server {
	t.Helper()
	e, store := newNode(t, "server node-name=s1 datastore-endpoint=postgres://db/rove token="+secret)
	_, err := e.Run(t.Context())
	must(t, err)
	disk, _, err := Load(e.Config, e.Key.ID())
	must(t, err)
	self := identity.Self{Key: e.Key, Lineage: identity.Lineage{}.Next()}
	book, err := addrbook.New(self, disk.Membership, addrbook.Stored{})
	must(t, err)
	links, err := mesh.New(mesh.Options{Self: self, Book: book})
	must(t, err)
	s := &server{store: store}
	s.stated.Set(true)
	s.Host = &Host{
		Own: disk.Membership, Docs: datastore.NewDocs(store, e.Config.DataDir, disk.Record, disk.Roster), Mesh: links, Stated: &s.stated,
		MakeRoom: func(context.Context) error { return nil },
		Dismiss: func(context.Context, identity.ID) error {
			t.Error("a server was dismissed")
			return nil
		},
	}
	e.Gate.Open(s.Host)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.address = wire.AddrPort(listener.Addr())
	go wire.Serve(t.Context(), listener, func(conn net.Conn) { e.Gate.Serve(t.Context(), conn, nil) })
	return s
}

// clusterOf enrols a node, and returns where it ended up.
func clusterOf(t *testing.T, e Enrolment) cluster.ID {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := e.Run(ctx)
	must(t, err)
	disk, _, err := Load(e.Config, e.Key.ID())
	must(t, err)
	return disk.Membership.Trust.ID()
}

// whenItSays calls act once the node is waiting for this reason.
func whenItSays(ctx context.Context, e Enrolment, text string, act func()) {
	if observe.Until(ctx, func() bool { return strings.Contains(fmt.Sprint(e.Conditions.List()), text) }, e.Conditions) == nil {
		act()
	}
}

func TestNewServerBesideACluster(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	pinned := s.Docs.Record.Get().Token(secret).Format(token.ForServer)
	for name, row := range map[string]struct {
		line  string
		joins bool
	}{
		"wiped":     {"cluster-init=true token=" + secret, true},
		"outdated":  {"cluster-init=true server=" + s.address.String() + " token=" + secret, true},
		"electing":  {"bootstrap-expect=3 server=" + s.address.String() + " token=" + secret, true},
		"pinned":    {"token=" + pinned, true},
		"another":   {"token=the-secret-of-another", false},
		"tokenless": {"cluster-init=true", false},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := newNode(t, "server node-name="+name+" "+row.line, s)
			if !e.Config.Token.IsSet() {
				e.OpenLAN = func() (*join.LAN, error) { return nil, errors.New("a server with no token has nothing to look for") }
			}
			must(t, e.checkPin(t.Context()))
			if got := clusterOf(t, e); (got == s.Own.Trust.ID()) != row.joins {
				t.Errorf("it is in cluster %s, beside %s", got, s.Own.Trust.ID())
			}
		})
	}
}

func TestPinnedTokenCreatesNothing(t *testing.T) {
	t.Parallel()
	e, _ := newNode(t, "server token=K10"+strings.Repeat("0", 64)+"::server:"+secret, newServer(t))
	if err := e.checkPin(t.Context()); fault.ExitStatus(err) != 2 || MayCreate(e.Config) {
		t.Errorf("got %v", err)
	}
}

func TestHeldServerWaitsToBeAsked(t *testing.T) {
	for _, line := range []string{"", "token=" + secret} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			e, _ := newNode(t, "server node-name=s1 "+line)
			must(t, fsutil.Save(e.Config.DataDir.Hold(), hold{Why: "it was reset"}))
			var asked observe.Value[bool]
			go whenItSays(t.Context(), e, "it was reset", func() {
				time.Sleep(4 * time.Second) // past the search
				asked.Set(true)
				_ = fsutil.Remove(e.Config.DataDir.Hold())
			})
			clusterOf(t, e)
			if !asked.Get() {
				t.Error("it created a cluster unasked")
			}
		})
	}
}

func TestHeldServerLeavesAnEmptyDatabaseEmpty(t *testing.T) {
	e, store := newNode(t, "server node-name=s1 datastore-endpoint=postgres://db/rove token="+secret)
	must(t, fsutil.Save(e.Config.DataDir.Hold(), hold{Why: "it was reset"}))
	if _, err := e.Run(t.Context()); !strings.Contains(fmt.Sprint(err), "it was reset") || len(store.values) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestJoinReplacesNoDataThatHasAppeared(t *testing.T) {
	e, _ := newNode(t, "server node-name=s2 token="+secret, newServer(t))
	plant(t, e.Config.DataDir, wal)
	if _, err := e.Run(t.Context()); err == nil || Joined(e.Config.DataDir) {
		t.Errorf("got %v", err)
	}
	present(t, string(e.Config.DataDir), true, wal)
}

func TestAdmissionRestsOnTheDatastore(t *testing.T) {
	s := newServer(t)
	// Another server changes it all, and this one has not heard.
	old := s.Docs.Record.Get()
	elsewhere := datastore.NewDocs(s.store, newDir(t), old, cluster.Roster{})
	s.Docs.Roster.Set(s.Docs.Roster.Get().WithJoinToken(cluster.JoinToken{Key: token.Derive("deleted")}, time.Now()))
	_, err := elsewhere.Roster.Update(t.Context(), func(r cluster.Roster) (cluster.Roster, error) {
		return r.WithJoinToken(cluster.JoinToken{Key: token.Derive("created")}, time.Now()), nil
	})
	must(t, err)
	_, err = elsewhere.Record.Update(t.Context(), func(r cluster.Record) (cluster.Record, error) {
		r.ServerSecret = "rotated"
		r.AgentSecret = "replaced"
		return r, nil
	})
	must(t, err)
	for i, row := range []struct{ role, secret, says string }{
		{"server", secret, "token is wrong"}, {"agent", old.AgentSecret, "token is wrong"}, {"agent", "deleted", "token is wrong"},
		{"server", "rotated", "<nil>"}, {"agent", "replaced", "<nil>"}, {"agent", "created", "<nil>"},
	} {
		e, _ := newNode(t, fmt.Sprintf("%s node-name=n%d server=%s token=%s", row.role, i, s.address, row.secret))
		if _, err := e.Run(t.Context()); !strings.Contains(fmt.Sprint(err), row.says) {
			t.Errorf("%+v: got %v", row, err)
		}
	}

	// It is itself about to write another agent token.
	s.stated.Set(false)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Terms(ctx); err == nil {
		t.Error("it admits before its own settings are written")
	}
}

func TestServerThatIsCutOffFreesNoName(t *testing.T) {
	s := newServer(t)
	applicant := func(name string) cluster.Applicant {
		return cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: name, Role: cluster.Server}
	}
	for _, name := range []string{"s2", "s3"} {
		_, err := s.Admit(t.Context(), applicant(name))
		must(t, err)
	}
	if _, err := s.Admit(t.Context(), applicant("s1")); cluster.AsRefusal(err).Reason != cluster.NameTaken {
		t.Errorf("its own name: %v", err)
	}
	synctest.Test(t, func(t *testing.T) {
		wiped := applicant("s2")
		for range 60 {
			if _, err := s.Admit(t.Context(), wiped); !strings.Contains(fmt.Sprint(err), "if that lasts") {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
	})
}
