package builtin

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/kubetest"
)

func (r *rig) runPerServer() {
	s := PerServer{Manager: r.manager(), Node: r.Node, Client: r.Client, Children: r.Children, AwaitAPI: func(context.Context) error { return nil }}
	kubetest.Go(r.t, func() { s.Run(r.t.Context()) })
}

func TestAServerKeepsTheBuiltinObjectsAndTheUsersManifests(t *testing.T) {
	r := newRig(t)
	r.write(filepath.Join(r.Node.DataDir.Manifests(), "good.yaml"), `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine"}}`)
	r.write(filepath.Join(r.Node.DataDir.Manifests(), "bad.yaml"), "no: kind")
	r.runPerServer()
	r.awaitPresent("services/kube-system/kube-dns", "configmaps/default/mine")
	kubetest.Await(t, "the condition", func() bool { return strings.Contains(messages(r.Conditions), "bad.yaml") })
	r.addons.Set(without(cluster.CoreDNS))
	r.awaitAbsent("services/kube-system/kube-dns")
}

func TestMetricsServerIsOptionalAndWaitsForTheControllers(t *testing.T) {
	r := newRig(t)
	asked := make(chan struct{})
	r.api.Intercept(func(request string) error {
		if request == "GET serviceaccounts/default/default" {
			select {
			case asked <- struct{}{}:
			default:
			}
		}
		return nil
	})
	r.runPerServer()
	<-asked
	if state := supervisortest.State(r.Children, programs.MetricsServer); state.Phase != supervisor.Waiting || !state.Optional {
		t.Fatalf("got %+v", state)
	}
	r.api.Put(`{kind: ServiceAccount, metadata: {name: default, namespace: default}}`)
	r.awaitChild(programs.MetricsServer, supervisor.Running)
	r.addons.Set(without(cluster.MetricsServer))
	r.awaitChild(programs.MetricsServer, "")
}
