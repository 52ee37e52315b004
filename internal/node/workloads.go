package node

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster/pki"
	"rove/internal/config/registries"
	"rove/internal/host/cri"
	"rove/internal/host/payload"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/tunnel"
)

// workloads is the part of a node that runs pods.
type workloads struct {
	*member
	renewal    renewal
	runtime    *cri.Runtime
	registries registries.File
	// client has the identity of kube-proxy and DNS. It is nil until that has a certificate.
	client atomic.Pointer[kube.Client]
	// These are whether images, the pod network and network policy have been seen to, which pods wait for.
	imported, wired, guarded observe.Value[bool]
	// customDNS holds the snippets that CoreDNS was seen to start with.
	customDNS observe.Value[map[string]string]
}

func (m *member) startWorkloads() (w *workloads, err error) {
	w = &workloads{member: m}
	if err := w.prepareHost(); err != nil {
		return nil, err
	}
	if w.runtime, err = cri.Connect(m.spec.Host.Snapshotter); err != nil {
		return nil, err
	}
	if err := m.balance(netip.AddrPortFrom(m.spec.Settings.Primary().NodeLocal(), wellknown.BalancerPort)); err != nil {
		return nil, err
	}
	tunnel.Offer(m.mesh)
	m.reconcile("this node's certificates", observe.Loop{Inputs: on(m.book, m.mesh), Every: credentials.CheckEvery(), Step: w.renew})
	m.reconcile("the pod network", observe.Loop{Inputs: on(m.book, &m.host.Address, &m.host.Network), Every: 30 * time.Second, Step: w.wire})

	if m.config.Runtime.Socket == "" {
		m.supervise(component.Containerd, component.ContainerdArgs(m.config.DataDir), func(context.Context) error { return nil })
	}
	m.spawn(w.importImages)
	m.spawn(w.runKubelet)
	w.startServices()
	return w, nil
}

func (w *workloads) prepareHost() error {
	dir := w.config.DataDir
	errs := []error{
		fsutil.WriteAll(w.spec.AgentFiles(w.trust())), fsutil.MakeDir(w.config.KubeletDropIns, 0o755),
		fsutil.MakeDir(dir.Images(), 0o755), payload.Unpack(dir.Bin(), payload.ForPods...),
		podnet.AddNodeLocal(w.spec.Settings.Families()), w.configureDNS(w.life),
		os.MkdirAll(datadir.Runtime, 0o711), os.RemoveAll(datadir.Running), os.Symlink(string(dir), datadir.Running),
		w.prepareRuntime(),
	}
	for path, kind := range map[string]credentials.Kind{
		w.spec.KubeletKubeconfig(): credentials.KubeletClient, w.spec.NetworkKubeconfig(): credentials.NetworkClient,
	} {
		k := credentials.Kubeconfig{Server: w.config.Balancer().String(), CA: w.trust().CA, Bundle: w.spec.NodeBundle(kind)}
		errs = append(errs, k.Write(path, fsutil.Private))
	}
	return errors.Join(errs...)
}

func (w *workloads) bundles() (bundles []credentials.Bundle) {
	for _, kind := range []credentials.Kind{credentials.KubeletClient, credentials.KubeletServing, credentials.NetworkClient} {
		leaf, _ := kind.Leaf(w.book.Own())
		b := credentials.Bundle{Path: w.spec.NodeBundle(kind), Leaf: leaf, CA: w.trust().ClientCA, Issue: credentials.FromServers(w.mesh, kind)}
		if w.config.IsServer() {
			b = credentials.Local(b.Path, kind.CA(w.disk.Record.CAs), leaf)
		} else if kind == credentials.KubeletServing {
			b.CA = w.trust().CA
		}
		bundles = append(bundles, b)
	}
	return bundles
}

// renew keeps the node's certificates current. An outdated one serves until a server can be asked.
func (w *workloads) renew(ctx context.Context) error {
	bundles := w.bundles()
	err := w.renewal.tell(ctx, w.member, w.client.Load(), credentials.Ensure(ctx, bundles...))
	if w.client.Load() != nil || slices.ContainsFunc(bundles, func(b credentials.Bundle) bool { return b.Standing() == pki.Unusable }) {
		return err
	}
	client, clientErr := kube.NewClient(w.config.Balancer(), "", w.trust().CA, w.spec.NodeBundle(credentials.NetworkClient))
	if clientErr == nil {
		w.client.Store(&client)
	}
	return errors.Join(err, clientErr)
}

func (w *workloads) wire(ctx context.Context) error {
	state := w.host.Address.Get()
	if !state.Addr.IsValid() {
		return nil // pods keep the MTU that they start with, and that is not known yet
	}
	plan := podnet.NewPlan(w.spec.Settings, w.book.Entries(), w.host.Network.Get(), state.MTU)
	w.conditions.Replace(health.NoRoute, plan.Unreachable)
	err := plan.Apply(ctx, w.spec.Host.ProxyMode)
	w.wired.Set(err == nil)
	return err
}

// dropTornCheckpoints deletes those of the kubelet's notes that a power cut has torn. It would not start on them,
// and its own advice is the same.
func (w *workloads) dropTornCheckpoints() (err error) {
	paths, _ := filepath.Glob(filepath.Join(datadir.Kubelet, "*_state"))
	for _, path := range paths {
		if text, readErr := os.ReadFile(path); readErr == nil && !json.Valid(text) {
			w.log.Warn("deleting a damaged checkpoint of the kubelet's", "path", path)
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
