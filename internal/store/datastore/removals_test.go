package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/kube/apihooks"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/clusterstate"
	"rove/internal/mesh/join"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// ledger is a store that counts its writes, and remembers the largest of each key.
type ledger struct {
	values    map[string][]byte
	revisions map[string]int64
	largest   map[string]int
}

func (l *ledger) Get(_ context.Context, key string) ([]byte, int64, error) {
	return l.values[key], l.revisions[key], nil
}

func (l *ledger) Swap(_ context.Context, key string, value []byte, revision int64) (bool, error) {
	if l.revisions[key] != revision {
		return false, nil
	}
	l.values[key] = value
	l.revisions[key]++
	l.largest[key] = max(l.largest[key], len(value))
	return true, nil
}

func (*ledger) Await(ctx context.Context, _ string, _ int64) { <-ctx.Done() }

// loneServer is a cluster's first server, on a ledger. It implements join.Host.
type loneServer struct {
	clusterstate.Keeper
	t      *testing.T
	record cluster.Record
	node   clustertest.Node
	store  *ledger
	docs   Docs
}

func newLoneServer(t *testing.T) *loneServer {
	t.Helper()
	c := clustertest.New(t)
	s := &loneServer{t: t, record: c.Record, node: c.Add("s1", cluster.Server), store: &ledger{map[string][]byte{}, map[string]int64{}, map[string]int{}}}
	s.store.values[rosterKey], _ = c.SealRoster(c.Roster)
	s.store.revisions[rosterKey] = 1
	s.docs = NewDocs(s.store, datadir.Dir(t.TempDir()), c.Record, c.Roster)
	s.docs.Roster.path = "" // thousands of syncs would take minutes
	book := s.bookOf(s.node.Self, s.node.Membership)
	external := &External{Docs: s.docs, Book: book}
	s.Keeper = clusterstate.Keeper{Book: book, Record: s.docs.Record, Roster: s.docs.Roster, State: s.docs.State, Dismiss: external.Dismiss}
	return s
}

func (s *loneServer) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *loneServer) bookOf(self identity.Self, membership cluster.Membership) *addrbook.Book {
	book, err := addrbook.New(self, membership, addrbook.Stored{})
	s.check(err)
	s.check(book.Publish(addrbook.NodeInfo{}))
	return book
}

func (s *loneServer) edit(change func(cluster.Roster) cluster.Roster) {
	_, err := s.Roster.Update(s.t.Context(), func(r cluster.Roster) (cluster.Roster, error) { return change(r), nil })
	s.check(err)
}

// released adds a member that runs a build with no capabilities.
func (s *loneServer) released(name string, role cluster.Role) cluster.Member {
	key := identity.NewKey()
	welcome, err := s.Admit(s.t.Context(), cluster.Applicant{Key: key.PublicKey(), Name: name, Role: role})
	s.check(err)
	info := []byte(`{"serial":1}`)
	entry, err := addrbook.Signed{MembershipCert: welcome.Membership.MembershipCert, NodeInfo: info, Signature: key.SignFor("card v1", info)}.Open(s.Book.CA())
	s.check(err)
	s.Book.Add(entry)
	return entry.Member
}

// churn has agents join, and removes each once ten more have. The roster is written for every so many.
func (s *loneServer) churn(numbers *join.Numbers, count int) {
	const batch, lifetime = 50, 10
	for range count / batch {
		s.edit(func(r cluster.Roster) cluster.Roster {
			for range batch {
				n := numbers.Take()
				var err error
				r, err = r.Admit(cluster.Applicant{Key: fmt.Appendf(nil, "%032d", n), Name: fmt.Sprint("agent-", n), Role: cluster.Agent, Number: n}, s.record.Settings)
				s.check(err)
				if old, listed := r.ByName(fmt.Sprint("agent-", n-lifetime)); listed && n%10_000 != 0 { // and a few stay
					r = r.Remove(old.ID())
				}
			}
			return r
		})
		s.check(s.Write(s.t.Context()))
	}
}

func (s *loneServer) Membership() cluster.Membership { return s.node.Membership }
func (s *loneServer) Terms(context.Context) (join.Terms, error) {
	return join.Terms{Record: s.record}, nil
}

