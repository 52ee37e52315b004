package worker

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
)

func newCertificates(t *testing.T, c *clustertest.Cluster, own clustertest.Node, m *mesh.Mesh) *Certificates {
	n := component.Node{Member: own.Member, Settings: c.Settings.WithDefaults()}
	n.Role = own.Role
	n.DataDir = datadir.Dir(t.TempDir())
	return &Certificates{Node: n, Trust: c.Trust(), Mesh: m, Alarm: &kube.RenewalAlarm{APIReady: func() bool { return false }}}
}

func servingCertificate(t *testing.T, c *Certificates) *x509.Certificate {
	t.Helper()
	path := c.Node.NodeBundle(credentials.KubeletServing)
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		t.Fatal(err)
	}
	return pair.Leaf
}

func TestAServerIssuesItsOwnCertificates(t *testing.T) {
	c := clustertest.New(t)
	own := c.Add("s1", cluster.Server)
	certificates := newCertificates(t, c, own, meshtest.Unlinked(t, own, "10.0.0.1"))
	certificates.CAs = c.CAs
	if err := certificates.ensure(t.Context()); err != nil || certificates.Client() == nil {
		t.Fatalf("there is no client: %v", err)
	}
	first := servingCertificate(t, certificates)
	if err := first.VerifyHostname("10.0.0.1"); err != nil {
		t.Error(err)
	}
	if err := certificates.Rotate(t.Context()); err != nil || servingCertificate(t, certificates).Equal(first) {
		t.Errorf("the rotation left the old certificate: %v", err)
	}
}

func TestAnAgentHasNoClientUntilAServerAnswers(t *testing.T) {
	c := clustertest.New(t)
	own := c.Add("a1", cluster.Agent)
	certificates := newCertificates(t, c, own, meshtest.Unlinked(t, own, "10.0.0.2"))
	if err := certificates.ensure(t.Context()); err == nil || !strings.Contains(err.Error(), "no link to a server") || certificates.Client() != nil {
		t.Fatalf("got the client %v: %v", certificates.Client(), err)
	}
}

func TestAnAgentGetsAnAddressOnceAServerHasLeftIt(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		server, agent := meshes[0], meshes[1]
		credentials.Serve(server, c.Record, func() []string {
			return credentials.APIHosts(c.Settings.WithDefaults(), c.Roster, server.Book.Entries())
		})
		certificates := newCertificates(t, c, nodes[1], agent)
		certificates.client.Store(&kube.Client{}) // a real one's goroutines never end
		go certificates.Run(t.Context(), nil)
		check := func(after, address string, want bool) {
			t.Helper()
			time.Sleep(time.Second)
			if got := servingCertificate(t, certificates).VerifyHostname(address) == nil; got != want {
				t.Errorf("after %s, the certificate is for %s: %t", after, address, got)
			}
		}
		check("the start", "10.0.0.2", true)

		const contested = "10.0.0.9"
		meshtest.Publish(t, server.Book, func(info *addrbook.NodeInfo) { info.External = []netip.Addr{netip.MustParseAddr(contested)} })
		meshtest.Move(t, agent.Book, contested)
		check("a move to an address of the server's", contested, false)

		meshtest.Publish(t, server.Book, func(info *addrbook.NodeInfo) { info.External = nil })
		check("the server has left it", contested, true)
	})
}
