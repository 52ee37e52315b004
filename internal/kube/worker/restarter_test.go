package worker

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/component"
	"rove/internal/kube/kubetest"
)

func at(address string) nodeip.State {
	return nodeip.State{Choice: nodeip.Choice{Addr: netip.MustParseAddr(address)}}
}

// rig is a host, its Node and its container runtime.
type rig struct {
	t        *testing.T
	children *supervisor.Supervisor
	address  observe.Value[nodeip.State]
	// shown is the address in the Node.
	shown           observe.Value[nodeip.State]
	hostNetworkPods bool
	// looks counts the reads of the address, by which a test knows that a component has made up its mind.
	looks atomic.Int32
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, children: supervisortest.New(t)}
	r.address.Set(at("10.0.0.1"))
	r.shown.Set(at("10.0.0.1"))
	return r
}

func (r *rig) restarter() Restarter {
	address := observe.View(func() nodeip.State {
		r.looks.Add(1)
		return r.address.Get()
	}, &r.address)
	return Restarter{
		Node: component.Node{Settings: cluster.Settings{}.WithDefaults()}, Children: r.children, Address: address, Registered: r.registered, Log: slog.New(slog.DiscardHandler),
	}
}

func (r *rig) registered(context.Context) error {
	if state := r.address.Get(); state.Lost || state.Addr != r.shown.Get().Addr {
		return errors.New("the Node shows another address")
	}
	return nil
}

func (*rig) Answers(context.Context) error                      { return nil }
func (r *rig) HasHostNetworkPods(context.Context) (bool, error) { return r.hostNetworkPods, nil }

func (r *rig) await(program string, phase supervisor.Phase, starts int) {
	r.t.Helper()
	kubetest.Await(r.t, program+" to be "+string(phase), func() bool {
		state := supervisortest.State(r.children, program)
		return state.Phase == phase && state.Starts == starts
	})
}

// stays checks a program that is polling for a change, after several of its polls.
func (r *rig) stays(program string, phase supervisor.Phase, starts int) {
	r.t.Helper()
	enough := r.looks.Load() + 8
	kubetest.Await(r.t, "polls", func() bool { return r.looks.Load() >= enough })
	if state := supervisortest.State(r.children, program); state.Phase != phase || state.Starts != starts {
		r.t.Fatalf("got %+v, want %s after %d starts", state, phase, starts)
	}
}

func (r *rig) runKubelet(stateDir string, prepared ...observe.Reader[bool]) {
	k := Kubelet{Restarter: r.restarter(), Runtime: r, Prepared: prepared, StateDir: stateDir}
	kubetest.Go(r.t, func() { k.Run(r.t.Context()) })
}

func (r *rig) loseAddress() {
	state := r.address.Get()
	state.Lost = true
	r.address.Set(state)
}

func TestKubeletWaitsForThePodNetworkAndItsNode(t *testing.T) {
	r := newRig(t)
	var imported, wired observe.Value[bool]
	imported.Set(true)
	r.runKubelet(t.TempDir(), &imported, &wired)
	r.stays(programs.Kubelet, supervisor.Waiting, 0)
	r.shown.Set(at("10.9.9.9"))
	wired.Set(true)
	r.stays(programs.Kubelet, supervisor.Waiting, 0)
	r.shown.Set(at("10.0.0.1"))
	r.await(programs.Kubelet, supervisor.Running, 1)
}

func TestKubeletRunsOnAfterAMoveUntilItsNodeShowsIt(t *testing.T) {
	r := newRig(t)
	r.runKubelet(t.TempDir())
	r.await(programs.Kubelet, supervisor.Running, 1)
	r.address.Set(at("10.0.0.2"))
	r.stays(programs.Kubelet, supervisor.Running, 1)
	r.shown.Set(at("10.0.0.2"))
	r.await(programs.Kubelet, supervisor.Running, 2)
}

func TestKubeletWithHostNetworkPodsStopsAsSoonAsTheAddressIsLost(t *testing.T) {
	r := newRig(t)
	r.hostNetworkPods = true
	r.runKubelet(t.TempDir())
	r.await(programs.Kubelet, supervisor.Running, 1)
	r.loseAddress()
	r.await(programs.Kubelet, supervisor.Waiting, 1)
	r.address.Set(at("10.0.0.2"))
	r.stays(programs.Kubelet, supervisor.Waiting, 1)
	r.shown.Set(at("10.0.0.2"))
	r.await(programs.Kubelet, supervisor.Running, 2)
}

func TestOnlyTornCheckpointsAreDeleted(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	files := map[string]string{"cpu_manager_state": `{"policyName":`, "empty_state": "", "memory_manager_state": `{}`, "config.yaml": "not: json"}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.runKubelet(dir)
	r.await(programs.Kubelet, supervisor.Running, 1)
	for name, kept := range map[string]bool{"cpu_manager_state": false, "empty_state": false, "memory_manager_state": true, "config.yaml": true} {
		if fsutil.Exists(filepath.Join(dir, name)) != kept {
			t.Errorf("%s: want kept to be %t", name, kept)
		}
	}
}

func TestProxyStopsForANewAddressButNotForALostOne(t *testing.T) {
	r := newRig(t)
	p := Proxy{Restarter: r.restarter(), Marker: filepath.Join(t.TempDir(), "ran")}
	kubetest.Go(t, func() { p.Run(t.Context()) })
	r.await(programs.Proxy, supervisor.Running, 1)
	r.loseAddress()
	r.stays(programs.Proxy, supervisor.Running, 1)
	r.address.Set(at("10.0.0.2"))
	r.await(programs.Proxy, supervisor.Waiting, 1)
	r.shown.Set(at("10.0.0.2"))
	r.await(programs.Proxy, supervisor.Running, 2)
}

func TestProxyStartsAfreshWhenItsRulesAreDeleted(t *testing.T) {
	r := newRig(t)
	p := Proxy{Restarter: r.restarter(), Marker: filepath.Join(t.TempDir(), "ran")}
	var deletions observe.Value[int]
	kubetest.Go(t, func() { p.supervise(t.Context(), &deletions) })
	for starts := 1; starts <= 2; starts++ {
		kubetest.Await(t, "a start", func() bool { return len(supervisortest.Starts(r.children, programs.Proxy)) == starts })
		deletions.Set(starts)
	}
}

func TestProxyCleansUpOnlyAfterItself(t *testing.T) {
	r := newRig(t)
	p := Proxy{Restarter: r.restarter(), Marker: filepath.Join(t.TempDir(), "ran")}
	cleanUp := func(want bool) {
		t.Helper()
		before := len(supervisortest.Starts(r.children, programs.Proxy))
		err := p.CleanUp(t.Context())
		if got := slices.Contains(supervisortest.Starts(r.children, programs.Proxy)[before:], "--cleanup"); err != nil || got != want {
			t.Errorf("cleaned up: %t, want %t: %v", got, want, err)
		}
	}
	cleanUp(false)

	ctx, stop := context.WithCancel(t.Context())
	kubetest.Go(t, func() { p.Run(ctx) })
	r.await(programs.Proxy, supervisor.Running, 1)
	stop()
	kubetest.Await(t, "kube-proxy to be dismissed", func() bool { return len(r.children.States()) == 0 })
	cleanUp(true)
	cleanUp(false)
}
