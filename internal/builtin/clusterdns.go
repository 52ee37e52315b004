package builtin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/dns"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/kube/worker"
	"rove/internal/mesh/addrbook"
)

// DNS keeps CoreDNS's files, and the pods' resolv.conf.
type DNS struct {
	Node         component.Node
	Book         *addrbook.Book
	Network      observe.Source
	Addons       observe.Reader[cluster.Addons]
	Registration worker.Registration
	Children     *supervisor.Supervisor
	Conditions   *health.Conditions
	// Shared is the folder that CoreDNS's pods mount, if it runs as pods.
	Shared string

	newSnippets observe.Signal
}

// Run keeps the files current until ctx ends. It polls, since resolv.conf is often a link to a file that is replaced.
func (d *DNS) Run(ctx context.Context, report func(error)) {
	observe.Loop{Inputs: []observe.Source{d.Network, d.Addons, &d.newSnippets, d.Book}, Every: time.Second, Step: d.WriteFiles, Report: report}.Run(ctx)
}

// WriteFiles writes those that differ.
func (d *DNS) WriteFiles(context.Context) error {
	c := d.corefile(wellknown.DNSPort, d.snippets())
	c.Known = d.Node.KnownServices()
	c.Metrics = wellknown.Local(wellknown.DNSMetricsPort).String()
	hosts := []byte(dns.Hosts(d.Book.Entries()))
	forPods := d.forPods(c.Resolver)
	err := fsutil.WriteAll(map[string][]byte{
		c.Hosts:                hosts,
		d.Node.Corefile():      []byte(c.String()),
		d.Node.PodResolvConf(): []byte(forPods.Text()),
	})
	if !d.Addons.Get().PodDNS() {
		return err
	}
	const public = 0o644 // CoreDNS's pods are not root
	return errors.Join(err,
		fsutil.Write(filepath.Join(d.Shared, dns.SharedHosts), hosts, public),
		fsutil.Write(filepath.Join(d.Shared, dns.SharedForward), []byte(forPods.Forward()), public),
		os.Chmod(d.Shared, 0o755))
}

// snippets returns those that CoreDNS was seen to start with. They are on disk, for a start with no server.
func (d *DNS) snippets() map[string]string {
	snippets, _ := fsutil.Load[map[string]string](d.snippetsFile()) // the API has them too
	return snippets
}

func (d *DNS) snippetsFile() string { return d.Node.DataDir.Agent("dns-snippets.json") }

// behindStubs are where systemd-resolved and NetworkManager list the servers that their resolver on loopback asks.
var behindStubs = []string{"/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"}

// forPods returns the resolver of pods that ask for the node's, and shows if the host's servers are lost to them.
func (d *DNS) forPods(host dns.Resolver) dns.Resolver {
	if d.Addons.Get().NodeDNS() {
		d.Conditions.Clear(health.NoResolver, "")
		return host.ForPods(d.Node.Settings)
	}
	resolvers := []dns.Resolver{host}
	if d.Node.ResolvConf == "" {
		for _, path := range behindStubs {
			resolvers = append(resolvers, readResolver(path))
		}
	}
	outside := dns.Outside(d.Node.Settings, resolvers...)
	if len(outside.Servers) == 0 && len(host.Servers) > 0 {
		d.Conditions.Raise(health.NoResolver, "", "this node runs no CoreDNS of its own, and pods cannot use this host's DNS servers: "+cluster.Spaces(host.Servers))
	} else {
		d.Conditions.Clear(health.NoResolver, "")
	}
	return outside
}

// readResolver takes a file that is missing for one that is empty.
func readResolver(path string) dns.Resolver {
	text, _ := os.ReadFile(path)
	return dns.Parse(string(text))
}

// corefile reads the host's resolv.conf afresh.
func (d *DNS) corefile(port int, custom map[string]string) dns.Corefile {
	return dns.Corefile{
		Resolver: readResolver(cmp.Or(d.Node.ResolvConf, "/etc/resolv.conf")), Settings: d.Node.Settings, Port: port,
		Kubeconfig: d.Node.DNSKubeconfig(), Hosts: d.Node.DataDir.Agent("node-hosts"), Custom: custom,
	}
}

// Addon follows the users' snippets. CoreDNS itself is part of the DataPath.
func (d *DNS) Addon() Addon {
	return Addon{Name: cluster.CoreDNS, Provide: func(ctx context.Context, report func(error)) {
		onNode := func() bool { return d.Addons.Get().NodeDNS() }
		observe.Follow(ctx, onNode, func(ctx context.Context, onNode bool) {
			if onNode { // pods read the snippets themselves
				d.followSnippets(ctx, report)
			}
		}, d.Addons)
	}}
}

func (d *DNS) followSnippets(ctx context.Context, report func(error)) {
	defer d.Conditions.Replace(health.CustomDNS, nil)
	client, err := d.Registration.Await(ctx)
	if err != nil {
		return
	}
	configMaps := kube.Watch(ctx, &core.ConfigMap{}, client.CoreV1().ConfigMaps(meta.NamespaceSystem), "metadata.name="+kube.CustomDNS)
	observe.Loop{Inputs: []observe.Source{configMaps}, Report: report, Step: func(ctx context.Context) error {
		snippets := map[string]string{}
		for _, configMap := range configMaps.List() {
			maps.Copy(snippets, configMap.Data)
		}
		return d.adopt(ctx, snippets)
	}}.Run(ctx)
}

// adopt takes the snippets that a trial CoreDNS starts with, and shows why it left the others out.
func (d *DNS) adopt(ctx context.Context, snippets map[string]string) error {
	good, bad := d.corefile(wellknown.DNSTrialPort, snippets).Sift(func(c dns.Corefile) error {
		return d.Children.Job(ctx, programs.CoreDNSTrial, nil, []byte(c.String()))
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	d.Conditions.Replace(health.CustomDNS, bad)
	defer d.newSnippets.Notify()
	return fsutil.Save(d.snippetsFile(), good)
}
