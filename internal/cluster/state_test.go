package cluster_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func numbers(ranges ...cluster.Range) cluster.Removals { return cluster.Removals{Numbers: ranges} }

func TestRemovalsAreASet(t *testing.T) {
	const span = 40
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set cluster.Removals
		model := map[cluster.Number]bool{}
		for range 30 {
			first := 1 + cluster.Number(random.IntN(span))
			last := first + cluster.Number(random.IntN(3))
			covered := model[first] && model[last] && model[(first+last)/2]
			if got := set.Covers(numbers(cluster.Range{first, last})); got != covered {
				t.Fatalf("seed %d: that %v covers %d-%d is %t", seed, set, first, last, got)
			}
			if random.IntN(3) == 0 {
				set = set.Without(cluster.Member{Number: first})
				delete(model, first)
			} else {
				set = set.Union(numbers(cluster.Range{first, last}))
				for n := first; n <= last; n++ {
					model[n] = true
				}
			}
			runs := 0
			for n := range cluster.Number(span + 5) {
				if set.Has(cluster.Member{Number: n}) != model[n] {
					t.Fatalf("seed %d: %v is wrong about %d", seed, set, n)
				}
				if model[n] && !model[n-1] {
					runs++
				}
			}
			if len(set.Numbers) != runs {
				t.Fatalf("seed %d: %v should be %d ranges", seed, set, runs)
			}
		}
	}
}

// admit adds an agent with this number.
func admit(t *testing.T, c *clustertest.Cluster, name string, number cluster.Number) cluster.Member {
	t.Helper()
	roster, err := c.Roster.Admit(cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: name, Role: cluster.Agent, Number: number}, c.Settings)
	if err != nil {
		t.Fatal(err)
	}
	c.Roster = roster
	entry, _ := roster.ByName(name)
	return entry.Member
}

func TestRemovalBarsThatMemberAlone(t *testing.T) {
	c := clustertest.New(t)
	numbered, plain, twin, otherTwin := admit(t, c, "a", 5), admit(t, c, "b", 0), admit(t, c, "c", 9), admit(t, c, "d", 9)
	all := []cluster.Member{numbered, plain, twin, otherTwin}
	for _, gone := range all {
		removed := c.Roster.Remove(gone.ID()).Removals()
		for _, m := range all {
			if removed.Has(m) != (m.Name == gone.Name) {
				t.Errorf("with %s removed, that %s is removed is %t", gone.Name, m.Name, removed.Has(m))
			}
		}
		if removed.Without(gone).Has(gone) {
			t.Errorf("%s cannot be taken out", gone.Name)
		}
	}
	bare := numbered
	bare.Number = 0
	if removed := c.Roster.Unnumbered().Remove(numbered.ID()).Removals(); !removed.Has(numbered) || !removed.Has(bare) {
		t.Error("a member whose number was dropped has a certificate that still holds")
	}
}

func TestRosterForgetsOnlyWhatTheStateHolds(t *testing.T) {
	c := clustertest.New(t)
	for n := range cluster.Number(cluster.RecentRemovals + 10) {
		id := admit(t, c, "passing", n+1).ID()
		c.Roster = c.Roster.Remove(id)
	}
	stored := numbers(cluster.Range{1, 4}, cluster.Range{6, 1000})
	compact := c.Roster.Compacted(stored)
	if want := numbers(cluster.Range{5, 5}, cluster.Range{11, cluster.RecentRemovals + 10}); !reflect.DeepEqual(compact.Removals(), want) {
		t.Errorf("it keeps %v", compact.Removals())
	}
	if len(compact.RemovedNumbers) != len(compact.Removed) || len(c.Roster.RemovedNumbers) != cluster.RecentRemovals+10 {
		t.Errorf("%d numbers are kept, and the original has %d", len(compact.RemovedNumbers), len(c.Roster.RemovedNumbers))
	}
}

func TestNextState(t *testing.T) {
	c := clustertest.New(t)
	off := func(addon cluster.Addon, revision uint64) cluster.Addons {
		return cluster.Addons{Off: map[cluster.Addon]bool{addon: true}, Revision: revision}
	}
	stored := cluster.State{Cluster: c.ID(), Epoch: 1, Version: 5, Addons: off(cluster.Traefik, 2), Removed: numbers(cluster.Range{1, 3})}
	fork := func(epoch, version uint64) []cluster.State {
		return []cluster.State{{Cluster: c.ID(), Epoch: epoch, Version: version}}
	}
	for name, row := range map[string]struct {
		epoch   uint64
		addons  cluster.Addons
		removed cluster.Removals
		seen    []cluster.State
		version uint64 // zero for no write
	}{
		"nothing new":                {1, stored.Addons, numbers(cluster.Range{2, 2}), []cluster.State{stored}, 0},
		"a record that is behind":    {1, off(cluster.CoreDNS, 1), cluster.Removals{}, nil, 0},
		"an older state":             {1, stored.Addons, cluster.Removals{}, fork(1, 4), 0},
		"an earlier epoch's state":   {1, stored.Addons, cluster.Removals{}, fork(0, 99), 0},
		"other add-ons":              {1, off(cluster.CoreDNS, 3), cluster.Removals{}, nil, 6},
		"a removal":                  {1, stored.Addons, numbers(cluster.Range{7, 7}), nil, 6},
		"a restore":                  {2, stored.Addons, cluster.Removals{}, nil, 6},
		"a lost state of this rank":  {1, stored.Addons, cluster.Removals{}, fork(1, 5), 6},
		"a lost state that outranks": {1, stored.Addons, cluster.Removals{}, fork(1, 40), 41},
	} {
		record := c.Record
		record.Epoch = row.epoch
		record.Settings.Addons = row.addons
		next, needed := stored.Next(record, row.removed, row.seen)
		if needed != (row.version != 0) || needed && (next.Version != row.version || next.Epoch != row.epoch || !reflect.DeepEqual(next.Addons, row.addons)) {
			t.Errorf("%s: got %+v, %t", name, next, needed)
		}
		if !next.Removed.Covers(stored.Removed) || !next.Removed.Covers(row.removed) {
			t.Errorf("%s: a removal is lost: %v", name, next.Removed)
		}
		if _, again := next.Next(record, row.removed, row.seen); needed && again {
			t.Errorf("%s: it never settles", name)
		}
	}
}

