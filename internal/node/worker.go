package node

import (
	"context"
	"errors"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin"
	"rove/internal/builtin/localpath"
	"rove/internal/builtin/podnet"
	"rove/internal/builtin/podprobe"
	"rove/internal/kube/worker"
	"rove/internal/mesh/datapath"
	"rove/internal/mesh/tunnel"
	"rove/internal/node/status"
	"rove/internal/store/etcd"
)

// startWorker starts the part of a node that runs pods.
func startWorker(ctx context.Context, m *member) (role, error) {
	settings, book := m.spec.Settings, m.mesh.Book
	certificates := &worker.Certificates{Node: m.spec, Trust: m.trust, CAs: m.disk.Record.CAs, Mesh: m.mesh, Alarm: m.renewalAlarm()}
	registration := worker.Registration{
		Name: m.spec.Member.Name, InCloud: m.Config.InCloud(), Client: certificates.Client, Address: &m.host.Address, APIReady: m.balancer.Ready,
		Patience: m.mesh.Patience,
	}
	dns := &builtin.DNS{
		Node: m.spec, Book: book, Network: &m.host.Network, Addons: m.addons, Registration: registration, Children: m.Children, Conditions: m.Conditions,
		Shared: datadir.PodDNS,
	}
	if err := errors.Join(worker.PrepareHost(m.spec, m.trust), podnet.AddNodeLocal(settings.Families()), dns.WriteFiles(ctx)); err != nil {
		return role{}, err
	}
	if err := podnet.ClearLeftovers(settings, m.Warn); err != nil {
		return role{}, err
	}
	runtime := &worker.Runtime{Node: m.spec, Children: m.Children, Conditions: m.Conditions, Peers: observe.View(m.hasRegistry, m.addons)}
	if err := runtime.Start(); err != nil {
		return role{}, err
	}
	m.runtime = runtime
	m.Go(runtime.Run)
	m.Reconcile("containerd's mirrors", runtime.FollowPeers)
	m.Go(m.HookShutdown)
	m.Announce(&runtime.Imported, "The container runtime is up")
	if !m.Config.IsServer() {
		m.Go((&etcd.Witness{Mesh: m.mesh, Restart: m.Restart}).Run)
	}
	tunnel.Offer(m.mesh)
	localpath.Folders(m.Config.DataDir.Volumes()).Serve(m.mesh)

	network := &podnet.Controller{
		Settings: settings, ProxyMode: m.spec.Host.ProxyMode, Book: book, Address: &m.host.Address, Network: &m.host.Network, Conditions: m.Conditions,
	}
	m.Reconcile("this node's certificates", certificates.Run)
	m.Reconcile("the pod network", network.Run)
	m.Go((&podnet.PathMTUs{Network: network, Key: m.trust.BeaconKey, Present: m.mesh.Present, Links: m.mesh}).Run)
	trial := &podnet.Trial{Network: network, Mesh: m.mesh}
	m.Reconcile("the tries of VXLAN", trial.Run)
	m.Reconcile("host ports", podnet.HostPorts{Plugins: m.Config.DataDir.Bin()}.Run)
	m.Reconcile("the host's routing", network.Guard)
	m.Reconcile("DNS", dns.Run)
	m.Reconcile("the addresses of Services", func(ctx context.Context, report func(error)) { m.frontend.Serve(ctx, registration.Await, report) })
	planner := &datapath.Planner{Dir: datapath.Host, Listen: m.spec.PodBalancer(), Mesh: m.mesh, Own: wellknown.Local(m.Config.APIPort), Serving: &m.serving}
	m.Reconcile("pods' way to the API", planner.Run)
	m.Go(builtin.DataPath{Node: m.spec, Addons: m.addons, Registration: registration, Planned: &planner.Written, Children: m.Children}.Run)

	pods := &podprobe.Pods{Settings: settings, Site: podnet.Site{ID: m.spec.Member.ID(), Pods: m.spec.Member.PodRanges}, Key: m.trust.BeaconKey}
	policy := &builtin.Policy{Node: m.spec, Registration: registration, Exempt: pods.Lease(), Runtime: runtime.Client}
	restarter := worker.Restarter{Node: m.spec, Children: m.Children, Address: &m.host.Address, Registered: registration.Check, Log: m.Log}
	m.Go(worker.Kubelet{
		Restarter: restarter, Runtime: runtime.Client, StateDir: datadir.Kubelet,
		Prepared: []observe.Reader[bool]{&runtime.Imported, &network.Wired, &policy.Guarded},
	}.Run)
	m.Go(worker.Heartbeat{
		Name: m.spec.Member.Name, Client: certificates.KubeletClient, Slow: m.mesh.Slow, KubeletHealth: wellknown.Local(wellknown.KubeletHealthPort),
	}.Run)
	proxy := builtin.KubeProxy(worker.Proxy{Restarter: restarter, Marker: datadir.ProxyRan})
	m.Go(func(ctx context.Context) { m.addonManager().Run(ctx, proxy, dns.Addon(), policy.Addon()) })

	prober := &podprobe.Prober{
		Settings: settings, Pods: pods, Mesh: m.mesh, Addons: m.addons, Network: &m.host.Network, Wired: &network.Wired,
		Starting: m.Children.Starting, Verdicts: &m.judge.Verdicts, Conditions: m.Conditions,
	}
	m.Reconcile("the pod probe", prober.Run)
	check := status.PodCheck{Probe: prober.Try, Registration: registration, Wired: &network.Wired, Children: m.Children}
	return role{ready: check.Ready, rotate: certificates.Rotate, registries: m.mirrors(), paths: trial.Paths}, nil
}
