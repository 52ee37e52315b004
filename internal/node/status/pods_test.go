package status

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
	"rove/internal/kube/worker"
	"rove/internal/mesh/wire"
)

func without(addon cluster.Addon) cluster.Addons {
	return cluster.Addons{Off: map[cluster.Addon]bool{addon: true}}
}

func TestPodCheckNamesTheFirstThingMissing(t *testing.T) {
	api := kubetest.New(t)
	var kubeletStatus atomic.Int32
	kubeletStatus.Store(http.StatusInternalServerError)
	kubelet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(kubeletStatus.Load())) }))
	defer kubelet.Close()
	var wired observe.Value[bool]
	c := PodCheck{
		Addons: constant(without(cluster.CoreDNS)), Wired: &wired, Children: supervisortest.New(t),
		Registration: worker.Registration{
			Name: "a1", InCloud: true, Client: func() *kube.Client { return &api.Client }, Address: constant(at("10.0.0.1")), APIReady: func() bool { return true },
		},
	}
	check := func(want string) {
		t.Helper()
		if err := c.ready(t.Context(), wire.AddrPort(kubelet.Listener.Addr())); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	check("not found")
	api.Put(`{kind: Node, metadata: {name: a1}}`)
	check("waiting for the pod network")
	wired.Set(true)
	check("the kubelet has not reported")
	api.Put(`{kind: Node, metadata: {name: a1}, status: {conditions: [{type: Ready, status: "True"}]}}`)
	proxy := c.Children.Start(waiting("kube-proxy", false))
	check("waiting for kube-proxy")
	c.Children.Dismiss(proxy)
	check("waiting for the controller manager")
	api.Put(`{kind: ServiceAccount, metadata: {name: default, namespace: default}}`)
	check("waiting for the kubelet: 500")
	kubeletStatus.Store(http.StatusOK)
	check("<nil>")
}

func TestDNSIsAskedThroughItsServiceIfRoveRoutesThat(t *testing.T) {
	for _, row := range []struct {
		settings cluster.Settings
		addons   cluster.Addons
		want     string
	}{
		{want: "10.43.0.10"},
		{addons: without(cluster.KubeProxy), want: "192.0.0.42"},
		{settings: cluster.Settings{Backend: cluster.NoBackend}, want: "192.0.0.42"},
	} {
		if server, served := dnsServer(row.settings.WithDefaults(), row.addons); !served || server.Addr().String() != row.want {
			t.Errorf("%+v: got %s", row, server)
		}
	}
}

// serveDNS answers every question with one A record.
func serveDNS(t *testing.T, answer netip.Addr) netip.AddrPort {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		const headerSize = 12
		query := make([]byte, 1500)
		for {
			_, from, err := conn.ReadFromUDPAddrPort(query)
			if err != nil {
				return
			}
			id, question := query[:2], query[headerSize:]
			question = question[:bytes.IndexByte(question, 0)+5] // the name, its type and its class
			oneAnswer := []byte{0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0}
			record := []byte{0xc0, headerSize, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4}
			_, _ = conn.WriteToUDPAddrPort(slices.Concat(id, oneAnswer, question, record, answer.AsSlice()), from)
		}
	}()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func TestDNSHasToKnowTheAPIsService(t *testing.T) {
	settings := cluster.Settings{}.WithDefaults()
	own := serveDNS(t, settings.APIService())
	kubetest.Await(t, "an answer", func() bool { return resolves(t.Context(), own, settings) == nil })
	if resolves(t.Context(), serveDNS(t, netip.MustParseAddr("192.0.2.1")), settings) == nil {
		t.Error("a server that answers with another address passed")
	}
}
