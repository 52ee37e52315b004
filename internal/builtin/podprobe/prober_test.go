package podprobe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testNode is a real mesh, prober and judge, whose pods are as the test says.
type testNode struct {
	*Prober
	name  string
	addrs []netip.Addr
	all   *[]*testNode
	// blocked keeps its pods from other nodes', and faulty from DNS.
	blocked, faulty, starting atomic.Bool
	tries                     atomic.Int32
	// blames counts the times that its judge has blamed a node that nothing is wrong with.
	blames atomic.Int32
}

func (n *testNode) answersAt() ([]netip.Addr, error) { return n.addrs, nil }
func (*testNode) plug() error                        { return nil }
func (*testNode) unplug()                            {}

func (n *testNode) tryNode(context.Context, cluster.Addons, time.Duration) error {
	n.tries.Add(1)
	if n.faulty.Load() {
		return errors.New("pods have no DNS")
	}
	return nil
}

func (n *testNode) reaches(ctx context.Context, addrs []netip.Addr) bool {
	other := (*n.all)[slices.IndexFunc(*n.all, func(other *testNode) bool { return slices.Equal(other.addrs, addrs) })]
	for n.blocked.Load() || other.blocked.Load() {
		if !observe.Sleep(ctx, resend) {
			return false
		}
	}
	return true
}

// shows checks the node's conditions.
func (n *testNode) shows(t *testing.T, want string) {
	t.Helper()
	var shown []string
	for _, c := range n.Conditions.List() {
		shown = append(shown, strings.TrimSpace(fmt.Sprint(c.Code, " ", c.Subject)))
	}
	if got := strings.Join(shown, ", "); got != want {
		t.Errorf("%s shows %q, want %q", n.name, got, want)
	}
}

// withNodes runs test with a server and some agents, once all have settled.
func withNodes(t *testing.T, agents int, test func(*testing.T, []*testNode)) {
	t.Helper()
	c := clustertest.New(t)
	members := []clustertest.Node{c.Add("s1", cluster.Server)}
	for i := range agents {
		members = append(members, c.Add(fmt.Sprint("a", i+1), cluster.Agent))
	}
	meshtest.Linked(t, members, func(t *testing.T, meshes []*mesh.Mesh) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var nodes []*testNode
		for _, m := range meshes {
			own := m.Book.Own()
			own.Node = &cluster.NodeSpec{}
			must(t, m.Book.Publish(own.NodeInfo))
			nodes = append(nodes, &testNode{name: own.Name, addrs: []netip.Addr{wellknown.Nth(own.PodRange(), highestLease)}, all: &nodes})
		}
		for i, n := range nodes {
			n.start(ctx, meshes[i])
		}
		time.Sleep(time.Second)
		test(t, nodes)
	})
}

func (n *testNode) start(ctx context.Context, m *mesh.Mesh) {
	judge := &Judge{Settings: cluster.Settings{}.WithDefaults(), Mesh: m, Conditions: &health.Conditions{}}
	n.Prober = &Prober{
		Pods: n, Mesh: m, Addons: &observe.Value[cluster.Addons]{}, Network: &observe.Value[nodeip.Snapshot]{},
		Wired: observe.View(func() bool { return true }), Starting: n.starting.Load, Verdicts: &judge.Verdicts, Conditions: judge.Conditions,
	}
	go judge.Run(ctx)
	go n.Run(ctx, func(error) {})
	go observe.Loop{Inputs: []observe.Source{n.Conditions}, Step: func(context.Context) error {
		if slices.ContainsFunc(n.Conditions.List(), func(c health.Condition) bool { return c.Code == health.CutOff }) && !n.blocked.Load() {
			n.blames.Add(1)
		}
		return nil
	}}.Run(ctx)
}

func serials(nodes []*testNode) (all []uint64) {
	for _, n := range nodes {
		all = append(all, n.Mesh.Book.Own().Serial)
	}
	return all
}

const toAVerdict = idlePause + grace + hearing + time.Second

func TestIdleNodesTrySeldomAndSayNothing(t *testing.T) {
	withNodes(t, 2, func(t *testing.T, nodes []*testNode) {
		before, tries := serials(nodes), nodes[0].tries.Load()
		time.Sleep(10 * idlePause)
		if tries = nodes[0].tries.Load() - tries; tries != 10 || !slices.Equal(serials(nodes), before) {
			t.Errorf("after %d tries, serials went from %v to %v", tries, before, serials(nodes))
		}
		for id, verdict := range nodes[0].Verdicts.Get() {
			if verdict != blame.Cleared {
				t.Errorf("%s is not cleared", id)
			}
		}
	})
}

