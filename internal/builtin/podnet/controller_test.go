package podnet

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/host/nft"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
)

// rig is a controller, and the machine that notes its steps.
type rig struct {
	*Controller
	t       *testing.T
	peer    *addrbook.Book
	address observe.Value[nodeip.State]
	network observe.Value[nodeip.Snapshot]
	flushes observe.Value[int]
	// failing is the step that fails, if any.
	failing observe.Value[string]

	mu    sync.Mutex
	steps []string
}

func (r *rig) step(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, name)
	if r.failing.Get() == name {
		return errors.New(name + " fails")
	}
	return nil
}

func (r *rig) prepare(context.Context, Plan) error     { return r.step("prepare") }
func (r *rig) filter(context.Context, nft.Table) error { return r.step("nft") }
func (r *rig) connect(Plan, string) error              { return r.step("devices") }

// did checks the steps since it was last called.
func (r *rig) did(after, want string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.steps, " "); got != want {
		r.t.Errorf("after %s: got %q, want %q", after, got, want)
	}
	r.steps = nil
}

func (r *rig) chooseAddress() {
	r.address.Set(nodeip.State{Choice: nodeip.Choice{Addr: netip.MustParseAddr("10.1.0.1")}, MTU: 1500})
}

func (r *rig) plugInto(prefix string) {
	eth0 := nodeip.Interface{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix(prefix)}}}
	r.network.Set(nodeip.Snapshot{Interfaces: []nodeip.Interface{eth0}})
}

// withController runs test on a node that has one peer, and no address yet.
func withController(t *testing.T, settings cluster.Settings, test func(*rig)) {
	t.Helper()
	c := clustertest.New(t)
	own, peer := c.Add("own", cluster.Server), c.Add("peer", cluster.Agent)
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, peer: meshtest.Book(t, peer, "10.1.0.2")}
		r.Controller = &Controller{
			Settings: settings.WithDefaults(), Book: meshtest.Book(t, own, "10.1.0.1"), Address: &r.address, Network: &r.network, Conditions: &health.Conditions{},
		}
		r.deletions = &r.flushes
		r.Book.Add(r.peer.Own())
		r.plugInto("10.1.0.1/24")
		go r.run(t.Context(), r, nil)
		r.did("a start with no address", "")
		test(r)
	})
}

const everything = "prepare nft devices"

func TestRulesAreAppliedOnlyWhenTheyDiffer(t *testing.T) {
	withController(t, cluster.Settings{}, func(r *rig) {
		r.chooseAddress()
		r.did("the first address", everything)

		r.Book.Add(meshtest.Publish(r.t, r.peer, func(info *addrbook.NodeInfo) { info.HostName = "renamed" }))
		r.Book.Note(r.peer.Own().ID(), func(n *addrbook.Notes) { n.Knows = netip.MustParseAddr("10.1.0.1") })
		r.did("news that is not about pods", "")

		r.plugInto("10.1.0.1/16")
		r.did("a change of the host's network", "prepare devices")

		r.Book.Add(meshtest.Move(r.t, r.peer, "10.1.0.3"))
		r.did("a peer's move", "prepare nft devices")
	})
}

func TestRulesComeBackAtOnceAfterAFlush(t *testing.T) {
	withController(t, cluster.Settings{}, func(r *rig) {
		r.chooseAddress()
		r.did("the first address", everything)
		r.flushes.Set(1)
		r.did("a flush", everything)
	})
}

func TestOtherChangesDoNotPutOffTheResync(t *testing.T) {
	withController(t, cluster.Settings{}, func(r *rig) {
		r.chooseAddress()
		r.did("the first address", everything)
		time.Sleep(resync - time.Second)
		r.plugInto("10.1.0.1/16")
		r.did("a change of the host's network", "prepare devices")
		time.Sleep(time.Second)
		r.did("one period", everything)
		time.Sleep(resync)
		r.did("two periods", everything)
	})
}

func TestAFailedStepIsTriedAgain(t *testing.T) {
	for _, row := range []struct{ failing, first, second string }{
		{"nft", "prepare nft", everything},
		{"prepare", everything, "prepare devices"},
		{"devices", everything, "prepare devices"},
	} {
		withController(t, cluster.Settings{}, func(r *rig) {
			r.failing.Set(row.failing)
			r.chooseAddress()
			r.did("a failure of "+row.failing, row.first)
			if r.Wired.Get() {
				r.t.Errorf("wired although %s fails", row.failing)
			}
			r.failing.Set("")
			time.Sleep(time.Second)
			r.did("the recovery of "+row.failing, row.second)
			if !r.Wired.Get() {
				r.t.Errorf("not wired after the recovery of %s", row.failing)
			}
		})
	}
}

func TestAnotherPodNetworkGetsNoRulesOrDevices(t *testing.T) {
	withController(t, cluster.Settings{Backend: cluster.NoBackend}, func(r *rig) {
		r.chooseAddress()
		r.did("the first address", "prepare")
	})
}

func TestAPeerOffTheLANIsShownUnderHostGW(t *testing.T) {
	withController(t, cluster.Settings{Backend: cluster.HostGW}, func(r *rig) {
		r.chooseAddress()
		r.did("the first address", everything)
		r.Book.Add(meshtest.Move(r.t, r.peer, "10.2.0.2"))
		r.did("a move, which changes only routes", "prepare devices")
		if c := r.Conditions.List(); len(c) != 1 || c[0].Code != health.NoRoute || c[0].Subject != "peer" {
			r.t.Errorf("got %+v", c)
		}
		r.Book.Add(meshtest.Move(r.t, r.peer, "10.1.0.2"))
		r.did("the move back", "prepare devices")
		if c := r.Conditions.List(); len(c) != 0 {
			r.t.Errorf("got %+v", c)
		}
	})
}