func (s *loneServer) Admit(ctx context.Context, a cluster.Applicant) (w join.Welcome, err error) {
	roster, err := s.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Admit(a, s.record.Settings) })
	if err == nil {
		entry, _ := roster.ByName(a.Name)
		w.Membership, err = s.record.Membership(entry.Member)
	}
	return w, err
}

// pipeTo is a transport on which every address leads to serve.
type pipeTo struct {
	wire.Transport
	serve func(net.Conn)
}

func (p pipeTo) Connect(context.Context, netip.AddrPort, time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	go p.serve(far)
	return near, nil
}

// agent has joined through a real gate.
type agent struct {
	self identity.Self
	book *addrbook.Book
}

func (s *loneServer) join(name string) agent {
	self := identity.Self{Key: identity.NewKey(), Lineage: identity.Lineage{}.Next()}
	gate, err := join.NewGate(s.node.Self.Key, slog.New(slog.DiscardHandler))
	s.check(err)
	gate.Open(s)
	result, err := join.Applicant{
		Key: self.Key, Name: name, Role: cluster.Agent, TokenKey: token.Derive(s.record.AgentSecret),
		Transport: pipeTo{serve: func(conn net.Conn) { gate.Serve(s.t.Context(), conn, nil) }},
	}.Ask(s.t.Context(), netip.AddrPort{}, nil)
	s.check(err)
	return agent{self, s.bookOf(self, result.Welcome.Membership)}
}

// refuses reports whether a server with this book refuses the agent a link, and the API.
func (s *loneServer) refuses(book *addrbook.Book, a agent) (aLink, theAPI bool) {
	ctx, anyone := s.t.Context(), func(link.Peer, link.Purpose) *cluster.Refusal { return nil }
	server, err := link.NewEndpoint(s.node.Self, book, nil, anyone)
	s.check(err)
	caller, err := link.NewEndpoint(a.self, a.book, pipeTo{serve: func(conn net.Conn) { _, _ = server.Accept(ctx, conn) }}, anyone)
	s.check(err)
	_, err = caller.Dial(ctx, netip.AddrPort{}, link.Control)
	away, refused := errors.AsType[link.TurnedAway](err)
	if !refused || away.Reason != cluster.Removed {
		s.check(err)
	}

	path := filepath.Join(s.t.TempDir(), "members")
	s.check(apihooks.WriteMembers(path, s.Roster.Get(), book))
	var hooks apihooks.Hooks
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	hooks.AddFlags(flags)
	s.check(flags.Set(apihooks.MembersFlag, path))
	barred, err := hooks.Barred(ctx)
	s.check(err)
	return refused, barred("", []string{"system:nodes", cluster.Group(a.self.Key.ID())}) != nil
}

func TestRemovalsTakeBoundedSpace(t *testing.T) {
	s := newLoneServer(t)
	first := s.join("first")
	s.check(s.Dismiss(t.Context(), first.self.Key.ID()))

	var numbers join.Numbers
	s.churn(&numbers, 500)
	roster, state := s.store.largest[rosterKey], s.store.largest[stateKey]
	s.churn(&numbers, 49_500)
	t.Logf("the largest roster and state are %d and %d bytes after 500 removals, and %d and %d after 50,000",
		roster, state, s.store.largest[rosterKey], s.store.largest[stateKey])
	if s.store.largest[rosterKey] > 2*roster || s.store.largest[stateKey] > 2*state {
		t.Error("that is more than twice as large")
	}

	s.Learn()
	last := s.join("last")
	// A book that has lost all else learns it from the datastore.
	blank := s.Keeper
	blank.Book = s.bookOf(s.node.Self, s.node.Membership)
	blank.Learn()
	for _, book := range []*addrbook.Book{s.Book, blank.Book} {
		if aLink, theAPI := s.refuses(book, first); !aLink || !theAPI {
			t.Errorf("that the first node is refused a link is %t, and the API %t", aLink, theAPI)
		}
		if aLink, theAPI := s.refuses(book, last); aLink || theAPI {
			t.Errorf("that the last node is refused a link is %t, and the API %t", aLink, theAPI)
		}
	}
	if ids := s.Book.RemovedIDs(); len(ids) != cluster.RecentRemovals {
		t.Errorf("the book holds %d IDs", len(ids))
	}
}

