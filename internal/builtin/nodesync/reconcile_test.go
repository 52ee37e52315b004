package nodesync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/datastore"
)

// rosterStore is a datastore with one key, which Swap always writes.
type rosterStore struct {
	mu       sync.Mutex
	value    []byte
	revision int64
	down     error
}

func (s *rosterStore) Get(context.Context, string) ([]byte, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, s.revision, s.down
}

func (s *rosterStore) Swap(_ context.Context, _ string, value []byte, _ int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value = value
	s.revision++
	return true, nil
}

func (*rosterStore) Await(ctx context.Context, _ string, _ int64) { <-ctx.Done() }

// fixture is the server s1, whose cache of Nodes is empty until it runs. The agent is registered, and not linked.
type fixture struct {
	*Reconciler
	t        *testing.T
	api      *kubetest.Server
	cluster  *clustertest.Cluster
	store    rosterStore
	agent    identity.ID
	verdicts observe.Value[blame.Verdicts]
	// dismissed holds whom Dismiss was called for, and refusal is its answer.
	dismissed []identity.ID
	refusal   error
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, api: kubetest.New(t), cluster: clustertest.New(t)}
	self := f.cluster.Add("s1", cluster.Server)
	f.agent = f.cluster.Add("agent", cluster.Agent).ID()
	roster := f.cluster.Roster.Edit(f.agent, func(e *cluster.Entry) { e.Registered = true })
	f.storeRoster(roster)
	book, err := addrbook.New(self.Self, self.Membership, addrbook.Stored{})
	must(t, err)
	m, err := mesh.New(mesh.Options{Self: self.Self, Book: book})
	must(t, err)
	f.Reconciler = &Reconciler{
		Client: f.api.Client, Mesh: m, Verdicts: &f.verdicts, Log: slog.New(slog.DiscardHandler),
		Roster: datastore.NewDocs(&f.store, datadir.Dir(t.TempDir()), f.cluster.Record, roster).Roster,
		Dismiss: func(_ context.Context, id identity.ID) error {
			f.dismissed = append(f.dismissed, id)
			return f.refusal
		},
		cached: listers.NewNodeLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)),
		done:   map[identity.ID]uint64{},
	}
	return f
}

// storeRoster writes the roster as another server would, unknown to this one.
func (f *fixture) storeRoster(roster cluster.Roster) {
	f.t.Helper()
	sealed, err := f.cluster.SealRoster(roster)
	must(f.t, err)
	_, err = f.store.Swap(f.t.Context(), "", sealed, 0)
	must(f.t, err)
}

func (f *fixture) editAgent(change func(*cluster.Entry)) {
	f.storeRoster(f.Roster.Get().Edit(f.agent, change))
}

func (f *fixture) registered(name string) bool {
	entry, _ := f.Roster.Get().ByName(name)
	return entry.Registered
}

func (f *fixture) publish(address string) {
	f.t.Helper()
	must(f.t, f.Mesh.Book.Publish(addrbook.NodeInfo{Address: netip.MustParseAddr(address), Node: &cluster.NodeSpec{Arch: "arm64"}}))
}

func nodeOf(name string, id identity.ID) string {
	return fmt.Sprintf("{kind: Node, metadata: {name: %s, annotations: {rove/node-id: %q}}}", name, id)
}

func TestMemberIsDismissedOnlyIfItsNodeWasReallyDeleted(t *testing.T) {
	errDown := errors.New("down")
	for _, row := range []struct {
		name                         string
		arrange                      func(*fixture)
		dismissed, fails, registered bool
	}{
		{name: "deleted", arrange: func(*fixture) {}, dismissed: true, registered: true},
		{name: "only the cache lacks it", arrange: func(f *fixture) { f.api.Put(nodeOf("agent", f.agent)) }, registered: true},
		{name: "the API is down", arrange: func(f *fixture) { f.api.Intercept(func(string) error { return errDown }) }, fails: true, registered: true},
		{name: "the datastore is down", arrange: func(f *fixture) { f.store.down = errDown }, fails: true, registered: true},
		{name: "another server has decided to make it again", arrange: func(f *fixture) { f.editAgent(func(e *cluster.Entry) { e.Registered = false }) }},
		{name: "another server has removed the member", arrange: func(f *fixture) { f.storeRoster(f.Roster.Get().Remove(f.agent)) }},
		{name: "another server makes it between the two looks", registered: true, arrange: func(f *fixture) {
			f.api.Intercept(func(string) error {
				f.api.Intercept(func(string) error {
					f.api.Put(nodeOf("agent", f.agent))
					return nil
				})
				return nil
			})
		}},
		{name: "it is leaving already", registered: true, arrange: func(f *fixture) {
			f.Roster.Set(f.Roster.Get().Edit(f.agent, func(e *cluster.Entry) { e.Leaving = true }))
		}},
		{name: "it never had a Node", arrange: func(f *fixture) { f.Roster.Set(f.cluster.Roster) }},
		{name: "etcd cannot do without it", arrange: func(f *fixture) { f.refusal = datastore.ErrNeeded }, dismissed: true},
		{name: "the removal fails", arrange: func(f *fixture) { f.refusal = errDown }, dismissed: true, fails: true, registered: true},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := newFixture(t)
			row.arrange(f)
			if err := f.step(t.Context()); (err != nil) != row.fails {
				t.Errorf("the step returned %v", err)
			}
			var want []identity.ID
			if row.dismissed {
				want = append(want, f.agent)
			}
			if fmt.Sprint(f.dismissed) != fmt.Sprint(want) {
				t.Errorf("dismissed %v, want %v", f.dismissed, want)
			}
			if got := f.registered("agent"); got != row.registered {
				t.Errorf("registered is %v", got)
			}
			if writes := f.api.Writes(); writes != nil {
				t.Errorf("it wrote %v", writes)
			}
		})
	}
}