func TestStateOpensOnlyInItsCluster(t *testing.T) {
	c, other := clustertest.New(t), clustertest.New(t)
	good, _ := c.SignState(cluster.State{Cluster: c.ID(), Version: 1})
	if s, err := good.Open(c.Trust()); err != nil || s.State.Version != 1 {
		t.Fatalf("got %+v, %v", s, err)
	}
	misnamed, _ := c.SignState(cluster.State{Cluster: other.ID()})
	foreign, _ := other.SignState(cluster.State{Cluster: c.ID()})
	edited := cluster.SignedState{Text: strings.Replace(good.Text, `"version":1`, `"version":2`, 1), Signature: good.Signature}
	for _, bad := range []cluster.SignedState{misnamed, foreign, edited, {}} {
		if _, err := bad.Open(c.Trust()); err == nil {
			t.Errorf("%s opens", bad.Text)
		}
	}
}

func TestHistoryKeepsProofOfForgottenRemovals(t *testing.T) {
	var h cluster.History
	for _, step := range []struct {
		name           string
		epoch, version uint64
		removed        cluster.Range
		want           string
	}{
		{"a", 1, 2, cluster.Range{1, 2}, "a"},
		{"b", 1, 1, cluster.Range{1, 1}, "a"},
		{"c", 1, 9, cluster.Range{1, 5}, "c"},
		{"d", 2, 1, cluster.Range{1, 2}, "dc"},
		{"d", 2, 1, cluster.Range{1, 2}, "dc"},
		{"e", 2, 2, cluster.Range{1, 6}, "e"},
	} {
		state := cluster.State{Epoch: step.epoch, Version: step.version, Removed: numbers(step.removed)}
		h = h.With(cluster.VerifiedState{State: state, Signed: cluster.SignedState{Text: step.name}})
		got := ""
		for _, s := range h {
			got += s.Signed.Text
		}
		if got != step.want {
			t.Errorf("after %s it holds %s, want %s", step.name, got, step.want)
		}
	}
}

func TestClusterIDOutlastsItsCA(t *testing.T) {
	c := clustertest.New(t)
	id, released := c.ID(), c.Record
	released.Cluster = ""
	if released.ID() != id || released.Trust().ID() != id || id != cluster.IDOf(c.CAs.Serving.Certificate.Digest()) {
		t.Errorf("a record without the field is of cluster %s, not %s", released.ID(), id)
	}
	c.CAs = clustertest.New(t).CAs
	if c.ID() != id || c.Trust().ID() != id {
		t.Error("the ID went with the CA")
	}
}

// rewritten returns doc as it is written again, once a later rove has put a field before each of these keys.
func rewritten[T any](t *testing.T, doc T, change func(T) T, keys ...string) string {
	t.Helper()
	data, _ := json.Marshal(doc)
	text := string(data)
	for _, key := range keys {
		text = strings.Replace(text, `"`+key+`":`, `"later":{"n":18446744073709551615},"`+key+`":`, 1)
	}
	var read T
	if err := json.Unmarshal([]byte(text), &read); err != nil {
		t.Fatal(err)
	}
	data, _ = json.Marshal(change(read))
	if kept := strings.Count(string(data), `"later":{"n":18446744073709551615}`); kept != len(keys) {
		t.Errorf("%T keeps %d of %d unknown fields", doc, kept, len(keys))
	}
	return string(data)
}

func TestUnknownFieldsAreKept(t *testing.T) {
	c := clustertest.New(t)
	id := admit(t, c, "a", 7).ID()
	c.Roster.JoinTokens = []cluster.JoinToken{{Description: "lab"}}
	rewritten(t, c.Record, func(r cluster.Record) cluster.Record { r.Epoch++; return r }, "epoch", "domain")
	rewritten(t, cluster.State{}, func(s cluster.State) cluster.State { s, _ = s.Next(c.Record, cluster.Removals{}, nil); return s }, "version")
	text := rewritten(t, c.Roster, func(r cluster.Roster) cluster.Roster {
		return r.Edit(id, func(e *cluster.Entry) { e.Registered = true }).Unnumbered()
	}, "lastSeat", "name", "description")
	if !strings.Contains(text, `"registered":true`) || strings.Contains(text, `"number"`) {
		t.Errorf("a change is lost: %s", text)
	}
}
