package datastore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/addrbook"
)

// unreliable is a store that often fails, and sometimes after the write has taken effect.
type unreliable struct {
	mu        sync.Mutex
	random    *rand.Rand
	values    map[string][]byte
	revisions map[string]int64
}

var errDown = errors.New("down")

func (u *unreliable) Get(_ context.Context, key string) ([]byte, int64, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.random.IntN(8) == 0 {
		return nil, 0, errDown
	}
	return u.values[key], u.revisions[key], nil
}

func (u *unreliable) Swap(_ context.Context, key string, value []byte, revision int64) (bool, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	luck := u.random.IntN(8)
	swapped := luck != 0 && u.revisions[key] == revision
	if swapped {
		u.values[key], u.revisions[key] = value, revision+1
	}
	if luck <= 1 {
		return false, errDown
	}
	return swapped, nil
}

func (*unreliable) Await(context.Context, string, int64) {}

func TestRacingServersEndInOneCluster(t *testing.T) {
	store := &unreliable{random: rand.New(rand.NewPCG(1, 0)), values: map[string][]byte{}, revisions: map[string]int64{}}
	names := []string{"a", "b", "c", "d"}
	disks, errs := make([]Disk, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		dir, self := datadir.Dir(t.TempDir()), cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: name, Role: cluster.Server}
		wg.Go(func() {
			for errs[i] = errDown; errors.Is(errs[i], errDown); {
				_, errs[i] = Bootstrapper{Dir: dir, Self: self, Token: token.Token{Secret: "the token"}}.Run(t.Context(), store)
			}
			if errs[i] == nil {
				disks[i], errs[i] = Load(dir, self.Key.ID())
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for _, d := range disks {
		if d.Record.ID() != disks[0].Record.ID() {
			t.Errorf("there are clusters %s and %s", d.Record.ID(), disks[0].Record.ID())
		}
	}
	if roster, err := disks[0].Record.OpenRoster(store.values[rosterKey]); err != nil || len(roster.Entries) != 4 || roster.LastSeat != 4 {
		t.Errorf("the roster is %+v, %v", roster, err)
	}
}

// shared is a cluster in a datastore that works, with the server s1.
type shared struct {
	*clustertest.Cluster
	t     *testing.T
	store *ledger
	docs  Docs
	s1    clustertest.Node
}

func newShared(t *testing.T, c clustertest.Cluster) *shared {
	s := &shared{Cluster: &c, t: t, store: &ledger{map[string][]byte{}, map[string]int64{}, map[string]int{}}}
	s.s1 = s.Add("s1", cluster.Server)
	record, recordErr := s.Seal()
	roster, rosterErr := s.SealRoster(s.Roster)
	s.must(errors.Join(recordErr, rosterErr))
	_, _ = s.store.Swap(t.Context(), recordKey, record, 0)
	_, _ = s.store.Swap(t.Context(), rosterKey, roster, 0)
	s.docs = NewDocs(s.store, datadir.Dir(t.TempDir()), s.Record, s.Roster)
	return s
}

func (s *shared) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shared) newcomer(name string) Bootstrapper {
	self := cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: name, Role: cluster.Server}
	return Bootstrapper{Dir: datadir.Dir(s.t.TempDir()), Self: self, Token: token.Token{Secret: s.ServerSecret}}
}

// meet has a server do its part in the datastore once. It finds its peers alive, or not.
func (s *shared) meet(n clustertest.Node, kubernetes string, alive bool) {
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
	s.must(err)
	s.must(book.Publish(addrbook.NodeInfo{Build: version.Build{Kubernetes: kubernetes}}))
	_, err = s.docs.Roster.Fetch(s.t.Context())
	s.must(err)
	x := External{Docs: s.docs, Book: book, Suggest: func(addrbook.Entry) {}, Alive: func(identity.ID) bool { return alive }}
	s.must(x.Meet(s.t.Context()))
}

// watched is a store that calls a function before each read of the roster.
type watched struct {
	Store
	before func() error
}

func (w watched) Get(ctx context.Context, key string) ([]byte, int64, error) {
	if key == rosterKey {
		if err := w.before(); err != nil {
			return nil, 0, err
		}
	}
	return w.Store.Get(ctx, key)
}

func TestNewcomerChallengesTheHolderOfItsName(t *testing.T) {
	c := *clustertest.New(t)
	for name, row := range map[string]struct {
		// meanwhile happens at the newcomer's fifth read of the roster.
		meanwhile func(s *shared, stop func()) error
		// afterStall has the holder answer at the read after that.
		afterStall bool
		takes      bool
		fails      cluster.Reason
	}{
		"it is gone": {meanwhile: func(*shared, func()) error { return nil }, takes: true},
		"it answers": {meanwhile: func(s *shared, _ func()) error { s.meet(s.s1, "", false); return nil }, fails: cluster.NameTaken},
		"a peer has a link to it": {
			meanwhile: func(s *shared, _ func()) error { s.meet(s.Add("s2", cluster.Server), "", true); return nil }, fails: cluster.NameTaken,
		},
		"a peer has none":            {meanwhile: func(s *shared, _ func()) error { s.meet(s.Add("s2", cluster.Server), "", false); return nil }, takes: true},
		"the datastore fails":        {meanwhile: func(*shared, func()) error { return errDown }, fails: cluster.Busy},
		"the newcomer is stopped":    {meanwhile: func(_ *shared, stop func()) error { stop(); return nil }, fails: cluster.Busy},
		"the datastore stands still": {meanwhile: func(*shared, func()) error { time.Sleep(time.Minute); return nil }, afterStall: true, fails: cluster.NameTaken},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newShared(t, c)
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				reads, began := 0, time.Now()
				_, err := s.newcomer("s1").Run(ctx, watched{s.store, func() error {
					reads++
					if reads == 7 && row.afterStall {
						s.meet(s.s1, "", false)
					}
					if reads == 5 {
						return row.meanwhile(s, stop)
					}
					return nil
				}})
				roster, _ := s.docs.Roster.Fetch(t.Context())
				_, stays := roster.ByID(s.s1.ID())
				if stays == row.takes || row.takes && (err != nil || time.Since(began) < 20*time.Second) || !row.takes && cluster.AsRefusal(err).Reason != row.fails {
					t.Errorf("after %s, the holder's staying is %t: %v", time.Since(began), stays, err)
				}
			})
		})
	}
}

