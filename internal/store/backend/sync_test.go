package backend

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/mesh/meshtest"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

// newSync also returns what the node was ended with.
func newSync(t *testing.T, server *datastoretest.Server) (*Sync, *observe.Value[error]) {
	var failure observe.Value[error]
	book := meshtest.Book(t, server.Node, "10.0.0.1")
	return &Sync{
		Config: config.Config{DataDir: server.Dir}, Docs: server.Docs, Book: book,
		Conditions: &health.Conditions{}, Fail: failure.Set, Addons: &observe.Value[cluster.Addons]{},
		Live: book.Entries, Links: &observe.Signal{},
	}, &failure
}

func TestAnOutageOfTheDatastoreIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := datastoretest.NewServer(t)
		s, failure := newSync(t, server)
		go s.Run(t.Context())
		for _, outage := range []error{datastore.ErrSilent, nil, datastore.ErrSilent} {
			server.Store.Failure.Set(outage)
			time.Sleep(time.Second)
			if answers := outage == nil; s.Stored.Get() != answers || health.Ready(s.Conditions.List()) != answers || failure.Get() != nil {
				t.Errorf("with %v: stored is %t, showing %q: %v", outage, s.Stored.Get(), messages(s.Conditions), failure.Get())
			}
		}
	})
}

func TestAnotherClustersDatastoreEndsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, other := datastoretest.NewServer(t), datastoretest.NewServer(t)
		s, failure := newSync(t, server)
		s.Docs = datastore.NewDocs(other.Store, server.Dir, server.Docs.Record.Get(), server.Docs.Roster.Get())
		go s.Run(t.Context())
		time.Sleep(time.Second)
		if failure.Get() == nil || s.Stored.Get() {
			t.Errorf("stored is %t: %v", s.Stored.Get(), failure.Get())
		}
		if state, err := other.Docs.State.Fetch(t.Context()); err != nil || !state.IsZero() {
			t.Errorf("the other cluster's state was written: %v", err)
		}
	})
}

func TestAServersSettingsReachTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := datastoretest.NewServer(t)
		s, _ := newSync(t, server)
		s.AgentSecret = "the-agents-own-secret"
		s.Config.TLSNames = []string{"api.example"}
		s.Config.Cluster.Addons.Off = map[cluster.Addon]bool{cluster.Traefik: true}
		server.Store.Failure.Set(datastore.ErrSilent)
		go s.Run(t.Context())
		time.Sleep(time.Second)
		server.Store.Failure.Set(nil)
		time.Sleep(time.Second)

		if roster, _ := s.Docs.Roster.Fetch(t.Context()); !slices.Contains(roster.TLSNames, "api.example") {
			t.Errorf("the roster's names are %v", roster.TLSNames)
		}
		if s.Addons.Get().On(cluster.Traefik) || s.Book.Addons().On(cluster.Traefik) {
			t.Error("Traefik is enabled here, or in the cluster state")
		}
		if text, _ := os.ReadFile(server.Dir.AgentToken()); !strings.Contains(string(text), s.AgentSecret) {
			t.Error("the agent token's file has the old token")
		}
	})
}

// forget puts the roster back to before a node joined.
func forget(t *testing.T, server *datastoretest.Server, name string, role cluster.Role) clustertest.Node {
	t.Helper()
	before := server.Docs.Roster.Get()
	n := server.Add(name, role)
	if _, err := server.Docs.Roster.Update(t.Context(), func(cluster.Roster) (cluster.Roster, error) { return before, nil }); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestAnAgentThatTheRosterHasLostIsListedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := datastoretest.NewServer(t)
		agent := forget(t, server, "a1", cluster.Agent)
		s, _ := newSync(t, server)
		go s.Run(t.Context())
		time.Sleep(time.Second)
		s.Book.Add(meshtest.Book(t, agent, "10.0.0.2").Own())
		time.Sleep(time.Second)
		if _, listed := s.Docs.Roster.Get().ByID(agent.ID()); !listed {
			t.Errorf("it is not listed: %s", messages(s.Conditions))
		}
	})
}

func TestOnlyANewSettingChangesTheBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := datastoretest.NewServer(t)
		first, second := server.Dir, datadir.Dir(t.TempDir())
		for i, row := range []struct {
			dir          datadir.Dir
			stated, want cluster.Backend
			shows        string
		}{
			{second, cluster.VXLAN, cluster.VXLAN, ""},
			{first, cluster.WireGuard, cluster.WireGuard, ""},
			{second, cluster.VXLAN, cluster.WireGuard, "the cluster has since changed to wireguard-native"},
			{second, "", cluster.WireGuard, ""},
			{second, cluster.VXLAN, cluster.VXLAN, ""},
			{first, cluster.HostGW, cluster.VXLAN, "old could not follow"},
		} {
			if row.stated == cluster.HostGW {
				server.Add("old", cluster.Agent)
			}
			s, _ := newSync(t, server)
			s.Config.DataDir, s.Config.Cluster.Backend = row.dir, row.stated
			ctx, stop := context.WithTimeout(t.Context(), time.Second)
			s.Run(ctx)
			stop()
			settings := s.Docs.Record.Get().Settings.WithDefaults()
			shown := messages(s.Conditions)
			if got := settings.Resolve(s.Book.Backend()); got != row.want || !strings.Contains(shown, row.shows) || row.shows == "" && shown != "" {
				t.Errorf("start %d: nodes are told %s, and it shows %q", i, got, shown)
			}
		}
	})
}
