package status

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"rove/internal/base/observe"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
	"rove/internal/kube/worker"
	"rove/internal/mesh/wire"
)

func TestPodCheckNamesTheFirstThingMissing(t *testing.T) {
	api := kubetest.New(t)
	var kubeletStatus atomic.Int32
	kubeletStatus.Store(http.StatusInternalServerError)
	kubelet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(kubeletStatus.Load())) }))
	defer kubelet.Close()
	var wired observe.Value[bool]
	probed := errors.New("pods have no DNS")
	c := PodCheck{
		Probe: func(context.Context) error { return probed }, Wired: &wired, Children: supervisortest.New(t),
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
	check("pods have no DNS")
	probed = nil
	check("<nil>")
}
