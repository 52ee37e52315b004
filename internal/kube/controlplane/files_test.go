package controlplane

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
)

func newFiles(t *testing.T, c *clustertest.Cluster, own clustertest.Node) (*Files, *observe.Value[cluster.Roster]) {
	var record observe.Value[cluster.Record]
	var roster observe.Value[cluster.Roster]
	record.Set(c.Record)
	roster.Set(c.Roster)
	n := component.Node{Member: own.Member, Settings: c.Settings.WithDefaults()}
	n.DataDir = datadir.Dir(t.TempDir())
	n.Kubeconfig = filepath.Join(t.TempDir(), "admin.yaml")
	n.KubeconfigMode = 0o640
	return &Files{Node: n, Record: &record, Roster: &roster, Book: meshtest.Book(t, own, "10.0.0.1")}, &roster
}

func apiCertificate(f *Files) tls.Certificate {
	path := f.Node.DataDir.Server("tls", "api.pem")
	return must(tls.LoadX509KeyPair(path, path))
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func TestFilesFollowOnlyWhatTheyAreDerivedFrom(t *testing.T) {
	c := clustertest.New(t)
	own, second := c.Add("s1", cluster.Server), c.Add("s2", cluster.Server)
	synctest.Test(t, func(t *testing.T) {
		f, roster := newFiles(t, c, own)
		var rounds atomic.Int32
		f.Renewed = func(context.Context, error) { rounds.Add(1) }
		go f.Run(t.Context(), func(err error) {
			if err != nil {
				t.Error(err)
			}
		})
		check := func(wantRounds int32, host string) {
			t.Helper()
			synctest.Wait()
			if err := apiCertificate(f).Leaf.VerifyHostname(host); err != nil || rounds.Load() != wantRounds {
				t.Errorf("%d rounds, want %d: %v", rounds.Load(), wantRounds, err)
			}
		}
		check(1, "10.0.0.1")

		peer := meshtest.Book(t, second, "10.0.0.2")
		f.Book.Add(peer.Own())
		check(2, "10.0.0.2")
		if hosts := read(f.Node.DataDir.APIHosts()); !strings.Contains(hosts, "10.0.0.2") {
			t.Errorf("the hosts file lacks the peer:\n%s", hosts)
		}
		f.Book.Add(meshtest.Publish(t, peer, func(info *addrbook.NodeInfo) { info.Seeds = []string{"seed:6443"} }))
		check(2, "10.0.0.2")

		roster.Set(c.Roster.WithTLSNames([]string{"api.example"}))
		check(3, "api.example")

		_ = os.Remove(f.Node.Kubeconfig)
		time.Sleep(credentials.CheckEvery())
		check(4, "api.example")
		if mode := must(os.Stat(f.Node.Kubeconfig)).Mode().Perm(); mode != 0o640 {
			t.Errorf("the kubeconfig's mode is %o", mode)
		}
	})
}

func TestRotationReachesTheAdministratorsKubeconfig(t *testing.T) {
	c := clustertest.New(t)
	f, _ := newFiles(t, c, c.Add("s1", cluster.Server))
	after := func(step func(context.Context) error) (serial, kubeconfig string) {
		if err := step(t.Context()); err != nil {
			t.Fatal(err)
		}
		return apiCertificate(f).Leaf.SerialNumber.String(), read(f.Node.Kubeconfig)
	}
	serial, kubeconfig := after(f.Ensure)
	if s, k := after(f.Ensure); s != serial || k != kubeconfig {
		t.Error("what was current was replaced")
	}
	if s, k := after(f.Rotate); s == serial || k == kubeconfig {
		t.Error("the rotation left an old certificate")
	}
}

func TestProbeAsksThisServerByTheNameThatIsNeverRelayed(t *testing.T) {
	c := clustertest.New(t)
	f, _ := newFiles(t, c, c.Add("s1", cluster.Server))
	if err := f.Ensure(t.Context()); err != nil {
		t.Fatal(err)
	}
	var ready atomic.Bool
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !ready.Load() || r.URL.Path != "/readyz" || r.TLS.ServerName != credentials.ProbeName {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	api.TLS = &tls.Config{Certificates: []tls.Certificate{apiCertificate(f)}, ClientAuth: tls.RequireAnyClientCert}
	api.StartTLS()
	defer api.Close()
	f.Node.APIPort = wire.AddrPort(api.Listener.Addr()).Port()
	probe := must(f.Probe())
	if probe(t.Context()) == nil {
		t.Error("an API server that is not ready passed")
	}
	ready.Store(true)
	if err := probe(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestARemovedNodeLeavesTheBookAndTheAPIServersList(t *testing.T) {
	c := clustertest.New(t)
	own, agent := c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)
	id := agent.ID()
	synctest.Test(t, func(t *testing.T) {
		var roster observe.Value[cluster.Roster]
		roster.Set(c.Roster)
		r := Removals{Roster: &roster, Book: meshtest.Book(t, own, "10.0.0.1"), File: filepath.Join(t.TempDir(), "members")}
		r.Book.Add(meshtest.Book(t, agent, "10.0.0.2").Own())
		go r.Run(t.Context(), nil)
		check := func(member bool) {
			t.Helper()
			synctest.Wait()
			_, known := r.Book.Peer(id)
			listed := fsutil.Exists(r.File) && strings.Contains(read(r.File), cluster.Group(id))
			if known != member || listed != member {
				t.Errorf("in the book: %t, in the file: %t, want %t", known, listed, member)
			}
		}
		check(true)
		roster.Set(c.Roster.Remove(id))
		check(false)
	})
}
