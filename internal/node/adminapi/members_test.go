package adminapi

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

// removals is a server whose datastore lets go of a member a while after it is dismissed.
type removals struct {
	piped
	*datastoretest.Server
	book      *addrbook.Book
	delay     time.Duration
	refusal   error
	dismissed observe.Value[identity.ID]
}

func serveRemovals(t *testing.T) *removals {
	r := &removals{piped: piped{NewServer(cluster.Server)}, Server: datastoretest.NewServer(t), delay: 10 * time.Second}
	dismiss := func(_ context.Context, id identity.ID) error {
		r.dismissed.Set(id)
		time.AfterFunc(r.delay, func() {
			_, _ = r.Docs.Roster.Update(t.Context(), func(roster cluster.Roster) (cluster.Roster, error) { return roster.Remove(id), nil })
		})
		return r.refusal
	}
	r.book = meshtest.Book(t, r.Node, "10.0.0.1")
	Members{Self: r.Node.Member, Roster: r.Docs.Roster, Book: r.book, Embedded: true, Dismiss: dismiss}.Register(r.piped.Server, &wire.Mux[*link.Link]{})
	return r
}

func TestRemovalReturnsOnceTheNodeHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serveRemovals(t)
		remove := func(name, want string) {
			t.Helper()
			r.Add(name, cluster.Server)
			_, err := RemoveNode.Call(t.Context(), r, name)
			says(t, err, want)
			if _, listed := r.Docs.Roster.Get().ByName(name); listed != (err != nil) {
				t.Errorf("%s is listed: %t", name, listed)
			}
		}
		remove("s2", "<nil>")
		r.delay = time.Hour
		remove("s3", "s3 is marked as leaving")
		r.refusal = errors.New("it would lose quorum")
		remove("s4", "it would lose quorum")

		r.Store.Failure.Set(datastore.ErrSilent)
		_, err := RemoveNode.Call(t.Context(), r, "s4")
		says(t, err, "--cluster-reset")
	})
}

func TestANodeThatOnlyTheBookKnowsCanBeRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serveRemovals(t)
		before := r.Docs.Roster.Get()
		agent := r.Add("a1", cluster.Agent)
		_, err := r.Docs.Roster.Update(t.Context(), func(cluster.Roster) (cluster.Roster, error) { return before, nil })
		says(t, err, "<nil>")
		_, err = RemoveNode.Call(t.Context(), r, "a1")
		says(t, err, `the cluster has no node "a1"`)

		r.book.Add(meshtest.Book(t, agent, "10.0.0.2").Own())
		if _, err := RemoveNode.Call(t.Context(), r, "a1"); err != nil || r.dismissed.Get() != agent.ID() {
			t.Errorf("%q was dismissed: %v", r.dismissed.Get(), err)
		}
	})
}

func TestOnlyAServerThatIsNotTheLastLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := serveRemovals(t)
		r.delay = time.Hour
		r.Add("a1", cluster.Agent)
		if leaving, err := Leave.Call(t.Context(), r, wire.None{}); leaving || err != nil || r.dismissed.Get() != "" {
			t.Errorf("the last server is leaving: %t, %v", leaving, err)
		}
		r.Add("s2", cluster.Server)
		if leaving, err := Leave.Call(t.Context(), r, wire.None{}); !leaving || err != nil || r.dismissed.Get() != r.Node.ID() {
			t.Errorf("one of two servers is leaving: %t, %v", leaving, err)
		}
	})
}

func TestAnAgentLeavesThroughAServer(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		var dismissed observe.Value[identity.ID]
		Members{Dismiss: func(_ context.Context, id identity.ID) error {
			dismissed.Set(id)
			return nil
		}}.Register(NewServer(cluster.Server), &meshes[0].Calls)
		agent := piped{NewServer(cluster.Agent)}
		agent.ServeAgentLeave(meshes[1])
		if leaving, err := Leave.Call(t.Context(), agent, wire.None{}); !leaving || err != nil || dismissed.Get() != nodes[1].ID() {
			t.Errorf("leaving is %t, and %q was dismissed: %v", leaving, dismissed.Get(), err)
		}
	})
}