func TestNodeIsMadeAndMoved(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("agent", f.agent))
	for _, step := range []struct{ address, writes string }{
		{"10.0.0.1", "[POST nodes]"},
		{"10.0.0.1", "[]"},
		{"10.0.0.2", "[PUT nodes/s1 POST events/default]"},
	} {
		f.publish(step.address)
		must(t, f.step(t.Context()))
		if got := fmt.Sprint(f.api.Writes()); got != step.writes {
			t.Errorf("at %s it wrote %s, want %s", step.address, got, step.writes)
		}
		want := `[{"address":"` + step.address + `","type":"InternalIP"},{"address":"s1","type":"Hostname"}]`
		if got := f.api.Field("nodes/s1", "status", "addresses"); got != want {
			t.Errorf("it shows %s, want %s", got, want)
		}
	}
	if got := f.api.Field("nodes/s1", "spec"); got != `{"podCIDR":"10.42.0.0/24","podCIDRs":["10.42.0.0/24"]}` {
		t.Errorf("its spec is %s", got)
	}
	if f.api.Get("nodes/s1").GetLabels()[controlPlaneLabel] != "true" || !f.registered("s1") {
		t.Error("it is not registered as a server")
	}
}

func TestNodeOfTheNamesLastHolderIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("s1", f.agent))
	f.storeRoster(f.Roster.Get().Remove(f.agent))
	_, err := f.Roster.Fetch(t.Context())
	must(t, err)
	f.publish("10.0.0.1")
	if err := f.step(t.Context()); err == nil {
		t.Error("the step would not be tried again")
	}
	must(t, f.step(t.Context()))
	if got := fmt.Sprint(f.api.Writes(), f.dismissed); got != "[DELETE nodes/s1 POST nodes] []" {
		t.Errorf("got %s", got)
	}
}

func TestStaleNodeDoesNotTakeItsSuccessorAlong(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("agent", f.agent))
	stale, err := f.Client.CoreV1().Nodes().Get(t.Context(), "agent", meta.GetOptions{})
	must(t, err)
	f.api.Put("{kind: Node, metadata: {name: agent, uid: successor}}")
	must(t, f.delete(t.Context(), stale))
	if f.api.Get("nodes/agent") == nil {
		t.Error("the successor was deleted")
	}
}

func TestRunDeletesOnlyTheNodesOfRemovedMembers(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("agent", f.agent))
	f.api.Put(nodeOf("unknown-here", identity.NewKey().ID()))
	f.api.Put("{kind: Node, metadata: {name: virtual}}")
	f.publish("10.0.0.1")
	kubetest.Go(t, func() { f.Run(t.Context(), func(error) {}) })
	kubetest.Await(t, "the server's Node", func() bool { return f.registered("s1") })

	_, err := f.Roster.Update(t.Context(), func(r cluster.Roster) (cluster.Roster, error) { return r.Remove(f.agent), nil })
	must(t, err)
	kubetest.Await(t, "the agent's Node to go", func() bool { return f.api.Get("nodes/agent") == nil })
	for _, name := range []string{"s1", "unknown-here", "virtual"} {
		if f.api.Get("nodes/"+name) == nil {
			t.Errorf("%s was deleted", name)
		}
	}
}

func TestNodeGoesThoughTheRosterHasForgottenItsRemoval(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("agent", f.agent))
	for name, number := range map[string]cluster.Number{"long-gone": 7, "unknown-here": 10} {
		info := addrbook.Entry{NodeInfo: addrbook.NodeInfo{Node: &cluster.NodeSpec{}}}
		info.Member = f.cluster.Add(name, cluster.Agent).Member
		info.Number = number
		_, err := f.Client.CoreV1().Nodes().Create(t.Context(), newNode(info), meta.CreateOptions{})
		must(t, err)
	}
	f.Mesh.Book.Remove(cluster.Removals{Numbers: []cluster.Range{{1, 9}}})
	kubetest.Go(t, func() { f.Run(t.Context(), func(error) {}) })
	kubetest.Await(t, "the Node to go", func() bool { return f.api.Get("nodes/long-gone") == nil })
	if f.api.Get("nodes/unknown-here") == nil {
		t.Error("a Node whose number was not removed is deleted")
	}
}