func TestRosterNamesEveryRemovalWhileAMemberNeedsThat(t *testing.T) {
	s := newLoneServer(t)
	old := s.released("old", cluster.Agent)
	var numbers join.Numbers
	s.churn(&numbers, 200)
	if inRoster, inBook := len(s.Roster.Get().Removed), len(s.Book.RemovedIDs()); inRoster < 189 || inBook != inRoster {
		t.Errorf("the roster names %d removals, and the book %d", inRoster, inBook)
	}
	s.check(s.Dismiss(t.Context(), old.ID()))
	s.check(s.Write(t.Context()))
	if named := len(s.Roster.Get().Removed); named != cluster.RecentRemovals || !s.Book.Bars(cluster.Claim{Member: old}) {
		t.Errorf("once that member has gone, the roster names %d", named)
	}
}

func TestAReleasedServerCannotUndoARevocation(t *testing.T) {
	s := newLoneServer(t)
	revoked, err := s.Roster.Update(t.Context(), func(r cluster.Roster) (cluster.Roster, error) { return r.WithoutSharedAdmins(time.Now()), nil })
	s.check(err)
	after, err := s.Roster.Update(t.Context(), func(r cluster.Roster) (cluster.Roster, error) {
		r.AdminGeneration = 0 // as that server writes it
		return r, nil
	})
	s.check(err)
	if after.AdminGeneration != revoked.AdminGeneration || s.Roster.Get().AdminGeneration == 0 {
		t.Errorf("the generation fell from %d to %d", revoked.AdminGeneration, after.AdminGeneration)
	}
}

func TestMembersGoByIDBesideAReleasedServer(t *testing.T) {
	s := newLoneServer(t)
	a := s.join("a")
	s.released("s2", cluster.Server)
	s.check(s.Write(t.Context()))
	s.check(s.Dismiss(t.Context(), a.self.Key.ID()))
	s.check(s.Write(t.Context()))
	stored, err := s.State.Get().Open(s.record.Trust())
	s.check(err)
	numbered := a.book.Own().Member
	reissued := numbered
	reissued.Number = 0
	if numbered.Number == 0 || !stored.State.Removed.Has(numbered) || !stored.State.Removed.Has(reissued) {
		t.Errorf("the member numbered %d is not barred both ways by %v", numbered.Number, stored.State.Removed)
	}
}

func TestReportedRemovalOfAServerWaitsForTheDatastore(t *testing.T) {
	for name, row := range map[string]struct {
		epoch     uint64
		dismissed bool
	}{"an earlier epoch": {0, false}, "this epoch": {1, true}, "a later epoch": {2, false}} {
		s := newLoneServer(t)
		other := s.released("s2", cluster.Server)
		var dismissed identity.ID
		s.Dismiss = func(_ context.Context, id identity.ID) error {
			dismissed = id
			return nil
		}
		lost, err := s.record.SignState(cluster.State{Cluster: s.record.ID(), Epoch: row.epoch, Version: 9, Removed: cluster.Removals{IDs: []identity.ID{other.ID()}}})
		s.check(err)
		s.Book.Consider(lost)
		s.check(s.Write(t.Context()))
		if barred := s.Book.Bars(cluster.Claim{Member: other, Epoch: 1}); barred || (dismissed == other.ID()) != row.dismissed {
			t.Errorf("from %s: barred is %t, and %q is dismissed", name, barred, dismissed)
		}
	}
}

func TestServerThatWasOffForgetsWhoHasGone(t *testing.T) {
	s := newLoneServer(t)
	gone := s.join("gone")
	stale := clusterstate.Keeper{Book: s.bookOf(s.node.Self, s.node.Membership), State: NewDocs(s.store, "", s.record, cluster.Roster{}).State}
	stale.Book.Add(gone.book.Own())
	s.check(s.Dismiss(t.Context(), gone.self.Key.ID()))
	s.churn(&join.Numbers{}, 200)
	s.check(stale.Refresh(t.Context()))
	if peers := stale.Book.Peers(); len(peers) != 0 {
		t.Errorf("it still has %s", peers[0].Name)
	}
}

func TestStateIsWrittenOnlyForAChange(t *testing.T) {
	s := newLoneServer(t)
	for range 3 {
		s.join(fmt.Sprint("a", len(s.Roster.Get().Entries)))
		s.check(s.Write(t.Context()))
	}
	if writes := s.store.revisions[stateKey]; writes != 1 {
		t.Errorf("it was written %d times", writes)
	}
}
