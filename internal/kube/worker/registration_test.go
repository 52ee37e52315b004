package worker

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
)

func TestRegistrationSaysWhatItWaitsFor(t *testing.T) {
	api := kubetest.New(t, `{kind: Node, metadata: {name: a1}, status: {addresses: [{type: InternalIP, address: 10.0.0.1}]}}`)
	address := func(state nodeip.State) observe.Reader[nodeip.State] {
		return observe.View(func() nodeip.State { return state })
	}
	lost := at("10.0.0.1")
	lost.Lost = true
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, row := range []struct {
		edit func(*Registration)
		want string
	}{
		{func(*Registration) {}, "<nil>"},
		{func(r *Registration) { r.Client = func() *kube.Client { return nil } }, "certificates"},
		{func(r *Registration) { r.Address = address(lost) }, "address to settle"},
		{func(r *Registration) { r.APIReady = func() bool { return false } }, "an API server"},
		{func(r *Registration) { r.Name = "a2" }, "not found"},
		{func(r *Registration) { r.Address = address(at("10.0.0.2")) }, "does not show [10.0.0.2]"},
		{func(r *Registration) {
			r.Address = address(at("10.0.0.2"))
			r.InCloud = true
		}, "<nil>"},
	} {
		r := Registration{Name: "a1", Client: func() *kube.Client { return &api.Client }, Address: address(at("10.0.0.1")), APIReady: func() bool { return true }}
		row.edit(&r)
		err := r.Check(t.Context())
		if !strings.Contains(fmt.Sprint(err), row.want) {
			t.Errorf("got %v, want %s", err, row.want)
		}
		ctx := t.Context()
		if err != nil {
			ctx = ended
		}
		if client, _ := r.Await(ctx); (client != nil) != (err == nil) {
			t.Errorf("Await returned %v where Check says %v", client, err)
		}
	}
}
