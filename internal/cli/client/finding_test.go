package client

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/mesh/mdns"
)

func TestAKubeconfigThatFollows(t *testing.T) {
	const plain = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
clusters: [{name: a, cluster: {server: "https://10.1.0.11:6443", certificate-authority-data: Q0E=}}],
users: [{name: a, user: {client-certificate-data: Y2VydA==, client-key-data: a2V5}}]}`
	rewritten, err := rewrite(plain, []string{"10.1.0.11:6443", "s2:6443"})
	if err != nil {
		t.Fatal(err)
	}
	read := func(text string) (following, error) {
		file := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return followingIn(file, "")
	}
	// kubectl calls no plugin for a user that has a certificate.
	if f, err := read(rewritten); err != nil || !f.listen.Addr().IsLoopback() || fmt.Sprint(f.targets) != "[10.1.0.11:6443 s2:6443]" || strings.Contains(rewritten, "client-key-data") {
		t.Errorf("got %+v, %v, from:\n%s", f, err, rewritten)
	}
	if _, err := read(plain); err == nil || !strings.Contains(err.Error(), "rove kubeconfig --follow") {
		t.Errorf("of a plain one it says %v", err)
	}
}

func TestWithPort(t *testing.T) {
	for text, want := range map[string]string{"s1": "s1:6443", "https://s1:7443/": "s1:7443", "fd00::1": "[fd00::1]:6443", "https://[fd00::1]": "[fd00::1]:6443"} {
		if got := withPort(text); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestClustersWithOneNameAreToldApart(t *testing.T) {
	seen := func(id cluster.ID, node, address string) mdns.Sighting {
		return mdns.Sighting{Node: mdns.Node{Cluster: id, ClusterName: "rove", Name: node}, Addr: netip.MustParseAddr(address)}
	}
	clusters := byCluster([]mdns.Sighting{seen("bbbbbbbb", "s1", "10.0.0.3"), seen("aaaaaaaa", "s1", "10.2.0.1"), seen("aaaaaaaa", "s1", "10.0.0.1")})
	if got := fmt.Sprint(clusters); got != "[{rove aaaaaaaa [{s1  [10.0.0.1 10.2.0.1] 0 }]} {rove bbbbbbbb [{s1  [10.0.0.3] 0 }]}]" {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(nameConflicts(clusters)); !strings.Contains(got, "rove-aaaaaa.local and rove-bbbbbb.local") || nameConflicts(clusters[:1]) != nil {
		t.Errorf("got %s", got)
	}
}
