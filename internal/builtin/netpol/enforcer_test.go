package netpol

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube/kubetest"
)

// fakeNft puts on the PATH only an nft that keeps its last input.
func fakeNft(t *testing.T) (last func() string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nft")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n/bin/cat >\"$0.last\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path))
	return func() string {
		text, _ := os.ReadFile(path + ".last")
		return string(text)
	}
}

// fakeRuntime holds the addresses of pods, and counts how often it is asked.
type fakeRuntime struct {
	observe.Value[map[string][]netip.Addr]
	asked atomic.Int32
}

func (r *fakeRuntime) Addresses(context.Context) (map[string][]netip.Addr, error) {
	r.asked.Add(1)
	return r.Get(), nil
}

func (r *fakeRuntime) WatchPods(ctx context.Context, changed func()) {
	observe.Loop{Inputs: []observe.Source{r}, Step: func(context.Context) error {
		changed()
		return nil
	}}.Run(ctx)
}

func TestEnforcerFollowsPoliciesAndPods(t *testing.T) {
	last := fakeNft(t)
	api := kubetest.New(t,
		"{kind: Namespace, metadata: {name: apps}}",
		"{kind: Pod, metadata: {name: one, namespace: apps}, spec: {nodeName: here}, status: {podIPs: [{ip: 10.42.0.99}]}}",
		"{kind: Pod, metadata: {name: two, namespace: apps}, spec: {nodeName: here}}",
		"{kind: Pod, metadata: {name: far, namespace: apps}, spec: {nodeName: there}, status: {podIPs: [{ip: 10.42.1.2}]}}",
		"{kind: Pod, metadata: {name: host, namespace: apps}, spec: {nodeName: there, hostNetwork: true}, status: {podIPs: [{ip: 10.1.0.2}]}}")
	var sandboxes fakeRuntime
	one, two := []netip.Addr{netip.MustParseAddr("10.42.0.2")}, []netip.Addr{netip.MustParseAddr("10.42.0.3")}
	sandboxes.Set(map[string][]netip.Addr{"apps/one": one})
	e := Enforcer{
		Client: api.Client, Settings: cluster.Settings{}.WithDefaults(),
		Member:  cluster.Member{Name: "here", PodRanges: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/24")}},
		Runtime: &sandboxes,
	}
	kubetest.Go(t, func() { e.Run(t.Context()) })
	noTable := func() bool { return last() == "add table inet rove-policy\ndelete table inet rove-policy\n" }
	has := func(rule string) func() bool { return func() bool { return strings.Contains(last(), rule) } }
	kubetest.Await(t, "the table of an earlier run to go", noTable)

	api.Put("{kind: NetworkPolicy, metadata: {name: p, namespace: apps}, spec: {policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]}}")
	kubetest.Await(t, "the runtime's address, and not the API's or a host's", has("pods0 { 10.42.0.2 }\nadd element inet rove-policy pods0 { 10.42.1.2 }\nadd chain"))

	sandboxes.Set(map[string][]netip.Addr{"apps/one": one, "apps/two": two})
	kubetest.Await(t, "a pod whose address the API has not heard of", has("vmap { 10.42.0.2 : goto Ingress0 , 10.42.0.3 : goto Ingress0 }"))

	if err := api.Client.NetworkingV1().NetworkPolicies("apps").Delete(t.Context(), "p", meta.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	kubetest.Await(t, "the table to go with the last policy", noTable)
}

func TestEnforcerRestsWhileAPodWaits(t *testing.T) {
	fakeNft(t)
	api := kubetest.New(t,
		"{kind: Pod, metadata: {name: waiting, namespace: apps}, spec: {nodeName: here}}",
		"{kind: NetworkPolicy, metadata: {name: p, namespace: apps}, spec: {policyTypes: [Ingress]}}")
	var runtime fakeRuntime
	e := Enforcer{Client: api.Client, Settings: cluster.Settings{}.WithDefaults(), Member: cluster.Member{Name: "here"}, Runtime: &runtime}
	kubetest.Go(t, func() { e.Run(t.Context()) })
	kubetest.Await(t, "a second without a look at the runtime", func() bool {
		before := runtime.asked.Load()
		time.Sleep(time.Second)
		return before > 0 && runtime.asked.Load() == before
	})
}

func TestTableIsLoadedOnlyIfItDiffersOrWasDeleted(t *testing.T) {
	relabelled := crowded(2, 1)
	relabelled.Pods[0].Labels = map[string]string{"of": "no concern"}
	var e Enforcer
	for _, step := range []struct {
		what      string
		world     World
		deletions int
		loads     bool
	}{
		{"at first", crowded(2, 1), 0, true},
		{"no change", crowded(2, 1), 0, false},
		{"a label that no policy reads", relabelled, 0, false},
		{"a flush", relabelled, 1, true},
		{"one more policy", crowded(2, 2), 1, true},
	} {
		last := fakeNft(t)
		if err := e.apply(t.Context(), step.world, step.deletions); err != nil || (last() != "") != step.loads {
			t.Errorf("%s: it loaded %q: %v", step.what, last(), err)
		}
	}
}
