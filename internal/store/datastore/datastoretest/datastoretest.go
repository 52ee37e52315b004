// Package datastoretest is a datastore in memory, and a cluster in it, for tests.
package datastoretest

import (
	"context"
	"sync"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/store/datastore"
)

// Store implements datastore.Store. The zero value is an empty one.
type Store struct {
	// Failure, while it is set, is the answer to every request.
	Failure observe.Value[error]

	changed   observe.Signal
	mu        sync.Mutex
	values    map[string][]byte
	revisions map[string]int64
}

// Get implements datastore.Store.
func (s *Store) Get(_ context.Context, key string) ([]byte, int64, error) {
	if err := s.Failure.Get(); err != nil {
		return nil, 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key], s.revisions[key], nil
}

// Swap implements datastore.Store.
func (s *Store) Swap(_ context.Context, key string, value []byte, revision int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Failure.Get(); err != nil || s.revisions[key] != revision {
		return false, err
	}
	if s.values == nil {
		s.values = map[string][]byte{}
		s.revisions = map[string]int64{}
	}
	s.values[key] = value
	s.revisions[key]++
	s.changed.Notify()
	return true, nil
}

// Await implements datastore.Store.
func (s *Store) Await(ctx context.Context, key string, revision int64) {
	_ = observe.Until(ctx, func() bool {
		_, now, err := s.Get(ctx, key)
		return err != nil || now != revision
	}, &s.changed, &s.Failure)
}

// Server is the first server of a cluster.
type Server struct {
	Node  clustertest.Node
	Dir   datadir.Dir
	Store *Store
	Docs  datastore.Docs
	t     testing.TB
}

// NewServer creates a cluster in a new store, as the server s1.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := &Server{Dir: datadir.Dir(t.TempDir()), Store: &Store{}, t: t}
	self := newSelf()
	first := datastore.Bootstrapper{Dir: s.Dir, Self: cluster.Applicant{Key: self.Key.PublicKey(), Name: "s1", Role: cluster.Server}}
	_, err := first.Run(t.Context(), s.Store)
	s.check(err)
	disk, err := datastore.Load(s.Dir, self.Key.ID())
	s.check(err)
	s.Docs = datastore.NewDocs(s.Store, s.Dir, disk.Record, disk.Roster)
	s.Node = s.member(self)
	return s
}

// Add admits a node.
func (s *Server) Add(name string, role cluster.Role) clustertest.Node {
	s.t.Helper()
	self := newSelf()
	_, err := s.Docs.Roster.Update(s.t.Context(), func(r cluster.Roster) (cluster.Roster, error) {
		return r.Admit(cluster.Applicant{Key: self.Key.PublicKey(), Name: name, Role: role}, s.Docs.Record.Get().Settings)
	})
	s.check(err)
	return s.member(self)
}

func newSelf() identity.Self {
	return identity.Self{Key: identity.NewKey(), Lineage: identity.Lineage{}.Next()}
}

func (s *Server) member(self identity.Self) clustertest.Node {
	s.t.Helper()
	entry, _ := s.Docs.Roster.Get().ByID(self.Key.ID())
	membership, err := s.Docs.Record.Get().Membership(entry.Member)
	s.check(err)
	return clustertest.Node{Self: self, Member: entry.Member, Membership: membership}
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