func TestSkewedServerWritesNothing(t *testing.T) {
	c := *clustertest.New(t)
	for kubernetes, fits := range map[string]bool{"v1.38.0": false, "v1.39.0": false, "v1.40.0": true, "v1.41.0": true, "v1.42.0": false} {
		for _, name := range []string{"s2", "s1"} {
			synctest.Test(t, func(t *testing.T) {
				s := newShared(t, c)
				s.meet(s.s1, "v1.40.3", false)
				before := maps.Clone(s.store.revisions)
				f := s.newcomer(name)
				f.Build.Kubernetes = kubernetes
				_, err := f.Run(t.Context(), s.store)
				untouched := maps.Equal(before, s.store.revisions) && datadir.Entries(string(f.Dir)) == nil
				if fits && err != nil || !fits && (cluster.AsRefusal(err).Reason != cluster.VersionSkew || !untouched) {
					t.Errorf("%s with %s: untouched is %t: %v", name, kubernetes, untouched, err)
				}
			})
		}
	}
}

func TestSkewedServerWaitsForOneThatHasNotStarted(t *testing.T) {
	s := newShared(t, *clustertest.New(t))
	winner, loser := s.newcomer("s2"), s.newcomer("s3")
	winner.Build.Kubernetes = "v1.40.0"
	loser.Build.Kubernetes = "v1.42.0"
	_, err := winner.Run(t.Context(), s.store)
	s.must(err)
	if _, err := loser.Run(t.Context(), s.store); !strings.Contains(fmt.Sprint(err), "waiting for s2") {
		t.Errorf("got %v", err)
	}
}

func TestOlderServerJoinsDuringAnUpgrade(t *testing.T) {
	older, newer := version.Build{Kubernetes: "v1.39.0"}, version.Build{Kubernetes: "v1.40.0"}
	if name, err := skewed(older, map[string]version.Build{"s1": newer, "s2": older}); err != nil {
		t.Errorf("%s: %v", name, err)
	}
}

func TestEmptyDatastoreStaysEmptyUnlessAClusterMayBeCreated(t *testing.T) {
	for name, f := range map[string]Bootstrapper{
		"a pinned token": {Token: token.Token{Pin: "abc", Secret: "the token"}},
		"a failed check": {Check: func() error { return errDown }},
	} {
		store := &ledger{map[string][]byte{}, map[string]int64{}, map[string]int{}}
		f.Dir = datadir.Dir(t.TempDir())
		if created, err := f.Run(t.Context(), store); created || err == nil || len(store.revisions) > 0 {
			t.Errorf("%s: got %t, %v", name, created, err)
		}
	}
}
