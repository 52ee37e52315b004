package component

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube/credentials"
)

// NodeBundle is the path of one of the node's own certificates.
func (n Node) NodeBundle(kind credentials.Kind) string { return n.DataDir.Agent(string(kind) + ".pem") }

// KubeletKubeconfig is the path of the kubelet's kubeconfig.
func (n Node) KubeletKubeconfig() string { return n.DataDir.Agent("kubelet.kubeconfig") }

// NetworkKubeconfig is the path of the kubeconfig of kube-proxy.
func (n Node) NetworkKubeconfig() string { return n.DataDir.Agent("network.kubeconfig") }

// DNSKubeconfig is the path of CoreDNS's kubeconfig.
func (n Node) DNSKubeconfig() string { return n.DataDir.Agent("dns.kubeconfig") }

// KnownServices is the path of what CoreDNS last knew.
func (n Node) KnownServices() string { return n.DataDir.Agent("dns-services.json") }

// PodBalancer is where pods reach the API, whether or not rove runs.
func (n Node) PodBalancer() netip.AddrPort {
	return netip.AddrPortFrom(n.Settings.Primary().NodeLocal(), wellknown.BalancerPort)
}

// PodResolvConf is the path of the resolv.conf that the kubelet passes on to pods.
func (n Node) PodResolvConf() string { return n.DataDir.Agent("resolv.conf") }

// Corefile is the path of CoreDNS's configuration.
func (n Node) Corefile() string { return n.DataDir.Agent("Corefile") }

// AgentFiles returns what the kubelet and kube-proxy read besides bundles, by path.
func (n Node) AgentFiles(trust cluster.Trust) map[string][]byte {
	files := map[string][]byte{
		n.DataDir.Agent("client-ca.crt"): trust.ClientCA.PEM(),
		n.DataDir.Agent("kubelet.json"):  encode(n.KubeletOverlay.Over(n.kubeletConfig())),
	}
	if len(n.ProxyOverlay) > 0 {
		files[n.DataDir.Agent("kube-proxy.json")] = encode(n.ProxyOverlay.Over(n.proxyConfig()))
	}
	return files
}

// KubeletArgs returns the kubelet's arguments. With an "external" cloud provider and no node-ip, it leaves
// the Node's addresses to the servers.
func (n Node) KubeletArgs() []string {
	f := flags{
		"config":            n.DataDir.Agent("kubelet.json"),
		"config-dir":        n.KubeletDropIns,
		"kubeconfig":        n.KubeletKubeconfig(),
		"hostname-override": n.Member.Name,
		"cloud-provider":    "external",
	}
	if r := n.Runtime; r.CredentialConfig != "" {
		f["image-credential-provider-config"] = r.CredentialConfig
		f["image-credential-provider-bin-dir"] = r.CredentialProviders
	}
	if n.InCloud() && len(n.NodeIPs) > 0 && !slices.ContainsFunc(n.NodeIPs, func(r config.Range) bool { return !r.IsSingleIP() }) {
		f["node-ip"] = cluster.Commas(n.NodeIPs) // which is how a cloud controller learns of it
	}
	// The user's file is a part of rove's.
	users := slices.DeleteFunc(slices.Clone(n.Config.KubeletArgs), func(arg config.Arg) bool { return arg.Name == "config" })
	return n.logging(f).with(users)
}

func (n Node) kubeletConfig() object {
	o := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",

		"registerNode":             false,
		"containerRuntimeEndpoint": cmp.Or(n.Runtime.Socket, datadir.ContainerdSocket).String(),
		"clusterDNS":               cluster.Strings(n.Settings.DNS),
		"clusterDomain":            n.Settings.Domain,
		"resolvConf":               n.PodResolvConf(),
		"volumePluginDir":          filepath.Join(datadir.Kubelet, "volume-plugins"),

		"tlsCertFile":       n.NodeBundle(credentials.KubeletServing),
		"tlsPrivateKeyFile": n.NodeBundle(credentials.KubeletServing),
		"authentication":    object{"x509": object{"clientCAFile": n.DataDir.Agent("client-ca.crt")}},
		// Upstream's five minutes would keep a revoked kubeconfig working on the kubelet's own port.
		"authorization": object{"webhook": object{"cacheAuthorizedTTL": "10s"}},

		"failCgroupV1":           false,
		"protectKernelDefaults":  n.ProtectKernel,
		"failSwapOn":             false,
		"makeIPTablesUtilChains": n.Host.UsesIPTables(),
		"serializeImagePulls":    false,
		// A kubelet that restarts, as after a move, can report not ready once. It should take that back soon.
		"nodeStatusUpdateFrequency": "2s",
		"nodeStatusReportFrequency": "5m",
		// Small machines live with fuller disks than upstream's 15% allows. These are k3s's limits.
		"evictionHard": object{"memory.available": "100Mi", "nodefs.available": "5%", "imagefs.available": "5%"},
	}
	if socket := n.Runtime.ImageSocket; socket != "" {
		o["imageServiceEndpoint"] = socket.String()
	}
	if addr, only := n.Bound(); only {
		o["address"] = addr
	}
	return o
}

// ProxyArgs returns kube-proxy's arguments. Beside a configuration file it reads almost none.
func (n Node) ProxyArgs() []string {
	f := n.logging(flags{"hostname-override": n.Member.Name})
	if len(n.ProxyOverlay) > 0 {
		f["config"] = n.DataDir.Agent("kube-proxy.json")
		return f.with(nil)
	}
	f["kubeconfig"] = n.NetworkKubeconfig()
	f["proxy-mode"] = n.Host.ProxyMode
	f["cluster-cidr"] = cluster.Commas(n.Settings.PodRanges)
	f["nodeport-addresses"] = cluster.Commas(n.everywhere())
	f["conntrack-max-per-core"] = fmt.Sprint(n.conntrackPerCore())
	f["healthz-bind-address"] = fmt.Sprintf("0.0.0.0:%d", wellknown.ProxyHealthPort)
	return f.with(n.KubeProxyArgs)
}

// proxyConfig says the same as the flags.
func (n Node) proxyConfig() object {
	return object{
		"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
		"clientConnection": object{"kubeconfig": n.NetworkKubeconfig()}, "mode": n.Host.ProxyMode,
		"clusterCIDR": cluster.Commas(n.Settings.PodRanges), "nodePortAddresses": n.everywhere(),
		"conntrack": object{"maxPerCore": n.conntrackPerCore()},
	}
}

// conntrackPerCore is upstream's default, to which kube-proxy raises the size of the conntrack table. That size is the
// whole machine's, so a container leaves it alone.
func (n Node) conntrackPerCore() int {
	if !n.Host.OwnsKernel {
		return 0
	}
	return 32768
}

func (n Node) everywhere() (ranges []netip.Prefix) {
	for _, family := range n.Settings.Families() {
		ranges = append(ranges, family.Everything())
	}
	return ranges
}

// CoreDNSArgs returns CoreDNS's arguments.
func (n Node) CoreDNSArgs() []string { return flags{"conf": n.Corefile()}.with(nil) }
