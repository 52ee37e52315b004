package promote

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/join"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
	"rove/internal/node/enrol"
	"rove/internal/node/promote/promoteapi"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

func TestAPromotion(t *testing.T) {
	s := datastoretest.NewServer(t)
	node := s.Add("a1", cluster.Agent)
	settings := t.TempDir() + "/config.yaml"
	sources := config.Sources{Role: cluster.Agent, File: settings, Flags: []config.Flag{{Name: "data-dir", Value: t.TempDir()}}}
	writeErr := fsutil.Write(settings, nil, 0o600)
	resolved, err := config.Resolve(sources)
	if err := errors.Join(writeErr, err, fsutil.Save(resolved.DataDir.Membership(), node.Membership)); err != nil {
		t.Fatal(err)
	}
	meshtest.Linked(t, []clustertest.Node{s.Node, node}, func(t *testing.T, meshes []*mesh.Mesh) {
		restarts, unfit := 0, errors.New("its port is in use")
		agent := &Agent{Config: resolved.Config, Self: node.Member, Trust: node.Membership.Trust, Restart: func(string) { restarts++ }}
		agent.Check = func(config.Config) error { return unfit }
		agent.Serve(&meshes[1].Calls)
		host := &enrol.Host{Docs: s.Docs, MakeRoom: func(context.Context) error { return nil }}
		// A large cluster's roster does not fit in a call's request.
		admit := func(ctx context.Context, a cluster.Applicant) (join.Welcome, error) {
			w, err := host.Admit(ctx, a)
			if err == nil {
				w.Roster.Removed = []identity.ID{identity.ID(strings.Repeat("x", wire.FromStranger))}
			}
			return w, err
		}
		server := Server{
			Mesh: meshes[0], Roster: s.Docs.Roster, Embedded: true, Tuning: []string{"etcd-arg", "kube-apiserver-arg"}, Admit: admit,
			Datastore: func(context.Context) *datastore.Status { return &datastore.Status{Quorum: true} },
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go server.Run(ctx, func(error) {})

		_, err := server.Promote(ctx, "a1")
		time.Sleep(time.Second)
		if err == nil || !strings.Contains(err.Error(), unfit.Error()) || len(s.Docs.Roster.Get().Servers()) != 1 || fsutil.Exists(resolved.DataDir.Record()) {
			t.Fatalf("an agent that is unfit: %v", err)
		}

		unfit = nil
		if err := fsutil.Write(settings, []byte("etcd-arg: [quota-backend-bytes=1]"), 0o600); err != nil {
			t.Fatal(err)
		}
		progress, err := server.Promote(ctx, "a1")
		if err != nil || progress.Stage != promoteapi.Restarting || len(progress.Warnings) != 1 || !strings.Contains(progress.Warnings[0], "has kube-apiserver-arg, and") {
			t.Errorf("got %+v, %v", progress, err)
		}
		_, againErr := server.Promote(ctx, "a1")
		time.Sleep(time.Second)
		agent.mu.Lock()
		defer agent.mu.Unlock()
		after, resolveErr := config.Resolve(sources)
		_, member, loadErr := enrol.Load(after.Config, node.ID())
		if err := errors.Join(againErr, resolveErr, loadErr, enrol.Check(after.Config)); err != nil || restarts != 1 {
			t.Fatalf("after %d restarts: %v", restarts, err)
		}
		if !after.IsServer() || !member.IsServer() || member.Seat != 2 || member.PodRange() != node.PodRange() || s.Docs.Roster.Get().LastSeat != 2 {
			t.Errorf("rove agent now runs a %s, as %+v", after.Role, member)
		}
	})
}

func TestAnAgentTakesOnlyItsOwnClustersKeys(t *testing.T) {
	own, other := clustertest.New(t), clustertest.New(t)
	node := own.Add("a1", cluster.Agent)
	promoted, _ := own.Roster.Promote(node.ID())
	for want, w := range map[string]join.Welcome{
		"not this cluster's": {Record: &other.Record, Roster: &promoted},
		"as a server":        {Record: &own.Record, Roster: &own.Roster},
		"record":             {},
	} {
		agent := &Agent{Self: node.Member, Trust: own.Trust()}
		if err := agent.become(w); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := own.Roster.Remove(node.ID()).Promote(node.ID()); err == nil {
		t.Error("a node that was removed is promoted")
	}
}

func TestWhoIsSuitable(t *testing.T) {
	c := clustertest.New(t)
	lan, outside := netip.MustParseAddr("192.168.1.2"), netip.MustParseAddr("203.0.113.2")
	entry := func(name string, role cluster.Role) addrbook.Entry {
		info := addrbook.NodeInfo{Build: version.Build{Kubernetes: "v1.37.0"}, Capabilities: cluster.OwnCapabilities(), Addresses: []netip.Addr{lan}, External: []netip.Addr{outside}}
		return addrbook.Entry{Claim: cluster.Claim{Member: c.Add(name, role).Member}, NodeInfo: info}
	}
	server, fit := entry("s1", cluster.Server), entry("a1", cluster.Agent)
	for want, change := range map[string]func(*addrbook.Entry){
		"":            func(*addrbook.Entry) {},
		"behind NAT":  func(e *addrbook.Entry) { e.External = nil },
		"from before": func(e *addrbook.Entry) { e.Capabilities = nil },
		"the older":   func(e *addrbook.Entry) { e.Build.Kubernetes = "v1.36.0" },
	} {
		agent := fit
		change(&agent)
		if err := suitable(agent, outside, []addrbook.Entry{server, agent}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	down := &datastore.Status{Quorum: true, Members: []datastore.EtcdMember{{Name: "s2", State: datastore.Voter}}}
	if roomInEtcd(nil) == nil || roomInEtcd(down) == nil {
		t.Error("an etcd that would add no member passes")
	}
}
