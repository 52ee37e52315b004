package builtin

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/wellknown"
	"rove/internal/builtin/dns"
	"rove/internal/cluster"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
)

func withRealEndpoints(hasDNS bool) cluster.Addons {
	return cluster.Addons{Off: map[cluster.Addon]bool{cluster.RealEndpoints: false, cluster.CoreDNS: !hasDNS}}
}

func TestRealEndpointsFollowAMoveAndGoAgain(t *testing.T) {
	const api, nodeLocalDNS, deployment = "endpointslices/default/kubernetes", "endpointslices/kube-system/kube-dns", "deployments/kube-system/coredns"
	r := newRig(t)
	leadsTo := func(address string) {
		t.Helper()
		kubetest.Await(t, "the endpoint "+address, func() bool { return strings.Contains(r.api.Field(api, "endpoints"), `["`+address+`"]`) })
	}
	r.runPerServer()
	r.manage(r.realEndpoints())
	leadsTo("192.0.0.42")

	r.addons.Set(withRealEndpoints(true))
	leadsTo("10.0.0.1")
	r.awaitPresent(deployment)
	r.awaitAbsent(nodeLocalDNS)
	if got := r.api.Field("services/kube-system/kube-dns", "spec", "selector"); got != `{"k8s-app":"kube-dns"}` {
		t.Errorf("kube-dns selects %s", got)
	}
	meshtest.Move(t, r.Mesh.Book, "10.0.9.1")
	leadsTo("10.0.9.1")

	r.addons.Set(withRealEndpoints(false))
	r.awaitAbsent(deployment, "services/kube-system/kube-dns")

	r.api.Put(`{kind: EndpointSlice, metadata: {name: kube-dns-x, namespace: kube-system,
		labels: {kubernetes.io/service-name: kube-dns, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}}`)
	r.addons.Set(cluster.Addons{})
	r.awaitPresent(nodeLocalDNS)
	r.awaitAbsent("endpointslices/kube-system/kube-dns-x")
	leadsTo("192.0.0.42")
}

func TestOnlyServersThatPodsCanCallAreEndpoints(t *testing.T) {
	servers := []addrbook.Entry{{NodeInfo: addrbook.NodeInfo{Port: 6443}}}
	for _, text := range []string{"10.0.0.9:6443", "10.0.0.2:6443", "10.0.0.2:6443", "10.0.0.3:7443", "127.0.0.1:6443", "169.254.0.1:6443", "[fd00::1]:6443"} {
		at := netip.MustParseAddrPort(text)
		servers = append(servers, addrbook.Entry{NodeInfo: addrbook.NodeInfo{Address: at.Addr(), Port: at.Port()}})
	}
	if got := fmt.Sprint(apiEndpoints(servers, wellknown.IPv4, 6443)); got != "{[10.0.0.2 10.0.0.9] 6443}" {
		t.Errorf("got %s", got)
	}
}

func TestCoreDNSsPodsGetTheirNodesServersButNeverThemselves(t *testing.T) {
	r := newRig(t)
	r.addons.Set(withRealEndpoints(true))
	d := r.runDNS()
	r.write(r.Node.ResolvConf, "nameserver 127.0.0.53\nnameserver 10.43.0.10\nnameserver 192.0.2.53\n")
	r.awaitText(filepath.Join(d.Shared, dns.SharedForward), "forward . 192.0.2.53:53\n")
	r.awaitText(filepath.Join(d.Shared, dns.SharedHosts), "10.0.0.1 s1")
}

func TestCoreDNSsImageIsOfTheBuiltInVersion(t *testing.T) {
	modules, err := os.ReadFile("../../go.mod")
	if _, version, _ := strings.Cut(dns.Image, ":"); !strings.Contains(string(modules), "github.com/coredns/coredns v"+version+"\n") {
		t.Errorf("go.mod has no CoreDNS %s: %v", version, err)
	}
}