func TestABlockedNodeAloneIsCutOffUntilItHeals(t *testing.T) {
	for _, agents := range []int{1, 2, 11} {
		withNodes(t, agents, func(t *testing.T, nodes []*testNode) {
			it, others := nodes[1], slices.Delete(slices.Clone(nodes), 1, 2)
			it.blocked.Store(true)
			if err := it.Try(t.Context()); !strings.Contains(fmt.Sprint(err), "s1") {
				t.Errorf("before there is a verdict, it says %v", err)
			}
			for _, n := range others {
				must(t, n.Try(t.Context()))
			}
			time.Sleep(toAVerdict)
			it.shows(t, "cut-off")
			for _, n := range others {
				n.shows(t, "peer-cut-off a1")
				must(t, n.Try(t.Context()))
				if n.blames.Load() > 0 {
					t.Errorf("%s was blamed on the way", n.name)
				}
			}
			it.blocked.Store(false)
			time.Sleep(failingPause + time.Second)
			for _, n := range nodes {
				n.shows(t, "")
			}
		})
	}
}

func TestAPassingFailureIsNotPublished(t *testing.T) {
	withNodes(t, 2, func(t *testing.T, nodes []*testNode) {
		before := serials(nodes)
		nodes[1].blocked.Store(true)
		nodes[2].faulty.Store(true)
		for _, n := range nodes {
			n.hurry()
		}
		time.Sleep(grace - time.Second)
		nodes[1].blocked.Store(false)
		nodes[2].faulty.Store(false)
		time.Sleep(toAVerdict)
		if !slices.Equal(serials(nodes), before) {
			t.Errorf("serials went from %v to %v", before, serials(nodes))
		}
	})
}

func TestAFaultyServerDoesNotMarkItsOnlyAgent(t *testing.T) {
	withNodes(t, 1, func(t *testing.T, nodes []*testNode) {
		server, agent := nodes[0], nodes[1]
		server.starting.Store(true)
		server.faulty.Store(true)
		time.Sleep(toAVerdict)
		server.shows(t, "")

		server.starting.Store(false)
		server.blocked.Store(true)
		time.Sleep(toAVerdict)
		server.shows(t, "pod-network")
		agent.shows(t, "peer-cut-off s1")
		must(t, agent.Try(t.Context()))
		if agent.blames.Load() > 0 {
			t.Error("the agent was blamed on the way")
		}
	})
}

func TestPeersBeyondNATAreUnreachedUntilReached(t *testing.T) {
	nat := netip.MustParseAddr("198.51.100.1")
	sample := []peer{{id: "outside"}, {id: "beside", nat: nat}}
	var f findings
	f.follow(sample, nat)
	if got := f.report(sample); fmt.Sprint(got.Unreached) != "[outside]" || got.Settled {
		t.Errorf("at first: %+v", got)
	}
	f.note(sample, outcome{reached: map[identity.ID]bool{"outside": true, "beside": true}})
	f.follow(sample, nat)
	if got := f.report(sample); got.Unreached != nil || !got.Settled {
		t.Errorf("once they are reached: %+v", got)
	}
}

func TestARoundWithNobodyKnownSettlesNothing(t *testing.T) {
	var f findings
	for _, untold := range []bool{true, false} {
		f.note(nil, outcome{untold: untold})
		if settled := f.report(nil).Settled; settled == untold {
			t.Errorf("untold is %t, and settled %t", untold, settled)
		}
	}
}

func TestAnAgentThatWaitsForItsTurnIsNotReady(t *testing.T) {
	withNodes(t, 25, func(t *testing.T, nodes []*testNode) {
		server, agents := nodes[0], nodes[1:]
		for _, l := range server.Mesh.Links() {
			l.Close()
		}
		synctest.Wait()
		for _, a := range agents {
			must(t, observe.Until(t.Context(), func() bool { return len(a.Mesh.Servers()) == 1 }, a.Mesh))
		}
		synctest.Wait()
		i := slices.IndexFunc(agents, func(a *testNode) bool { return a.Mesh.AwaitsTurn() })
		if i < 0 {
			t.Fatal("no agent has to wait")
		}
		if agents[i].Try(t.Context()) == nil {
			t.Error("an agent is ready before it knows of the others")
		}
		time.Sleep(time.Second)
		must(t, agents[i].Try(t.Context()))
	})
}
