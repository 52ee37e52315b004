package datastore

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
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
