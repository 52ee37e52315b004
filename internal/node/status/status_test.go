package status

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
	"rove/internal/node/console"
	"rove/internal/store/datastore"
)

func at(address string) nodeip.State {
	return nodeip.State{Choice: nodeip.Choice{Addr: netip.MustParseAddr(address), Interface: "eth0", Reason: "it is the only one"}}
}

func constant[T any](v T) observe.Reader[T] { return observe.View(func() T { return v }) }

// screen is a terminal.
type screen struct{ text observe.Value[string] }

func (s *screen) Write(p []byte) (int, error) {
	s.text.Set(s.text.Get() + string(p))
	return len(p), nil
}

func (s *screen) shows(t *testing.T, part string, want bool) {
	t.Helper()
	synctest.Wait()
	if text := s.text.Get(); strings.Contains(text, part) != want {
		t.Errorf("want %q to be shown: %t, in:\n%s", part, want, text)
	}
}

// waiting is a child that never starts.
func waiting(name string, optional bool) supervisor.Spec {
	return supervisor.Spec{Name: name, Optional: optional, Prepare: func(ctx context.Context) ([]string, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
}

func TestReadyNeedsNoBlockerAWorkingPodAndEveryChild(t *testing.T) {
	c := clustertest.New(t)
	own := c.Add("a1", cluster.Agent)
	r := &Reporter{Children: supervisortest.New(t), Conditions: &health.Conditions{}}
	check := func(want string) {
		t.Helper()
		s, _ := r.Status(t.Context(), wire.None{})
		var got string
		if !s.Ready {
			got = s.Conditions[0].Message
		}
		if got != want {
			t.Errorf("not ready for %q, want %q", got, want)
		}
	}
	check("starting")

	podFailure := errors.New("no DNS")
	r.Started(Member{
		Network: &observe.Value[nodeip.Snapshot]{},
		Trust:   c.Trust(), Address: constant(at("10.0.0.2")), Mesh: meshtest.Unlinked(t, own, "10.0.0.2"),
		Ready: func(context.Context) error { return podFailure },
	})
	check("no DNS")
	podFailure = nil
	r.Children.Start(waiting("metrics-server", true))
	r.Conditions.Raise(health.Manifest, "a.yaml", "it is faulty")
	check("")

	r.Conditions.Clear(health.Manifest, "a.yaml")
	r.Children.Start(waiting("kubelet", false))
	check("waiting for kubelet to start")
	r.Conditions.Raise(health.VPN, "", "logged out")
	check("logged out")
}

func TestStatusTellsLinkedSeenAndLostPeersApart(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent), c.Add("a2", cluster.Agent)}
	off := c.Add("off", cluster.Agent)
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		meshes[0].Book.Add(meshtest.Book(t, off, "10.0.0.9").Own())
		time.Sleep(time.Second)
		r := &Reporter{Config: config.Config{NodeName: "asked-for"}, Children: &supervisor.Supervisor{}, Conditions: &health.Conditions{}}
		r.Started(Member{
			Network: &observe.Value[nodeip.Snapshot]{},
			Trust:   c.Trust(), Address: constant(at("10.0.0.2")), Mesh: meshes[1], Ready: func(context.Context) error { return nil },
			Datastore: func(context.Context) *datastore.Status { return &datastore.Status{Kind: "etcd"} },
		})
		s, _ := r.Status(t.Context(), wire.None{})
		var peers []string
		for _, p := range s.Peers {
			peers = append(peers, fmt.Sprint(p.Name, " ", p.State, " ", p.Address))
		}
		if got := strings.Join(peers, ", "); got != "a2 seen 10.0.0.3, off lost 10.0.0.9, s1 linked 10.0.0.1" {
			t.Errorf("got %s", got)
		}
		if s.Node.Name != "a1" || s.Cluster != c.ID() || s.Address.Addr.String() != "10.0.0.2" || s.Datastore.Kind != "etcd" {
			t.Errorf("got %+v", s)
		}
	})
}

func TestNarrationGoesOnAfterTheNodeIsReady(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "")
	synctest.Test(t, func(t *testing.T) {
		var out screen
		r := &Reporter{Children: &supervisor.Supervisor{}, Conditions: &health.Conditions{}}
		r.Conditions.Raise(health.Joining, "", "looking for a server")
		go r.Narrate(t.Context(), console.New(&out))
		time.Sleep(10 * time.Second)
		out.shows(t, "looking for a server", true)

		r.Conditions.Clear(health.Joining, "")
		time.Sleep(time.Second)
		out.shows(t, "Ready", false)
		r.Started(Member{Ready: func(context.Context) error { return nil }})
		time.Sleep(time.Second)
		out.shows(t, "Ready, after 11.", true)

		r.Conditions.Raise(health.VPN, "", "logged out")
		time.Sleep(10 * time.Second)
		out.shows(t, "logged out", true)
	})
}

func TestNextCommandsSuitTheNode(t *testing.T) {
	for want, c := range map[string]config.Config{
		"rove status":                     {Role: cluster.Agent},
		"rove kubectl get nodes":          {Role: cluster.Server},
		"rove token create --data-dir /d": {Role: cluster.Server, DisableAgent: true, DataDir: "/d"},
	} {
		if got := strings.Join(nextCommands(c, "rove"), "\n"); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMovesAreCountedAndShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out screen
		var address observe.Value[nodeip.State]
		var network observe.Value[nodeip.Snapshot]
		m := &Moves{
			Settings: cluster.Settings{}.WithDefaults(), Address: &address, Network: &network,
			Conditions: &health.Conditions{}, Console: console.New(&out), Log: slog.New(slog.DiscardHandler),
		}
		check := func(moves uint64, code health.Code) {
			t.Helper()
			synctest.Wait()
			var got health.Code
			for _, c := range m.Conditions.List() {
				got += c.Code
			}
			if m.count.Load() != moves || got != code {
				t.Errorf("got %d moves and %q, want %d and %q", m.count.Load(), got, moves, code)
			}
		}
		address.Set(nodeip.State{Waiting: "eth0 has no address"})
		go m.Run(t.Context())
		check(0, health.NoAddress)
		address.Set(at("10.0.0.1"))
		check(0, "")
		out.shows(t, "Address 10.0.0.1 on eth0: it is the only one", true)

		address.Set(at("10.42.0.7"))
		network.Set(nodeip.Snapshot{Interfaces: []nodeip.Interface{{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.42.0.7/24")}}}}})
		check(1, health.RangeOverlap)
		out.shows(t, "Moved from 10.0.0.1 to 10.42.0.7", true)
		network.Set(nodeip.Snapshot{})
		check(1, "")
	})
}
