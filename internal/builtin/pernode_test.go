package builtin

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/builtin/dns"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
	"rove/internal/kube/worker"
	"rove/internal/mesh/meshtest"
)

const ownNode = `{kind: Node, metadata: {name: s1}, status: {addresses: [{type: InternalIP, address: 10.0.0.1}]}}`

func (r *rig) registration() worker.Registration {
	var address observe.Value[nodeip.State]
	address.Set(nodeip.State{Choice: nodeip.Choice{Addr: netip.MustParseAddr("10.0.0.1")}})
	return worker.Registration{Name: "s1", Client: func() *kube.Client { return &r.api.Client }, Address: &address, APIReady: func() bool { return true }}
}

func (r *rig) write(path, text string) {
	r.t.Helper()
	if err := fsutil.Write(path, []byte(text), fsutil.Private); err != nil {
		r.t.Fatal(err)
	}
}

func holds(path, part string) bool {
	text, _ := os.ReadFile(path)
	return strings.Contains(string(text), part)
}

func (r *rig) awaitText(path, part string) {
	r.t.Helper()
	kubetest.Await(r.t, part+" in "+path, func() bool { return holds(path, part) })
}

// awaitChild waits for a phase, or with none for the child to be dismissed.
func (r *rig) awaitChild(program string, phase supervisor.Phase) {
	r.t.Helper()
	kubetest.Await(r.t, program+" "+string(phase), func() bool { return supervisortest.State(r.Children, program).Phase == phase })
}

func (r *rig) runDNS() *DNS {
	r.Node.ResolvConf = filepath.Join(r.t.TempDir(), "resolv.conf")
	d := &DNS{Node: r.Node, Book: r.Mesh.Book, Network: &observe.Signal{}, Addons: &r.addons, Registration: r.registration(), Children: r.Children, Conditions: r.Conditions}
	d.Shared = filepath.Join(r.t.TempDir(), "shared")
	kubetest.Go(r.t, func() { d.Run(r.t.Context(), nil) })
	return d
}

func TestDNSFilesFollowTheHostAndTheNodes(t *testing.T) {
	r := newRig(t)
	r.runDNS()
	r.awaitText(r.Node.PodResolvConf(), "nameserver")
	r.write(r.Node.ResolvConf, "nameserver 192.0.2.53\n")
	r.awaitText(r.Node.Corefile(), "forward . 192.0.2.53:53")
	r.Mesh.Book.Add(meshtest.Book(t, r.cluster.Add("a1", cluster.Agent), "10.0.0.2").Own())
	r.awaitText(r.Node.DataDir.Agent("node-hosts"), "10.0.0.2 a1")
}

func TestPodsGetTheServersBehindAStubOnceCoreDNSIsDisabled(t *testing.T) {
	r := newRig(t)
	resolved := filepath.Join(t.TempDir(), "resolv.conf")
	before := behindStubs
	behindStubs = []string{resolved}
	t.Cleanup(func() { behindStubs = before })
	d := &DNS{Node: r.Node, Addons: &r.addons, Conditions: r.Conditions}
	check := func(when, want string, conditions int) {
		t.Helper()
		if got := d.forPods(dns.Parse("nameserver 127.0.0.53")).Text(); got != want || len(r.Conditions.List()) != conditions {
			t.Errorf("%s: got %q and %+v", when, got, r.Conditions.List())
		}
	}
	check("enabled", "nameserver 10.43.0.10\n", 0)
	r.addons.Set(without(cluster.CoreDNS))
	check("disabled", "", 1)
	r.write(resolved, "nameserver 192.0.2.53\n")
	check("with systemd-resolved", "nameserver 192.0.2.53\n", 0)
}

func TestDNSLeavesOutASnippetThatDoesNotStart(t *testing.T) {
	r := newRig(t, ownNode, `{kind: ConfigMap, metadata: {name: coredns-custom, namespace: kube-system}, data: {bad.override: broken, good.override: whoami}}`)
	r.manage(r.runDNS().Addon())
	r.awaitText(r.Node.Corefile(), "whoami")
	if holds(r.Node.Corefile(), supervisortest.Broken) {
		t.Error("the Corefile has the bad snippet")
	}
	kubetest.Await(t, "the condition", func() bool { return strings.HasPrefix(messages(r.Conditions), "bad.override in the ConfigMap") })

	r.addons.Set(without(cluster.CoreDNS))
	kubetest.Await(t, "the condition to go", func() bool { return messages(r.Conditions) == "" })

	restarted := &DNS{Node: r.Node, Book: r.Mesh.Book, Addons: &r.addons, Conditions: r.Conditions}
	if err := restarted.WriteFiles(t.Context()); err != nil || !holds(r.Node.Corefile(), "whoami") {
		t.Errorf("a start with no server loses the good snippet: %v", err)
	}
}

// fakeNft puts on the PATH only an nft, which fails until the returned file exists.
func fakeNft(t *testing.T) (works string) {
	path := filepath.Join(t.TempDir(), "nft")
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n[ -e \"$0.works\" ]\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path))
	return path + ".works"
}

type noPods struct{}

func (noPods) Addresses(context.Context) (map[string][]netip.Addr, error) { return nil, nil }

func (noPods) WatchPods(context.Context, func()) {}

func (r *rig) runPolicy() *Policy {
	p := &Policy{Node: r.Node, Registration: r.registration(), Runtime: noPods{}}
	r.manage(p.Addon())
	return p
}

func TestPodsAreGuardedOnlyOnceThePolicyRulesAreIn(t *testing.T) {
	works := fakeNft(t)
	r := newRig(t, ownNode)
	p := r.runPolicy()
	kubetest.Await(t, "the failure", func() bool { return strings.Contains(messages(r.Conditions), "nft") })
	if p.Guarded.Get() {
		t.Fatal("guarded with no rules")
	}
	r.write(works, "")
	kubetest.Await(t, "the rules", p.Guarded.Get)
}

func TestADisabledPolicyHoldsNoPodUp(t *testing.T) {
	fakeNft(t)
	r := newRig(t)
	r.addons.Set(without(cluster.NetworkPolicy))
	kubetest.Await(t, "pods to be let start", r.runPolicy().Guarded.Get)
}
