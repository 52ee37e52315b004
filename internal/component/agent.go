package component

import (
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"rove/internal/cluster"
	"rove/internal/credentials"
	"rove/internal/datadir"
	"rove/internal/network"
	"rove/internal/payload"
)

// NodeBundle is the path of one of the node's own certificates.
func (n Node) NodeBundle(kind credentials.Kind) string { return n.DataDir.Agent(string(kind) + ".pem") }

// KubeletKubeconfig is the path of the kubelet's kubeconfig.
func (n Node) KubeletKubeconfig() string { return n.DataDir.Agent("kubelet.kubeconfig") }

// NetworkKubeconfig is the path of the kubeconfig of kube-proxy and DNS.
func (n Node) NetworkKubeconfig() string { return n.DataDir.Agent("network.kubeconfig") }

// PodResolvConf is the path of the resolv.conf that the kubelet passes on to pods.
func (n Node) PodResolvConf() string { return n.DataDir.Agent("resolv.conf") }

// Corefile is the path of CoreDNS's configuration.
func (n Node) Corefile() string { return n.DataDir.Agent("Corefile") }

// ContainerdRoot is where containerd keeps images and containers.
func ContainerdRoot(dir datadir.Dir) string { return dir.Agent("containerd") }

// AgentFiles returns what the kubelet and containerd read besides bundles, by path.
func (n Node) AgentFiles(trust cluster.Trust) (map[string][]byte, error) {
	containerd, err := toml.Marshal(n.containerdConfig())
	return map[string][]byte{
		n.DataDir.Agent("client-ca.crt"):   trust.ClientAuthority.PEM(),
		n.DataDir.Agent("kubelet.json"):    encode(n.kubeletConfig()),
		n.DataDir.Agent("containerd.toml"): containerd,
	}, err
}

// ContainerdArgs returns containerd's arguments.
func (n Node) ContainerdArgs() []string {
	return flags{"config": n.DataDir.Agent("containerd.toml")}.with(nil)
}

func (n Node) containerdConfig() object {
	return object{
		"version": 3,
		"root":    ContainerdRoot(n.DataDir),
		"state":   filepath.Join(datadir.Runtime, "containerd"),
		"grpc":    object{"address": datadir.ContainerdSocket},
		// The host's own containerd, if it has one, keeps its drop-ins and its folder in /opt.
		"imports":          []string{},
		"disabled_plugins": []string{"io.containerd.internal.v1.opt"},
		"plugins": object{
			"io.containerd.nri.v1.nri": object{"socket_path": filepath.Join(datadir.Runtime, "nri.sock")},
			"io.containerd.cri.v1.images": object{
				"snapshotter":   n.Host.Snapshotter,
				"pinned_images": object{"sandbox": payload.PauseImage},
			},
			"io.containerd.cri.v1.runtime": object{
				"restrict_oom_score_adj": n.Host.Confined,
				"cni":                    object{"bin_dirs": []string{n.DataDir.Bin(), datadir.CNIPlugins}, "conf_dir": datadir.CNIConfig},
				"containerd": object{"runtimes": object{"runc": object{
					"runtime_type": "io.containerd.runc.v2",
					"options":      object{"BinaryName": filepath.Join(n.DataDir.Bin(), payload.Runc), "SystemdCgroup": n.Host.Systemd},
				}}},
			},
		},
	}
}

// KubeletArgs returns the kubelet's arguments. With an "external" cloud provider and no node-ip, it leaves
// the Node's addresses to the servers.
func (n Node) KubeletArgs() []string {
	return flags{
		"config":            n.DataDir.Agent("kubelet.json"),
		"kubeconfig":        n.KubeletKubeconfig(),
		"hostname-override": n.Member.Name,
		"cloud-provider":    "external",
	}.with(n.Config.KubeletArgs)
}

func (n Node) kubeletConfig() object {
	return object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",

		"registerNode":             false,
		"containerRuntimeEndpoint": "unix://" + datadir.ContainerdSocket,
		"clusterDNS":               cluster.Strings(n.Settings.DNS),
		"clusterDomain":            n.Settings.Domain,
		"resolvConf":               n.PodResolvConf(),
		"volumePluginDir":          filepath.Join(datadir.Kubelet, "volume-plugins"),

		"tlsCertFile":       n.NodeBundle(credentials.KubeletServing),
		"tlsPrivateKeyFile": n.NodeBundle(credentials.KubeletServing),
		"authentication":    object{"x509": object{"clientCAFile": n.DataDir.Agent("client-ca.crt")}},

		"failCgroupV1":           false,
		"failSwapOn":             false,
		"makeIPTablesUtilChains": n.Host.ProxyMode == "iptables",
		"serializeImagePulls":    false,
		// A kubelet that restarts, as after a move, can report not ready once. It should take that back soon.
		"nodeStatusUpdateFrequency": "2s",
		"nodeStatusReportFrequency": "5m",
		// Small machines live with fuller disks than upstream's 15% allows. These are k3s's limits.
		"evictionHard": object{"memory.available": "100Mi", "nodefs.available": "5%", "imagefs.available": "5%"},
	}
}

// ProxyArgs returns kube-proxy's arguments.
func (n Node) ProxyArgs() []string {
	var everywhere []netip.Prefix
	for _, family := range n.Settings.Families() {
		everywhere = append(everywhere, family.Everything())
	}
	return flags{
		"kubeconfig":         n.NetworkKubeconfig(),
		"hostname-override":  n.Member.Name,
		"cluster-cidr":       cluster.Commas(n.Settings.PodRanges),
		"proxy-mode":         n.Host.ProxyMode,
		"nodeport-addresses": cluster.Commas(everywhere),
		// The size of the conntrack table is the whole machine's, and cannot be set from a container.
		"conntrack-max-per-core": "0",
		"healthz-bind-address":   fmt.Sprintf("0.0.0.0:%d", network.ProxyHealthPort),
	}.with(n.KubeProxyArgs)
}

// CoreDNSArgs returns CoreDNS's arguments.
func (n Node) CoreDNSArgs() []string { return flags{"conf": n.Corefile()}.with(nil) }
