package node

import (
	"cmp"
	"context"
	"maps"
	"os"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/dns"
	"rove/internal/builtin/localpath"
	"rove/internal/builtin/netpol"
	"rove/internal/cluster"
	"rove/internal/host/nft"
	"rove/internal/kube"
	"rove/internal/kube/component"
)

// startServices starts this node's part in the built-in services.
func (w *workloads) startServices() {
	localpath.Folders(w.config.DataDir.Volumes()).Serve(w.mesh)
	w.reconcile("DNS", observe.Loop{Inputs: on(&w.host.Network, &w.customDNS, w.book), Every: time.Second, Step: w.configureDNS})
	w.spawn(func(ctx context.Context) { w.whileOn(ctx, cluster.KubeProxy, w.runProxy, w.cleanUpAfterProxy) })
	w.spawn(func(ctx context.Context) { w.whileOn(ctx, cluster.CoreDNS, w.runDNS, nil) })
	w.spawn(func(ctx context.Context) {
		w.whileOn(ctx, cluster.NetworkPolicy, w.enforcePolicy, func(ctx context.Context) error {
			w.guarded.Set(true)
			return nft.Table{Name: netpol.Table}.Apply(ctx)
		})
	})
}

// registered succeeds once the node has its Node, and may read it.
func (w *workloads) registered(ctx context.Context) error {
	_, err := w.ownNode(ctx)
	return err
}

// cleanUpAfterProxy removes kube-proxy's rules if rove's own made them, and not those of one that replaces it.
func (w *workloads) cleanUpAfterProxy(ctx context.Context) error {
	if !fsutil.Exists(datadir.ProxyRan) {
		return nil
	}
	if err := w.children.Job(ctx, component.Proxy, nil, nil, "--cleanup"); err != nil {
		w.log.Warn("kube-proxy left some of its rules", "error", err) // as it says whenever a host lacks one kind
	}
	return os.Remove(datadir.ProxyRan)
}

func (w *workloads) enforcePolicy(ctx context.Context) {
	if observe.Poll(ctx, w.registered) != nil {
		return
	}
	report := w.reporter("network policy")
	defer report(nil)
	enforcer := netpol.Enforcer{Client: *w.client.Load(), Member: w.spec.Member, Settings: w.spec.Settings, Sandboxes: w.runtime.Addresses, Report: func(err error) {
		if report(err); err == nil {
			w.guarded.Set(true)
		}
	}}
	enforcer.Run(ctx)
}

func (w *workloads) runDNS(ctx context.Context) {
	defer w.children.Dismiss(w.supervise(component.CoreDNS, w.spec.CoreDNSArgs(), w.registered))
	defer w.conditions.Replace(health.CustomDNS, nil)
	if observe.Poll(ctx, w.registered) != nil {
		return
	}
	custom := kube.Watch(ctx, &core.ConfigMap{}, w.client.Load().CoreV1().ConfigMaps(meta.NamespaceSystem), "metadata.name="+kube.CustomDNS)
	observe.Loop{Inputs: on(custom), Step: func(ctx context.Context) error {
		trial := w.corefile(wellknown.DNSTrialPort, map[string]string{})
		for _, configMap := range custom.List() {
			maps.Copy(trial.Custom, configMap.Data)
		}
		good, bad := trial.Sift(func(c dns.Corefile) error {
			return w.children.Job(ctx, component.CoreDNSTrial, nil, []byte(c.String()))
		})
		if ctx.Err() == nil {
			w.customDNS.Set(good)
			w.conditions.Replace(health.CustomDNS, bad)
		}
		return nil
	}}.Run(ctx)
}

// corefile reads the host's resolv.conf afresh. One that is missing is as one that is empty.
func (w *workloads) corefile(port int, custom map[string]string) dns.Corefile {
	text, _ := os.ReadFile(cmp.Or(w.config.ResolvConf, "/etc/resolv.conf"))
	return dns.Corefile{
		Resolver: dns.Parse(string(text)), Settings: w.spec.Settings, Port: port,
		Kubeconfig: w.spec.NetworkKubeconfig(), Hosts: w.config.DataDir.Agent("node-hosts"), Custom: custom,
	}
}

// configureDNS is polled, since resolv.conf is often a link to a file that is replaced.
func (w *workloads) configureDNS(context.Context) error {
	c := w.corefile(wellknown.DNSPort, w.customDNS.Get())
	return fsutil.WriteAll(map[string][]byte{
		c.Hosts:                []byte(dns.Hosts(w.book.Entries())),
		w.spec.Corefile():      []byte(c.String()),
		w.spec.PodResolvConf(): []byte(c.ForPods(w.spec.Settings)),
	})
}
