package credentials_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/pki"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
)

func TestServersIssueWhatTheCallerMayClaim(t *testing.T) {
	c := clustertest.New(t)
	agent := c.Add("a1", cluster.Agent)
	meshtest.Linked(t, []clustertest.Node{c.Add("s1", cluster.Server), agent}, func(t *testing.T, meshes []*mesh.Mesh) {
		server, caller := meshes[0], meshes[1]
		credentials.Serve(server, c.Record, func() []string { return credentials.APIHosts(c.Settings, c.Roster, server.Book.Entries()) })
		// The agent claims a server's address as an external one of its own.
		info := caller.Book.Own().NodeInfo
		info.External = []netip.Addr{server.Book.Own().Address}
		if err := caller.Book.Publish(info); err != nil {
			t.Fatal(err)
		}
		key, _ := pki.NewKey()
		group := cluster.Group(agent.ID())
		for kind, want := range map[credentials.Kind]string{
			credentials.KubeletClient:  fmt.Sprintf("system:node:a1 [%s system:nodes] [] []", group),
			credentials.NetworkClient:  fmt.Sprintf("rove:network:a1 [rove:network %s] [] []", group),
			credentials.KubeletServing: fmt.Sprintf("system:node:a1 [] [a1] [%s]", info.Address),
		} {
			text, err := credentials.FromServers(caller, kind)(t.Context(), pki.Leaf{Name: "system:admin"}, &key.PublicKey)
			if err != nil {
				t.Fatal(err)
			}
			block, _ := pem.Decode(text)
			leaf, _ := x509.ParseCertificate(block.Bytes)
			if got := fmt.Sprint(leaf.Subject.CommonName, " ", slices.Sorted(slices.Values(leaf.Subject.Organization)), leaf.DNSNames, leaf.IPAddresses); got != want {
				t.Errorf("%s: got %s, want %s", kind, got, want)
			}
		}
		if _, err := credentials.FromServers(caller, "admin")(t.Context(), pki.Leaf{}, &key.PublicKey); err == nil {
			t.Error("a kind that does not exist is issued")
		}
	})
}

func TestLastingAddress(t *testing.T) {
	own := netip.MustParseAddr("10.0.0.1")
	for _, row := range []struct {
		info  addrbook.NodeInfo
		names []string
		want  string
	}{
		{addrbook.NodeInfo{}, []string{"localhost", "*.example", "10.0.0.1"}, "10.0.0.1:6443 false"},
		{addrbook.NodeInfo{}, []string{"10.0.0.100"}, "10.0.0.100:6443 true"},
		{addrbook.NodeInfo{AdvertisedPort: 443}, []string{"10.0.0.100", "api.example"}, "api.example:443 true"},
		{addrbook.NodeInfo{Seeds: []string{"api.example:8443"}}, []string{"api.example"}, "api.example:8443 true"},
		{addrbook.NodeInfo{OnVPN: true, Address: netip.MustParseAddr("100.64.0.1")}, nil, "100.64.0.1:6443 true"},
	} {
		row.info.Port = 6443
		row.info.Addresses = []netip.Addr{own}
		target, lasts := credentials.LastingAddress(addrbook.Entry{NodeInfo: row.info}, row.names)
		if got := fmt.Sprint(target, " ", lasts); got != row.want {
			t.Errorf("with %v: got %s, want %s", row.names, got, row.want)
		}
	}
}
