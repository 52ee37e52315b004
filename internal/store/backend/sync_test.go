package backend

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/meshtest"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

// newSync also returns what the node was ended with.
func newSync(t *testing.T, server *datastoretest.Server) (*Sync, *observe.Value[error]) {
	var failure observe.Value[error]
	return &Sync{
		Config: config.Config{DataDir: server.Dir}, Docs: server.Docs, Book: meshtest.Book(t, server.Node, "10.0.0.1"),
		Conditions: &health.Conditions{}, Fail: failure.Set, Addons: &observe.Value[cluster.Addons]{},
	}, &failure
}

func TestAnOutageOfTheDatastoreIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := datastoretest.NewServer(t)
		s, failure := newSync(t, server)
		go s.followRecord(t.Context())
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
		go s.followRecord(t.Context())
		go s.keepState(t.Context())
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
		go s.followRecord(t.Context())
		go s.followAddons(t.Context())
		go s.keepTokenFiles(t.Context())
		go s.keepState(t.Context())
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
